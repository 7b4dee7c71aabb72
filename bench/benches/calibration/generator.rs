//! The load generator, against cases whose answer is known.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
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
    let server = server("epoll");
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
    let server = server("epoll");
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
    let server = server("uring");
    for (path, churn) in [
        ("/plaintext", false),
        ("/bytes/65536", false),
        ("/bytes/1048576", false),
        ("/plaintext", true),
    ] {
        let url = server.url(path);
        let ratio = |_| {
            let ours = number(
                &load(
                    &url,
                    if churn {
                        "-c 256 -d 1s --requests-per-connection 1"
                    } else {
                        "-c 256 -d 1s"
                    },
                )["rate"],
            );
            let close = churn
                .then_some(["-H", "Connection: close"])
                .into_iter()
                .flatten();
            let report = pinned(
                Command::new("wrk")
                    .args(["-t1", "-c256", "-d1s", &url])
                    .args(close),
            );
            ours / report
                .lines()
                .find_map(|line| {
                    line.strip_prefix("Requests/sec:")?
                        .trim()
                        .parse::<f64>()
                        .ok()
                })
                .expect("wrk's rate")
        };
        let ratios: Vec<_> = (0..7).map(ratio).collect();
        let (least, most) = ratios
            .iter()
            .fold((f64::MAX, 0.0f64), |(least, most), &ratio| {
                (least.min(ratio), most.max(ratio))
            });
        println!(
            "  {path}{}: {:.2}x wrk's rate (median of 7; {least:.2} to {most:.2})",
            if churn { ", a connection each" } else { "" },
            median(ratios)
        );
    }
}
