//! `--subscribers`, against brokers that keep their promise and brokers that break it.

use std::io::Write;
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ioduel_load::{Flags, Generator, Request, Spec, Turn};
use ioduel_results::{Measurement, Tally};

use crate::library::{connected, spec};
use crate::mock::{Mock, OK, sleep};
use crate::support::{Server, wait_until};
use crate::{Case, cases, outcomes, run};

pub const CASES: &[Case] = cases![
    every_delivery_counts_however_it_is_framed,
    each_broken_promise_has_its_own_error,
    a_delivery_is_timed_from_when_its_publish_was_due,
    slow_subscribers_connect_and_count_for_nothing,
    slow_subscribers_are_full_before_the_first_turn,
    a_loss_shows_in_its_own_turn_and_a_drop_in_every_later_one,
    a_server_that_sends_the_head_with_the_first_event_is_prompted,
    a_refused_subscription_is_named_before_the_run,
    a_model_delivers_everything_with_and_without_tls,
];

/// How a stream's head ends, and the bytes of an event.
type Framing = (&'static str, fn(&str) -> String);

const UNTIL_CLOSE: Framing = ("Connection: close", |data| format!("data: {data}\n\n"));
const CRLF_AND_COMMENTS: Framing = ("Connection: close", |data| {
    format!(": alive\r\n\r\nid: 1\r\n: data: no\r\ndata:{data}\r\n\r\n")
});
const PINGS_AND_JSON: Framing = ("Connection: close", |data| {
    format!(
        "event: ping\ndata: 1\n\nretry: 9\nevent: news\ndata: {{\ndata: \"text\": {data:?}}}\n\n"
    )
});
/// A chunk ends within each stamp.
const CHUNKED: Framing = ("Transfer-Encoding: chunked", |data| {
    let event = format!("data: {data}\n\n");
    let chunk = |piece: &str| format!("{:x}\r\n{piece}\r\n", piece.len());
    chunk(&event[..12]) + &chunk(&event[12..])
});

/// Given a publish's number, from 0: the events that the first subscriber then gets, or `None` to
/// close it. The others get each in its turn.
type Plan = fn(usize) -> Option<Vec<usize>>;

const FAITHFUL: Plan = |number| Some(vec![number]);

fn broker((header, frame): Framing, plan: Plan) -> Mock {
    let shared = Arc::new(Mutex::new((Vec::<TcpStream>::new(), Vec::new())));
    Mock::new(move |peer| {
        loop {
            let request = peer.request_text()?;
            let mut guard = shared.lock().unwrap();
            let (subscribers, events) = &mut *guard;
            if request.starts_with("GET /events ") {
                // A subscriber that has stopped reading must not hold up the others.
                let stream = peer.stream.get_ref();
                stream.set_nonblocking(true)?;
                subscribers.push(stream.try_clone()?);
                return peer.send(format!(
                    "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n{header}\r\n\r\n"
                ));
            }
            let number = events.len();
            events.push(frame(request.split_once("\r\n\r\n").unwrap().1));
            for (index, stream) in subscribers.iter_mut().enumerate() {
                let _ = match if index == 0 { plan } else { FAITHFUL }(number) {
                    Some(numbers) => (numbers.into_iter())
                        .try_for_each(|number| stream.write_all(events[number].as_bytes())),
                    None => stream.shutdown(Shutdown::Both),
                };
            }
            peer.send(OK)?;
        }
    })
}

/// A subscriber's errors are no request's, so the counts need not add up as they do elsewhere.
#[track_caller]
fn publish(engine: &str, base: &str, flags: &str) -> Measurement {
    let url = format!("{}/publish", base.trim_end_matches('/'));
    let outcome = run(engine, &url, &format!("--body news {flags}"));
    assert_eq!(outcome.code, Some(0), "{}", outcome.stderr);
    serde_json::from_str(&outcome.stdout).unwrap()
}

fn delivered(tally: &Tally) -> (u64, u64) {
    (tally.deliveries, tally.histograms.delivery.len())
}

fn every_delivery_counts_however_it_is_framed(engine: &str) {
    for framing in [UNTIL_CLOSE, CRLF_AND_COMMENTS, PINGS_AND_JSON, CHUNKED] {
        let mock = broker(framing, FAITHFUL);
        let flags = "-n 40 -c 4 --pipeline 2 --threads 2 --subscribers 5";
        let result = publish(engine, &mock.url, flags);
        assert_eq!(outcomes(&result), "40");
        assert_eq!(delivered(&result.tally), (200, 200));
    }
}

fn each_broken_promise_has_its_own_error(engine: &str) {
    let outcome = |plan: Plan, flags: &str| {
        let mock = broker(CHUNKED, plan);
        let flags = format!("-n 10 -c 1 --subscribers 3 {flags}");
        outcomes(&publish(engine, &mock.url, &flags))
    };
    // One is missed between others, and one at the very end. The wait for them is the timeout.
    let loses: Plan = |number| {
        Some(
            (number % 5 != 4)
                .then_some(number)
                .into_iter()
                .collect::<Vec<_>>(),
        )
    };
    assert_eq!(outcome(loses, "--timeout 2s"), "10 + 2 lost");
    let doubles: Plan = |number| Some(vec![number; 1 + usize::from(number == 4)]);
    assert_eq!(outcome(doubles, ""), "10 + 1 doubled");
    let reorders: Plan = |number| match number {
        4 => Some(vec![]),
        5 => Some(vec![5, 4]),
        _ => FAITHFUL(number),
    };
    assert_eq!(outcome(reorders, ""), "10 + 1 reordered");
    let drops: Plan = |number| (number < 4).then(|| vec![number]);
    assert_eq!(outcome(drops, ""), "10 + 1 dropped + 6 lost");
}

/// All five are due within 5 ms, and four of them wait to be sent until the first is answered.
fn a_delivery_is_timed_from_when_its_publish_was_due(engine: &str) {
    let mock = broker(UNTIL_CLOSE, |number| {
        sleep(if number == 0 { 200 } else { 0 });
        FAITHFUL(number)
    });
    let result = publish(engine, &mock.url, "-n 5 -c 1 -R 1000 --subscribers 1");
    assert_eq!(delivered(&result.tally), (5, 5));
    let least = result.tally.histograms.delivery.micros_at(0.1).unwrap();
    assert!(least >= 190_000.0, "{least}");
}

fn slow_subscribers_connect_and_count_for_nothing(engine: &str) {
    let mock = broker(CHUNKED, FAITHFUL);
    let flags = "-n 10 -c 1 --subscribers 4 --slow-subscribers 50%";
    let result = publish(engine, &mock.url, flags);
    assert_eq!(outcomes(&result), "10");
    assert_eq!(delivered(&result.tally), (40, 40));
    let requests = mock.requests();
    let subscriptions = requests.iter().filter(|text| text.starts_with("GET "));
    assert_eq!(subscriptions.count(), 6);
}

fn a_refused_subscription_is_named_before_the_run(engine: &str) {
    let mock = Mock::replying("HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n");
    let outcome = run(
        engine,
        &format!("{}publish", mock.url),
        "-n 1 -c 1 --subscribers 2",
    );
    assert_eq!(outcome.code, Some(1));
    let said = outcome.stderr;
    assert!(said.contains("GET /events gets status 404"), "{said}");
}

fn a_model_delivers_everything_with_and_without_tls(engine: &str) {
    for (tls, trust) in [(&[][..], ""), (&["--tls"], "-k")] {
        let server = Server::start("epoll", &[&["--workers", "2"], tls].concat());
        let flags = format!("{trust} -n 50 -c 3 --subscribers 8 --slow-subscribers 1");
        let result = publish(engine, &server.url("/"), &flags);
        assert_eq!(outcomes(&result), "50");
        assert_eq!(delivered(&result.tally), (400, 400));
    }
}

/// A generator that publishes on one connection to two subscribers that read.
fn publisher(engine: &str, address: SocketAddr, edit: impl FnOnce(&mut Spec)) -> Generator {
    let mut spec = spec(engine, address, 1);
    spec.mix = vec![Request::new(
        &Flags::default(),
        "/publish",
        Some(b"news".to_vec()),
    )];
    spec.subscribers = 2;
    edit(&mut spec);
    connected(spec)
}

fn turn_of(requests: u64) -> Turn {
    Turn {
        requests: Some(requests),
        ..Turn::default()
    }
}

fn a_loss_shows_in_its_own_turn_and_a_drop_in_every_later_one(engine: &str) {
    let turns = |plan: Plan| {
        let mock = broker(CHUNKED, plan);
        let mut generator = publisher(engine, mock.address, |spec| {
            spec.timeout = Duration::from_secs(1)
        });
        [(); 3].map(|()| {
            let totals = generator.turn(&turn_of(2)).unwrap();
            let tally = generator.take(0);
            assert_eq!(
                (totals.errors, totals.delivery_errors),
                (0, tally.error_count())
            );
            outcomes(&tally.into())
        })
    };
    let drops: Plan = |number| (number < 1).then(|| vec![number]);
    assert_eq!(
        turns(drops),
        ["2 + 1 dropped + 1 lost", "2 + 2 lost", "2 + 2 lost"]
    );
    // The first turn's last event comes in the second turn, whose own last event never comes.
    let late: Plan = |number| match number {
        1 | 3 => Some(vec![]),
        2 => Some(vec![1, 2]),
        _ => FAITHFUL(number),
    };
    assert_eq!(turns(late), ["2 + 1 lost", "2 + 1 lost", "2"]);
}

fn slow_subscribers_are_full_before_the_first_turn(engine: &str) {
    let server = Server::start("epoll", &["--workers", "1"]);
    let mut generator = publisher(engine, server.address, |spec| {
        spec.slow_subscribers = 3;
        spec.mix[0].body = vec![b'x'; 2000];
    });
    // The send queues of the server's sockets, but for those that hold an unacknowledged event or two.
    let queues = || {
        let mut sockets = procfs::net::tcp().unwrap();
        sockets.retain(|socket| socket.local_address == server.address && socket.tx_queue > 20_000);
        let queues = sockets.iter().map(|socket| (socket.inode, socket.tx_queue));
        queues.collect::<std::collections::BTreeMap<_, _>>()
    };
    wait_until("three send queues are long", || queues().len() == 3);
    let before = queues();
    assert_eq!(generator.turn(&turn_of(20)).unwrap().delivery_errors, 0);
    assert_eq!(delivered(&generator.take(0)), (40, 40));
    wait_until("the queues are as long as they were", || queues() == before);
}

/// As Node's `http` does, unless it is told to flush.
fn a_server_that_sends_the_head_with_the_first_event_is_prompted(engine: &str) {
    let subscribers = Mutex::new(Vec::<(TcpStream, &str)>::new());
    let mock = Mock::new(move |peer| {
        loop {
            let request = peer.request_text()?;
            let mut subscribers = subscribers.lock().unwrap();
            if request.starts_with("GET /events ") {
                let stream = peer.stream.get_ref().try_clone()?;
                subscribers.push((stream, "HTTP/1.1 200 OK\r\n\r\n"));
                return Ok(());
            }
            let data = request.split_once("\r\n\r\n").unwrap().1;
            for (stream, head) in subscribers.iter_mut() {
                stream.write_all(format!("{}data: {data}\n\n", std::mem::take(head)).as_bytes())?;
            }
            peer.send(OK)?;
        }
    });
    let result = publish(engine, &mock.url, "-n 10 -c 1 --subscribers 3");
    assert_eq!(outcomes(&result), "10");
    assert_eq!(delivered(&result.tally), (30, 30));
}
