//! `cargo bench --bench calibration [-- SECTION...]`: measures cases whose right answer is known.

#[path = "../../tests/support/mod.rs"]
mod support;

use std::hint::black_box;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::{Command, ExitCode, Stdio};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use ioduel::{Handler, Request, Routes};
use ioduel_sys::cpus::CpuList;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rustix::process::Signal;
use serde_json::Value;
use support::{Server, ioduel};

const SECTIONS: [(&str, fn()); 8] = [
    ("itself", itself),
    ("neighbour", neighbour),
    ("planted", planted),
    ("limits", limits),
    ("freeze", freeze),
    ("counts", counts),
    ("lateness", lateness),
    ("wrk", wrk),
];

fn main() -> ExitCode {
    // `planted` runs this program as a server whose handler does extra work.
    if let Some(links) = std::env::var("PLANTED_LINKS")
        .ok()
        .and_then(|links| links.parse().ok())
    {
        return ioduel::main(Box::leak(Box::new(move |request: &Request<'_>| {
            chain(links);
            Routes.handle(request)
        })));
    }
    let asked: Vec<_> = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect();
    for (name, run) in SECTIONS
        .iter()
        .filter(|(name, _)| asked.is_empty() || asked.iter().any(|word| word == name))
    {
        println!("{name}:");
        run();
    }
    ExitCode::SUCCESS
}

/// Computation that cannot overlap with itself.
fn chain(links: u64) {
    black_box((0..links).fold(black_box(1u64), |state, _| {
        (state ^ (state >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9)
    }));
}

fn compare(flags: &str, more: &[String]) -> Value {
    let out = tempfile::tempdir().expect("a folder");
    let output = ioduel()
        .arg("compare")
        .args(flags.split(' '))
        .args(more)
        .arg("--out")
        .arg(out.path())
        .output()
        .expect("ioduel runs");
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    serde_json::from_slice(&std::fs::read(out.path().join("results.json")).expect("the results"))
        .expect("JSON")
}

fn comparison<'a>(results: &'a Value, metric: &str) -> &'a Value {
    results["comparisons"]
        .as_array()
        .into_iter()
        .flatten()
        .find(|pair| pair["metric"] == metric)
        .expect("a comparison")
}

fn number(value: &Value) -> f64 {
    value.as_f64().expect("a number")
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The load's CPU and the server's.
fn cpus() -> (usize, usize) {
    let all = CpuList::of(None).expect("this thread's CPUs").0;
    (all[0], all[all.len() - 1])
}

fn server(model: &str) -> Server {
    Server::start(model, &["--workers", "1", "--cpus", &cpus().1.to_string()])
}

/// Runs a generator on the load's CPU.
fn pinned(command: &mut Command) -> String {
    let mut run = || {
        CpuList(vec![cpus().0]).pin(None).expect("the load's CPU");
        command
            .stderr(Stdio::null())
            .output()
            .expect("the generator runs")
    };
    String::from_utf8_lossy(
        &thread::scope(|scope| scope.spawn(&mut run).join())
            .expect("no panic")
            .stdout,
    )
    .into_owned()
}

fn load(url: &str, flags: &str) -> Value {
    serde_json::from_str(&pinned(
        ioduel()
            .args(["load", url, "--json", "-"])
            .args(flags.split(' ')),
    ))
    .expect("JSON")
}

fn itself() {
    let pairs: Vec<_> = (0..20)
        .map(|_| {
            comparison(
                &compare("--models a=epoll,b=epoll -c 256 -d 200ms", &[]),
                "rate",
            )
            .clone()
        })
        .collect();
    let count = |verdicts: &[&str]| {
        pairs
            .iter()
            .filter(|pair| verdicts.iter().any(|verdict| pair["verdict"] == *verdict))
            .count()
    };
    let missed = pairs
        .iter()
        .filter(|pair| number(&pair["ratio"]["low"]) > 1.0 || number(&pair["ratio"]["high"]) < 1.0)
        .count();
    let reach = median(
        pairs
            .iter()
            .map(|pair| number(&pair["ratio"]["high"]) / number(&pair["ratio"]["value"]) - 1.0)
            .collect(),
    );
    println!(
        "  of 20 runs: {} winners, {} ties, {} unclear; {missed} intervals miss 1; median ±{:.1}%",
        count(&["a", "b"]),
        count(&["tie"]),
        count(&["unclear"]),
        reach * 100.0
    );
}

/// The same, beside a thread on the server's CPU that works and rests for 0.2 to 2 s at a time.
fn neighbour() {
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            CpuList(vec![cpus().1]).pin(None).expect("the server's CPU");
            let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
            while !done.load(Relaxed) {
                let until = Instant::now() + Duration::from_millis(random.random_range(200..2000));
                while Instant::now() < until {}
                thread::sleep(Duration::from_millis(random.random_range(200..2000)));
            }
        });
        let outcome = std::panic::catch_unwind(itself);
        done.store(true, Relaxed);
        outcome.expect("the runs finish");
    });
}

/// Halves the planted difference until it is no longer found nine times in ten.
fn planted() {
    let exe = std::env::current_exe().expect("this program");
    let entry = |label: &str, links: u64| {
        format!(
            "--external={label}=PLANTED_LINKS={links} exec '{}' serve epoll --listen 127.0.0.1:{{port}}",
            exe.display()
        )
    };
    let micros = number(
        &compare("-c 256 --rounds 4", &[entry("plain", 0)])["cells"][0]["cpu_us_per_request"]["value"],
    );
    let start = Instant::now();
    chain(500_000_000);
    let links_per_micro = 500.0 / start.elapsed().as_secs_f64();
    for percent in [5.0, 2.5, 1.25] {
        let links = (micros * percent / 100.0 * links_per_micro).round() as u64;
        let (mut ratios, mut missed, start) = (Vec::new(), 0, Instant::now());
        while ratios.len() < 10 && missed < 2 {
            let results = compare(
                "-c 256 --rounds 16 -d 650ms --margin 0.1 --metric cpu_us_per_request",
                &[entry("plain", 0), entry("planted", links)],
            );
            let pair = comparison(&results, "cpu_us_per_request");
            missed += usize::from(pair["verdict"] != "b");
            ratios.push(number(&pair["ratio"]["value"]));
        }
        let (runs, seconds) = (ratios.len(), start.elapsed().as_secs_f64());
        println!(
            "  {percent}% of {micros:.2} µs: found in {} of {runs} runs of {:.0} s; median measured {:.1}%",
            runs - missed,
            seconds / runs as f64,
            (median(ratios) - 1.0) * 100.0
        );
        if missed == 2 {
            break;
        }
    }
}

fn limits() {
    for flags in [
        "--path /plaintext --handicap 10us",
        "--path /work/50",
        "--path /plaintext -c 1",
    ] {
        let cell = &compare(&format!("--models epoll --rounds 4 {flags}"), &[])["cells"][0];
        println!("  {flags}: limited by {}", cell["limited_by"]);
    }
}

fn freeze() {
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
fn counts() {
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

fn lateness() {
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
fn wrk() {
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
