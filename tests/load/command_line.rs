//! URLs, headers, flags and output, as a person meets them.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::{fs, io};

use rustix::pty::{self, OpenptFlags};
use serde_json::Value;

use crate::mock::{Mock, OK};
use crate::{Outcome, cases, command, support};

pub const TESTS: &[(&str, fn())] = cases![
    urls_read_as_curl_reads_them,
    localhost_means_either_loopback,
    headers_read_as_curl_reads_them,
    mistakes_exit_2_before_anything_is_sent,
    the_summary_is_for_people_and_the_file_for_scripts,
    a_few_requests_never_read_as_more_than_the_rate_asked_for,
    a_terminal_shows_progress,
    a_closed_pipe_is_no_panic,
    epoll_takes_over_where_io_uring_is_blocked,
];

/// The bytes of the one request that these arguments make.
#[track_caller]
fn sent(mock: &Mock, url: &str, args: &[&str]) -> String {
    let outcome = Outcome::of(command(url, "-c 1 -n 1").args(args));
    assert_eq!(outcome.code, Some(0), "{}", outcome.stderr);
    mock.requests().pop().unwrap()
}

fn urls_read_as_curl_reads_them() {
    let mock = Mock::replying(OK);
    let host = mock.address;
    for (url, target, extra) in [
        (format!("{host}"), "/", ""),
        (format!("{host}?to=x://y"), "/?to=x://y", ""),
        (
            format!("HTTP://{host}/a b/é?c=%20#d"),
            "/a%20b/%C3%A9?c=%20",
            "",
        ),
        (
            format!("me:p%40ss@{host}/"),
            "/",
            "Authorization: Basic bWU6cEBzcw==\r\n",
        ),
    ] {
        let expected = format!("GET {target} HTTP/1.1\r\nHost: {host}\r\n{extra}\r\n");
        assert_eq!(sent(&mock, &url, &[]), expected);
    }
}

fn localhost_means_either_loopback() {
    let mock = Mock::replying(OK);
    let host = format!("localhost:{}", mock.address.port());
    assert!(sent(&mock, &host, &[]).contains(&format!("Host: {host}\r\n")));

    // Holding the same port on 127.0.0.1 makes sure that it refuses.
    let (_port, address) = crate::mock::refusing();
    let Ok(listener) = TcpListener::bind(("::1", address.port())) else {
        return eprintln!("leaving out the IPv6 half: cannot listen on ::1");
    };
    let mock = Mock::on(listener, |peer| peer.answer_all(OK));
    for name in ["localhost", "[::1]"] {
        let host = format!("{name}:{}", address.port());
        assert!(sent(&mock, &host, &[]).contains(&format!("Host: {host}\r\n")));
    }
}

fn headers_read_as_curl_reads_them() {
    let mock = Mock::replying(OK);
    let cases: [(&[&str], &str); 6] = [
        (
            &["-H", "host:a", "-H", "B:  c: d ", "-H", "B: e"],
            "GET / HTTP/1.1\r\nhost: a\r\nB: c: d\r\nB: e\r\n\r\n",
        ),
        (
            &["-H", "Host:", "-H", "Empty;"],
            "GET / HTTP/1.1\r\nEmpty: \r\n\r\n",
        ),
        (
            &["-H", "Host:", "--body", "hi"],
            "POST / HTTP/1.1\r\nContent-Length: 2\r\n\r\nhi",
        ),
        (
            &["-H", "Host:", "-X", "PUT"],
            "PUT / HTTP/1.1\r\nContent-Length: 0\r\n\r\n",
        ),
        (
            &["-H", "Host:", "-H", "Content-Length: 1", "--body", "a"],
            "POST / HTTP/1.1\r\nContent-Length: 1\r\n\r\na",
        ),
        (
            &[
                "-H",
                "Host:",
                "-H",
                "Transfer-Encoding: chunked",
                "--body",
                "a",
            ],
            "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n",
        ),
    ];
    for (args, expected) in cases {
        assert_eq!(sent(&mock, &mock.url, args), expected);
    }
}

