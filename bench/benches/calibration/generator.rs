//! The load generator, against cases whose answer is known.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use rustix::process::Signal;

use crate::run::{compare, load, median, number, pinned, server};
use crate::support;

pub fn limits() {
    for flags in [
        "--models epoll --path /plaintext --handicap 10us",
        "--models epoll --path /work/50",
        "--models epoll --path /plaintext -c 1",
        // Watching so many processes is not other work on their core.
        "--models prefork --path /work/50 -c 128",
    ] {
        let cell = &compare(&format!("--rounds 4 {flags}"), &[])["cells"][0];
        println!("  {flags}: limited by {}", cell["limited_by"]);
    }
}

pub fn freeze() {
    let server = server("epoll", &[]);
    let measured = thread::scope(|scope| {
        let measured = scope.spawn(|| load(&server.url("/plaintext"), "-R 1k -d 10s"));
        thread::sleep(Duration::from_secs(4));
        server.signal(Signal::STOP);
        thread::sleep(Duration::from_secs(1));
        server.signal(Signal::CONT);
        measured.join().expect("no panic")
    });
    println!(
        "  p99 {:.1} ms, where arithmetic gives 900 ms",
        number(&measured["latency_us"]["p99"]) / 1e3
    );
}

/// Against a server that shares no code with ours, and whose replies vary in length.
pub fn counts() {
    static REQUESTS: AtomicU64 = AtomicU64::new(0);
    static BYTES: AtomicU64 = AtomicU64::new(0);
    let listener = TcpListener::bind("127.0.0.1:0").expect("a port");
    let url = format!("http://{}/", listener.local_addr().expect("its address"));
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            thread::spawn(move || {
                for _ in BufReader::new(&stream)
                    .lines()
                    .map_while(Result::ok)
                    .filter(String::is_empty)
                {
                    let length = REQUESTS.fetch_add(1, Relaxed) * 7919 % 40_000;
                    BYTES.fetch_add(length, Relaxed);
                    let reply = format!(
                        "HTTP/1.1 200 OK\r\nContent-Length: {length}\r\n\r\n{}",
                        "x".repeat(length as usize)
                    );
                    let _ = (&stream).write_all(reply.as_bytes());
                }
            });
        }
    });
    let measured = load(&url, "-c 32 -d 3s --pipeline 4");
    println!(
        "  the generator: {} requests, {} bytes",
        measured["requests"], measured["body_bytes"]
    );
    println!(
        "  the server:    {} requests, {} bytes",
        REQUESTS.load(Relaxed),
        BYTES.load(Relaxed)
    );
}

pub fn lateness() {
    let server = server("epoll", &[]);
    for engine in ["uring", "epoll"] {
        let runs: Vec<_> = (0..5)
            .map(|_| {
                load(
                    &server.url("/plaintext"),
                    &format!("-R 20k -d 2s --warmup 200ms --engine {engine}"),
                )
            })
            .collect();
        let each = |name: &str| {
            runs.iter()
                .map(|run| format!("{:.1}", number(&run["lateness_us"][name])))
                .collect::<Vec<_>>()
                .join(" ")
        };
        println!(
            "  {engine}, five runs: p50 {} µs; p99 {} µs",
            each("p50"),
            each("p99")
        );
    }
}

/// Each generator in turn against one `uring` server.
pub fn wrk() {
    if support::program("wrk").is_none() {
        return println!("  left out: wrk is not installed");
    }
    let (plain, tls) = (server("uring", &[]), server("uring", &["--tls"]));
    for (url, churn) in [
        (plain.url("/plaintext"), false),
        (plain.url("/bytes/65536"), false),
        (plain.url("/bytes/1048576"), false),
        (plain.url("/plaintext"), true),
        (tls.url("/plaintext"), false),
    ] {
        let (mut flags, mut wrk) = ("-c 256 -d 1s".to_owned(), Command::new("wrk"));
        wrk.args(["-t1", "-c256", "-d1s", &url]);
        if churn {
            flags += " --requests-per-connection 1";
            wrk.args(["-H", "Connection: close"]);
        }
        if url.starts_with("https") {
            flags += " --insecure";
        }
        let ratio = |_| {
            let (ours, report) = (number(&load(&url, &flags)["rate"]), pinned(&mut wrk));
            let (_, rest) = report.split_once("Requests/sec:").expect("wrk's rate");
            ours / first_number(rest)
        };
        let each = if churn { ", a connection each" } else { "" };
        println!("  {url}{each}: {}", spread((0..7).map(ratio), "wrk"));
    }
}

/// The same, beside a client that only sends and counts.
pub fn bare() {
    let client = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../peers/target/release/bare_client"
    );
    if !Path::new(client).exists() {
        return println!(
            "  left out: cargo build --release --manifest-path bench/peers/Cargo.toml"
        );
    }
    let server = server("uring", &[]);
    let ratio = |_| {
        let ours = number(&load(&server.url("/plaintext"), "-c 256 -d 1s")["rate"]);
        ours / first_number(&pinned(
            Command::new(client).arg(server.address.to_string()),
        ))
    };
    println!("  {}", spread((0..21).map(ratio), "the bare client"));
}

fn first_number(text: &str) -> f64 {
    let word = text.split_whitespace().next();
    word.and_then(|word| word.parse().ok()).expect("a rate")
}

fn spread(ratios: impl Iterator<Item = f64>, other: &str) -> String {
    let mut ratios: Vec<_> = ratios.collect();
    ratios.sort_by(f64::total_cmp);
    let (count, least, most) = (ratios.len(), ratios[0], ratios[ratios.len() - 1]);
    let median = median(ratios);
    format!("{median:.2}x {other}'s rate (median of {count}; {least:.2} to {most:.2})")
}
