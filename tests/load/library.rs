//! The generator as `compare` drives it: many turns over the same connections.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use clap::ValueEnum;
use ioduel_load::{Engine, Flags, Generator, Request, Spec, Turn, fetch};
use ioduel_results::{Body, Measurement};

use crate::mock::{Mock, OK, refusing};
use crate::support::{PATIENCE, wait_until};
use crate::{Case, cases, outcomes};

pub const CASES: &[Case] = cases![
    turns_share_connections_and_add_up,
    idle_connections_come_from_many_addresses_and_are_counted,
    what_happens_between_turns_is_noticed,
    refusals_during_a_turn_come_at_a_gentle_pace,
    a_reply_of_another_length_is_an_error,
    a_pipelined_mix_keeps_each_reply_with_its_request,
];

pub fn spec(engine: &str, address: SocketAddr, connections: usize) -> Spec {
    let flags = Flags {
        engine: Engine::from_str(engine, false).ok(),
        ..Flags::default()
    };
    let mix = vec![Request::from_flags(&flags, "/").unwrap()];
    Spec {
        connections,
        ..Spec::new(&flags, address, "mock", mix).unwrap()
    }
}

pub fn connected(spec: Spec) -> Generator {
    let mut generator = Generator::new(spec).unwrap();
    generator.connect().unwrap();
    generator
}

fn ask(generator: &mut Generator, requests: u64) -> Measurement {
    generator
        .turn(&Turn {
            requests: Some(requests),
            ..Turn::default()
        })
        .unwrap();
    generator.take(0).into()
}

fn turns_share_connections_and_add_up(engine: &str) {
    let closed = Arc::new(AtomicUsize::new(0));
    let count = closed.clone();
    let mock = Mock::new(move |peer| {
        peer.answer_all(OK)
            .inspect_err(|_| _ = count.fetch_add(1, SeqCst))
    });
    let mut generator = connected(Spec {
        threads: 2,
        ..spec(engine, mock.address, 5)
    });
    let turn = Turn {
        duration: Some(Duration::from_millis(50)),
        ..Turn::default()
    };
    let laps: Vec<_> = (0..21).map(|_| generator.turn(&turn).unwrap()).collect();
    let tally = generator.take(0);
    assert_eq!(
        tally.requests,
        laps.iter().map(|lap| lap.replies).sum::<u64>()
    );
    assert_eq!(
        (tally.requests as usize, tally.connects),
        (mock.requests().len(), 0)
    );
    assert!((tally.seconds - laps.iter().map(|lap| lap.seconds).sum::<f64>()).abs() < 1e-6);
    assert_eq!(tally.replies_per_second.len(), tally.seconds as usize);
    assert!(
        tally.seconds >= 1.05 && tally.cpu_seconds > 0.0 && tally.spin_seconds <= tally.cpu_seconds
    );
    assert_eq!((generator.take(0).scheduled, closed.load(SeqCst)), (0, 0));
    drop(generator);
    wait_until("every connection closes", || closed.load(SeqCst) == 5);
}

fn idle_connections_come_from_many_addresses_and_are_counted(engine: &str) {
    let sources = Arc::new(Mutex::new(BTreeSet::new()));
    let seen = sources.clone();
    let mock = Mock::new(move |peer| {
        seen.lock()
            .unwrap()
            .insert(peer.stream.get_ref().peer_addr()?.ip().to_string());
        if peer.number < 10 {
            peer.answer(OK)
        } else {
            peer.answer_all(OK)
        }
    });
    let spec = Spec {
        idle: 50,
        use_idle: true,
        source_block: Some(7),
        ..spec(engine, mock.address, 1)
    };
    let mut generator = connected(spec);
    assert_eq!(mock.requests().len(), 50);
    wait_until("ten have closed", || {
        generator.take(0).idle_open == Some(40)
    });
    assert_eq!(outcomes(&ask(&mut generator, 3)), "3");
    let sources = sources.lock().unwrap();
    assert!(sources.len() == 51 && sources.iter().all(|source| source.starts_with("127.7.")));
}

fn what_happens_between_turns_is_noticed(engine: &str) {
    for (parting, expected) in [
        ("", "2"),
        ("HTTP/1.1 408 x\r\n\r\n", "2"),
        (OK, "1 + 1 unasked"),
    ] {
        let (parted, has_parted) = mpsc::channel();
        let mock = Mock::new(move |peer| {
            if peer.number > 0 {
                return peer.answer_all(OK);
            }
            peer.send(parting)?;
            peer.stream.get_ref().shutdown(std::net::Shutdown::Write)?;
            parted.send(()).map_err(std::io::Error::other)
        });
        let mut spec = spec(engine, mock.address, 1);
        spec.mix[0].method = "POST".into();
        let mut generator = connected(spec);
        has_parted.recv_timeout(PATIENCE).unwrap();
        assert_eq!(outcomes(&ask(&mut generator, 2)), expected);
    }
}

fn refusals_during_a_turn_come_at_a_gentle_pace(engine: &str) {
    let (_port, address) = refusing();
    let mut generator = Generator::new(spec(engine, address, 1)).unwrap();
    let result = ask(&mut generator, 5);
    assert_eq!(outcomes(&result), "0 + 5 refused");
    assert!(result.tally.seconds >= 0.04);
}

fn a_reply_of_another_length_is_an_error(engine: &str) {
    let mock = Mock::replying(OK);
    for (length, expected) in [(2, "4"), (3, "0 + 4 length")] {
        let mut spec = spec(engine, mock.address, 2);
        spec.mix[0].expect_length = Some(length..=length);
        let reply = fetch(mock.address, "mock", None, &spec.mix[0], PATIENCE).unwrap();
        assert_eq!(
            (reply.status, reply.body),
            (200, Body::new(2, crc32fast::hash(b"ok")))
        );
        assert_eq!(outcomes(&ask(&mut connected(spec), 4)), expected);
    }
}

fn a_pipelined_mix_keeps_each_reply_with_its_request(engine: &str) {
    let server = crate::support::Server::start("epoll", &[]);
    let request = |method: &str, size, expected| Request {
        method: method.into(),
        expect_length: Some(expected..=expected),
        ..Request::from_flags(&Flags::default(), &format!("/bytes/{size}")).unwrap()
    };
    let mix = vec![
        request("GET", 1, 1),
        request("HEAD", 20, 0),
        request("GET", 70_000, 70_000),
    ];
    let spec = Spec {
        mix,
        pipeline: 8,
        ..spec(engine, server.address, 3)
    };
    let result = ask(&mut connected(spec), 600);
    assert_eq!(outcomes(&result), "600");
    let count = |group: &str| result.tally.histograms.groups[group].len();
    assert_eq!(
        result.tally.body_bytes,
        count("/bytes/1") + 70_000 * count("/bytes/70000")
    );
}
