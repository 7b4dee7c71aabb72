//! The RFCs as they bind a client, and servers that break them.

use std::io::Write;

use rustix::process::Resource;
use seccompiler::SeccompAction;

use crate::mock::{Mock, OK, refusing, sleep};
use crate::{Case, Outcome, cases, command, outcomes, run, support};

pub const CASES: &[Case] = cases![
    replies_without_a_body_await_none,
    interim_replies_are_passed_over,
    a_line_end_after_each_body_is_passed_over_with_a_warning,
    a_close_can_end_a_reply,
    a_reply_cut_short_is_an_error,
    a_chunked_reply_is_counted_however_it_is_split,
    large_bodies_are_counted_exactly,
    a_large_request_arrives_whole,
    a_refusal_can_overtake_a_large_request,
    a_silent_close_is_retried_but_never_for_post,
    requests_behind_an_announced_close_go_again,
    connections_are_replaced_on_schedule,
    connect_only_sends_nothing,
    nonsense_is_an_error_of_its_kind,
    endless_replies_do_not_prolong_the_run,
    a_missing_server_fails_at_once,
    a_failing_server_is_not_hammered,
    a_lack_of_descriptors_is_refused_up_front,
    a_lack_of_ports_is_the_clients_fault,
    thousands_of_connections_answer_at_once,
];

const CHUNKED: &str = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";

fn replies_without_a_body_await_none(engine: &str) {
    for (method, status) in [("HEAD", "200"), ("GET", "204"), ("GET", "304")] {
        for framing in [
            "",
            "Content-Length: 50\r\n",
            "Transfer-Encoding: chunked\r\n",
        ] {
            let mock = Mock::replying(format!("HTTP/1.1 {status} x\r\n{framing}\r\n"));
            let outcome = run(engine, &mock.url, &format!("-c 1 -n 5 -m {method}"));
            let tally = outcome.measurement().tally;
            assert_eq!(
                (tally.statuses[status], tally.body_bytes, tally.connects),
                (5, 0, 0)
            );
            assert_eq!(outcome.stderr.contains("not 2xx"), status == "304");
        }
    }
}

fn interim_replies_are_passed_over(engine: &str) {
    let mock = Mock::replying(format!(
        "HTTP/1.1 100 x\r\n\r\nHTTP/1.1 103 x\r\nLink: a\r\n\r\n{OK}"
    ));
    let tally = run(engine, &mock.url, "-c 2 -n 10").measurement().tally;
    assert_eq!(tally.statuses, [("200".into(), 10)].into());
}

fn a_line_end_after_each_body_is_passed_over_with_a_warning(engine: &str) {
    for (with_reply, apart) in [("\r\n", ""), ("\n", ""), ("", "\r\n"), ("\r", "\n")] {
        let mock = Mock::new(move |peer| {
            loop {
                peer.answer(&format!("{OK}{with_reply}"))?;
                sleep(1);
                peer.send(apart)?;
            }
        });
        for flags in ["--pipeline 3", "-R 200"] {
            let outcome = run(engine, &mock.url, &format!("-c 1 -n 6 {flags}"));
            let tally = outcome.measurement().tally;
            assert_eq!(
                (tally.requests, tally.body_bytes, tally.connects),
                (6, 12, 0)
            );
            assert!(
                outcome.stderr.contains("sends a line end"),
                "{}",
                outcome.stderr
            );
        }
    }
}

fn a_close_can_end_a_reply(engine: &str) {
    for head in [
        "HTTP/1.1 200 OK",
        "HTTP/1.0 200 OK",
        "HTTP/1.0 200 OK\r\nContent-Length: 5",
    ] {
        let mock = Mock::new(move |peer| peer.answer(&format!("{head}\r\n\r\nhello")));
        let tally = run(engine, &mock.url, "-c 2 -n 10").measurement().tally;
        assert_eq!(
            (tally.requests, tally.body_bytes, tally.retries),
            (10, 50, 0)
        );
    }
}

fn a_reply_cut_short_is_an_error(engine: &str) {
    let half = format!("HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\n{:50}", "");
    let large = format!(
        "HTTP/1.1 200 OK\r\nContent-Length: 100000\r\n\r\n{:50000}",
        ""
    );
    for reply in [
        half,
        large,
        format!("{CHUNKED}1\r\na\r\n"),
        "HTTP/1.1 2".into(),
    ] {
        let mock = Mock::new(move |peer| peer.answer(&reply));
        let result = run(engine, &mock.url, "-c 2 -n 4").measurement();
        assert_eq!(
            (outcomes(&result).as_str(), result.tally.body_bytes),
            ("0 + 4 truncated", 0)
        );
        assert_eq!(result.latency_us.p50, None);
    }
    let mock = Mock::new(|peer| peer.answer("HTTP/1.1 200 OK\r\n\r\nsome").and(peer.reset()));
    assert_eq!(
        outcomes(&run(engine, &mock.url, "-c 2 -n 4").measurement()),
        "0 + 4 reset"
    );
}