fn mistakes_exit_2_before_anything_is_sent() {
    let mock = Mock::replying(OK);
    let refused = |url: &str, args: &str, words: &str| {
        let outcome = Outcome::of(command(url, "").args(args.split_terminator('|')));
        assert_eq!(outcome.code, Some(2), "{args}: {}", outcome.stderr);
        assert!(outcome.stderr.contains(words), "{args}: {}", outcome.stderr);
    };
    refused(
        &format!("http://{}", mock.address),
        "--tls-resume",
        "needs an https://",
    );
    refused(&format!("ftp://{}", mock.address), "", "not supported");
    refused("127.0.0.1:99999", "", "not a URL");
    refused("", "", "not a URL");
    refused("bücher.invalid", "", "in ASCII");
    for (args, words) in [
        ("-c|0", "--connections must be"),
        ("-c|18446744073709551615", "--connections must be"),
        ("-c|many", "not a count"),
        ("-d|0", "--duration must be"),
        ("-d|999h", "24h"),
        ("-n|0", "--requests must be"),
        ("-R|0", "--rate must be"),
        ("-R|11M", "at most 10M"),
        ("--pipeline|0", "--pipeline must be"),
        ("--pipeline|1M", "--pipeline must be"),
        (
            "--requests-per-connection|0",
            "--requests-per-connection must be",
        ),
        ("--idle|2M", "--idle must be"),
        ("--timeout|0", "--timeout must be"),
        ("--handicap|1s", "--handicap must be"),
        ("-t|0", "--threads must be"),
        ("-t|3|-c|2", "at least as many"),
        ("--connect-only|--pipeline|2", "sends no requests"),
        ("--arrivals|poisson", "needs --rate"),
        (
            "-R|9|--hot-connections|1|--arrivals|uniform",
            "needs --arrivals poisson",
        ),
        ("--use-idle", "needs --idle"),
        ("--server-name|a.test", "needs an https://"),
        ("-m|GET / HTTP/1.1\r\n", "not a method"),
        ("-m|CONNECT", "tunnel"),
        ("-H|A: b\r\nC: d", "is malformed"),
        ("-H|no colon", "is malformed"),
        ("-H|Content-Length: 9|--body|a", "Content-Length"),
        ("--body|@/no/such/file", "cannot read"),
        ("--json|/no/such/file", "cannot write"),
        ("--json|.", "cannot write"),
    ] {
        refused(&mock.url, args, words);
    }
    assert!(mock.requests().is_empty());
}

fn the_summary_is_for_people_and_the_file_for_scripts() {
    let (mock, directory) = (Mock::replying(OK), tempfile::tempdir().unwrap());
    let file = directory.path().join("result.json");
    let outcome = Outcome::of(command(&mock.url, "-c 2 -n 20 --latency --json").arg(&file));
    assert_eq!((outcome.code, outcome.stderr.as_str()), (Some(0), ""));
    assert!(outcome.stdout.contains("20 × 200") && outcome.stdout.contains("p99.9"));
    let json: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    assert_eq!(
        [
            &json["requests"],
            &json["statuses"]["200"],
            &json["body_bytes"]
        ],
        [20, 20, 40]
    );
    assert_eq!(json["rate"], 20.0 / json["seconds"].as_f64().unwrap());
    for name in ["mean", "p50", "p90", "p99", "p99.9", "p99.99", "max"] {
        assert!(json["latency_us"][name].as_f64().unwrap() > 0.0);
    }
    assert_eq!(json.get("lateness_us"), Some(&Value::Null));
}

fn a_few_requests_never_read_as_more_than_the_rate_asked_for() {
    let mock = Mock::replying(OK);
    for (rate, bound) in [(1, "-d 200ms"), (1, "-n 1"), (20, "-n 3 -t 2")] {
        let flags = format!("-c 2 -R {rate} {bound} --json -");
        let measured = Outcome::of(&mut command(&mock.url, &flags))
            .measurement()
            .rate;
        assert!(
            measured > 0.0 && measured < f64::from(rate) + 1e-6,
            "{flags}: {measured}"
        );
    }
}

fn a_terminal_shows_progress() {
    let mock = Mock::replying(OK);
    let terminal =
        pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    pty::unlockpt(&terminal).unwrap();
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let mut load = command(&mock.url, "-c 1 -R 100 -d 1m");
    load.env("TERM", "xterm")
        .stderr(pty::ioctl_tiocgptpeer(&terminal, flags).unwrap());
    let mut child = load.spawn().unwrap();
    drop(load);
    let mut lines = BufReader::new(fs::File::from(terminal)).split(b'\r');
    let shown = lines.any(|line| {
        let line = String::from_utf8_lossy(&line.unwrap()).into_owned();
        line.contains("measuring") && line.contains(" replies, ") && !line.contains(" 0 replies")
    });
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(shown);
}

fn a_closed_pipe_is_no_panic() {
    let mock = Mock::replying(OK);
    let (_, writer) = io::pipe().unwrap();
    let outcome = Outcome::of(command(&mock.url, "-c 1 -n 1").stdout(writer));
    assert_eq!((outcome.code, outcome.stderr.as_str()), (Some(0), ""));
}

fn epoll_takes_over_where_io_uring_is_blocked() {
    let mock = Mock::replying(OK);
    let blocked = |flags| {
        let mut command = command(&mock.url, flags);
        support::block_io_uring(&mut command);
        Outcome::of(&mut command)
    };
    let outcome = blocked("-c 2 -t 2 -n 10 --json -");
    assert_eq!(outcome.measurement().tally.requests, 10);
    assert!(outcome.stdout.contains(r#""engine": "epoll""#));
    let outcome = blocked("-n 10 --engine uring");
    assert_eq!(outcome.code, Some(1));
    assert!(outcome.stderr.contains("the uring engine is unavailable"));
}
