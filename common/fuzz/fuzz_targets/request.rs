//! The servers' state machine gives the same replies however the bytes are split.
#![no_main]

use ioduel_common::protocol::{Context, Event, MemoryBudget, Output, Protocol, Step};
use ioduel_common::{Handler, Request, Response, Routes};

/// A few bytes of input can ask for a gigabyte.
const ENOUGH: usize = 128 << 10;
const FILE: &[u8] = b"the content of every file";
static UPLOADS: MemoryBudget = MemoryBudget::new(usize::MAX);

/// The real routes, but for those that would spend the run computing, or wait.
struct Quick;

impl Handler for Quick {
    fn handle(&self, request: &Request<'_>) -> Response {
        let has = |word| request.path.contains(word) || request.query.contains(word);
        if ["work", "proxy", "calls", "append", "publish"]
            .into_iter()
            .any(has)
        {
            return Response::new("text/plain", "done");
        }
        Routes.handle(request)
    }
}

fn serve(stream: &[u8], piece: usize) -> Vec<u8> {
    let context = Context {
        handler: &Quick,
        date: b"Thu, 01 Jan 1970 00:00:00 GMT",
        uploads: &UPLOADS,
        draining: false,
        has_events: true,
        is_secure: false,
    };
    let (mut protocol, mut out) = (Protocol::default(), Output::default());
    let (mut pieces, mut sent) = (stream.chunks(piece), Vec::new());
    let mut step = Step::Read;
    while sent.len() < ENOUGH {
        let event = match step {
            Step::Read => pieces.next().map_or(Event::Eof, Event::Data),
            Step::Resume | Step::Sleep(_) => Event::Resume,
            Step::Open(_) => Event::Opened(Ok(FILE.len() as u64)),
            Step::ReadFile { offset, length } => {
                Event::FileData(Ok(&FILE[offset as usize..][..length]))
            }
            Step::AwaitHandler => unreachable!("no route is left that waits"),
            Step::End(_) | Step::Subscribe { .. } => break,
        };
        step = protocol.advance(event, &mut out, &context);
        for slice in out.slices() {
            sent.extend(&slice[..slice.len().min(ENOUGH)]);
        }
        out.clear();
    }
    sent.truncate(ENOUGH);
    sent
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [piece, stream @ ..] = data else { return };
    let (whole, split) = (
        serve(stream, usize::MAX),
        serve(stream, usize::from(*piece) + 1),
    );
    assert!(
        whole == split,
        "{}\n{}",
        whole.escape_ascii(),
        split.escape_ascii()
    );
});