fn a_chunked_reply_is_counted_however_it_is_split(engine: &str) {
    let reply = format!("{CHUNKED}5;a=b\r\nhello\r\nA\r\n0123456789\r\n0\r\nT: v\r\n\r\n");
    let count = reply.len() as u64;
    let mock = Mock::new(move |peer| {
        loop {
            let (first, second) = reply.split_at(peer.request()?);
            peer.send(first)?;
            sleep(5);
            peer.send(second)?;
        }
    });
    let tally = run(engine, &mock.url, &format!("-c 4 -n {count}"))
        .measurement()
        .tally;
    assert_eq!((tally.requests, tally.body_bytes), (count, count * 15));
}

fn large_bodies_are_counted_exactly(engine: &str) {
    const SIZES: [usize; 6] = [3, 1 << 20, 16 << 10, 65_537, 1, 30_000];
    let mock = Mock::new(|peer| {
        loop {
            let number = peer.request()?;
            let size = SIZES[number % SIZES.len()];
            let body = "x".repeat(size);
            peer.send(match number % 5 {
                0 => format!("{CHUNKED}{size:x}\r\n{body}\r\n0\r\n\r\n"),
                _ => format!("HTTP/1.1 200 OK\r\nContent-Length: {size}\r\n\r\n{body}"),
            })?;
        }
    });
    for pipeline in [1, 5] {
        let tally = run(
            engine,
            &mock.url,
            &format!("-c 4 -n 120 --pipeline {pipeline}"),
        )
        .measurement()
        .tally;
        assert_eq!(
            (tally.requests, tally.body_bytes as usize),
            (120, 20 * SIZES.iter().sum::<usize>())
        );
    }
}

/// A body larger than the socket buffers, and the flag that sends it.
fn large_body() -> (String, tempfile::NamedTempFile, String) {
    let body: String = (0..1_500_000).map(|number| format!("{number} ")).collect();
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(body.as_bytes()).unwrap();
    let flag = format!("--body @{}", file.path().display());
    (body, file, flag)
}

fn a_large_request_arrives_whole(engine: &str) {
    let (body, _file, flag) = large_body();
    let mock = Mock::new(|peer| {
        sleep(200);
        peer.answer_all(OK)
    });
    let result = run(engine, &mock.url, &format!("-c 1 -n 3 --pipeline 2 {flag}")).measurement();
    assert_eq!(outcomes(&result), "3");
    assert!(
        mock.requests()
            .iter()
            .all(|text| text.starts_with("POST") && text.ends_with(&body))
    );
}

