//! The proxy gives its client the same reply however the upstream's bytes are split, and that reply
//! is one whole message.
#![no_main]

use std::sync::{Arc, Mutex};
use std::task::{self, Waker};

use ioduel_common::protocol::{
    Context, Event, Exchange, Job, MemoryBudget, Output, Progress, Protocol, ServerEvent, Services,
    Step,
};
use ioduel_common::{Failure, Routes};

static UPLOADS: MemoryBudget = MemoryBudget::new(usize::MAX);

#[derive(Default)]
struct OneCall(Mutex<Option<Exchange>>);

impl Services for OneCall {
    fn start(&self, job: Job<'_>) {
        let Job::Call(_, exchange) = job else {
            panic!("the proxy only calls")
        };
        *self.0.lock().unwrap() = Some(exchange);
    }

    fn check_events(&self) -> Result<(), Failure> {
        panic!("the proxy only calls")
    }

    fn publish(&self, _: ServerEvent) {
        panic!("the proxy only calls")
    }
}

fn proxy(method: &str, stream: &[u8], piece: usize) -> Vec<u8> {
    let context = Context {
        handler: &Routes,
        date: b"Thu, 01 Jan 1970 00:00:00 GMT",
        uploads: &UPLOADS,
        draining: false,
        has_events: true,
        is_secure: false,
    };
    let (mut protocol, mut out) = (Protocol::default(), Output::default());
    let request = format!("{method} /proxy/a HTTP/1.1\r\nHost: a\r\n\r\n");
    let step = protocol.advance(Event::Data(request.as_bytes()), &mut out, &context);
    assert_eq!(step, Step::AwaitHandler);
    let (call, task) = (
        Arc::new(OneCall::default()),
        &mut task::Context::from_waker(Waker::noop()),
    );
    assert!(protocol.poll_handler(|| call.clone(), task).is_pending());
    let mut exchange = call.0.lock().unwrap().take().unwrap();
    let mut pieces = stream.chunks(piece);
    if pieces.all(|bytes| exchange.receive(bytes) == Progress::Unfinished) {
        exchange.receive_end();
    }
    assert!(protocol.poll_handler(|| call, task).is_ready());
    assert_eq!(
        protocol.advance(Event::Resume, &mut out, &context),
        Step::Read
    );
    out.slices().concat()
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [choice, stream @ ..] = data else { return };
    let method = if choice & 1 == 0 { "GET" } else { "HEAD" };
    let whole = proxy(method, stream, usize::MAX);
    let split = proxy(method, stream, usize::from(choice >> 1) + 1);
    assert!(
        whole == split,
        "{}\n{}",
        whole.escape_ascii(),
        split.escape_ascii()
    );

    let mut headers = [httparse::EMPTY_HEADER; 110];
    let mut reply = httparse::Response::new(&mut headers);
    let body = whole.len() - reply.parse(&whole).unwrap().unwrap();
    let named = |name: &'static str| {
        reply
            .headers
            .iter()
            .filter(move |header| header.name.eq_ignore_ascii_case(name))
    };
    assert_eq!(
        named("transfer-encoding")
            .chain(named("connection"))
            .count(),
        0
    );
    let lengths: Vec<_> = named("content-length").map(|header| header.value).collect();
    if method == "HEAD" || matches!(reply.code, Some(204 | 304)) {
        assert_eq!(body, 0);
    } else {
        assert_eq!(lengths, [body.to_string().as_bytes()]);
    }
});