fn a_refusal_can_overtake_a_large_request(engine: &str) {
    let (_, _file, flag) = large_body();
    let mock = Mock::new(|peer| {
        peer.stream.get_ref().peek(&mut [0])?;
        peer.send("HTTP/1.1 413 x\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
    });
    let tally = run(engine, &mock.url, &format!("-c 1 -n 3 {flag}"))
        .measurement()
        .tally;
    assert_eq!(tally.statuses["413"], 3);
}

fn a_silent_close_is_retried_but_never_for_post(engine: &str) {
    // Holding the second request makes sure that the close crosses it.
    let serve = || {
        Mock::new(|peer| {
            peer.answer(OK)?;
            peer.request().map(|_| sleep(50))
        })
    };
    let result = run(engine, &serve().url, "-c 1 -n 5").measurement();
    assert_eq!((outcomes(&result).as_str(), result.tally.retries), ("5", 4));
    assert!(
        result.latency_us.p50.unwrap() >= 50e3,
        "a retry restarted the clock"
    );

    let mock = serve();
    let result = run(engine, &mock.url, "-c 1 -n 6 -m POST").measurement();
    assert_eq!(
        (outcomes(&result).as_str(), result.tally.retries),
        ("3 + 3 closed", 0)
    );
    assert_eq!(mock.requests().len(), 6);

    let mock = Mock::new(|peer| peer.answer(OK));
    assert_eq!(
        outcomes(&run(engine, &mock.url, "-c 4 -n 200").measurement()),
        "200"
    );
}

fn requests_behind_an_announced_close_go_again(engine: &str) {
    let mock = Mock::new(|peer| {
        peer.answer("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")?;
        peer.ignore()
    });
    let result = run(engine, &mock.url, "-c 1 -n 4 --pipeline 4").measurement();
    assert_eq!(
        (outcomes(&result).as_str(), result.tally.retries),
        ("4", 3 + 2 + 1)
    );
}

fn connections_are_replaced_on_schedule(engine: &str) {
    for pipeline in [1, 2] {
        let mock = Mock::replying(OK);
        let flags = format!("-c 1 -n 9 --requests-per-connection 3 --pipeline {pipeline}");
        let tally = run(engine, &mock.url, &flags).measurement().tally;
        assert_eq!((tally.requests, tally.connects, tally.retries), (9, 2, 0));
        let closes: Vec<_> = mock
            .requests()
            .iter()
            .map(|text| text.contains("Connection: close"))
            .collect();
        assert_eq!(closes, [false, false, true].repeat(3));
    }
}

fn connect_only_sends_nothing(engine: &str) {
    let mock = Mock::replying(OK);
    let tally = run(engine, &mock.url, "-c 40 -n 200 --connect-only")
        .measurement()
        .tally;
    assert_eq!((tally.requests, tally.connects), (200, 200));
    assert!(tally.statuses.is_empty() && mock.requests().is_empty());
}

fn nonsense_is_an_error_of_its_kind(engine: &str) {
    let replies = [
        ("SSH-2.0-OpenSSH\r\n".to_owned(), "malformed"),
        (
            "HTTP/1.1 200 OK\r\nContent-Length: -1\r\n\r\n".to_owned(),
            "malformed",
        ),
        (format!("{CHUNKED}zz\r\n"), "malformed"),
        (OK.repeat(2), "unasked"),
    ];
    for (reply, kind) in replies {
        let mock = Mock::replying(reply);
        let result = run(engine, &mock.url, "-c 2 -n 6").measurement();
        assert_eq!(outcomes(&result), format!("0 + 6 {kind}"));
    }
}

fn endless_replies_do_not_prolong_the_run(engine: &str) {
    let floods = [
        ("HTTP/1.1 200 OK\r\nA: ", "a", "oversized"),
        ("HTTP/1.1 200 OK\r\n", "A: b\r\n", "oversized"),
        ("HTTP/1.1 200 OK\r\n\r\n", "0123456789", "timeout"),
        (CHUNKED, "1\r\na\r\n", "timeout"),
        ("", "HTTP/1.1 100 x\r\n\r\n", "timeout"),
    ];
    for (start, filler, kind) in floods {
        let filler = filler.repeat(4096);
        let mock = Mock::new(move |peer| {
            peer.answer(start)?;
            loop {
                peer.send(&filler)?;
            }
        });
        let timeout = if kind == "timeout" { "100ms" } else { "5s" };
        let result =
            run(engine, &mock.url, &format!("-c 1 -n 1 --timeout {timeout}")).measurement();
        assert_eq!(outcomes(&result), format!("0 + 1 {kind}"));
        assert!(result.tally.seconds < 3.0);
    }
}

fn a_missing_server_fails_at_once(engine: &str) {
    let (_port, address) = refusing();
    for flags in ["-d 15s", "-d 15s --connect-only", "-d 15s --idle 5"] {
        let outcome = run(engine, &address.to_string(), flags);
        assert_eq!((outcome.code, outcome.stdout.as_str()), (Some(1), ""));
        assert!(
            outcome.stderr.contains("Connection refused"),
            "{}",
            outcome.stderr
        );
    }
}

fn a_failing_server_is_not_hammered(engine: &str) {
    let mock = Mock::new(|peer| peer.reset());
    let tally = run(engine, &mock.url, "-c 2 -d 200ms").measurement().tally;
    assert_eq!(tally.requests, 0);
    assert!((2..=42).contains(&tally.scheduled), "{:?}", tally.errors);
}

fn a_lack_of_descriptors_is_refused_up_front(engine: &str) {
    let mock = Mock::replying(OK);
    let limited = |flags: &str| {
        let mut command = command(
            &mock.url,
            &format!("--engine {engine} --json - -n 1000 {flags}"),
        );
        support::limit(&mut command, Resource::Nofile, 128);
        Outcome::of(&mut command)
    };
    let outcome = limited("-c 200");
    assert_eq!(outcome.code, Some(1));
    assert!(
        outcome
            .stderr
            .contains("file descriptors and the limit is 128")
    );
    assert!(mock.requests().is_empty());
    // What passes the check is enough, even with every socket being replaced at once.
    assert_eq!(
        outcomes(&limited("-c 96 --requests-per-connection 1").measurement()),
        "1000"
    );
}

fn a_lack_of_ports_is_the_clients_fault(engine: &str) {
    let mock = Mock::replying(OK);
    let mut command = command(&mock.url, &format!("--engine {engine} -n 10"));
    support::filter(
        &mut command,
        &[libc::SYS_connect],
        SeccompAction::Errno(libc::EADDRNOTAVAIL as u32),
    );
    let outcome = Outcome::of(&mut command);
    assert_eq!(outcome.code, Some(1));
    assert!(
        outcome
            .stderr
            .contains("this machine has no free local port"),
        "{}",
        outcome.stderr
    );
}

/// More than the ring has submission entries, buffers, or (soft limit) descriptors.
fn thousands_of_connections_answer_at_once(engine: &str) {
    let server = support::Server::start("epoll", &[]);
    let flags = format!("--engine {engine} --json - -c 3000 -n 12000 --timeout 15s");
    let mut command = command(&server.url("/bytes/9000"), &flags);
    support::unprivileged(&mut command);
    let tally = Outcome::of(&mut command).measurement().tally;
    assert_eq!(
        (tally.requests, tally.body_bytes, tally.unserved),
        (12_000, 12_000 * 9000, 0)
    );
}
