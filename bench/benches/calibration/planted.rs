//! Differences of a known size, planted in a server, and whether a run finds them.

use std::fs::{self, Permissions};
use std::hint::black_box;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use ioduel::{Handler, Request, Routes};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::run::{self, compare, comparison, items, median, number};

const VARIABLE: &str = "IODUEL_PLANTED";

#[derive(Clone, Copy, Deserialize, Serialize)]
enum Fault {
    /// This much computation in every request.
    Work(u64),
    /// 500 µs in every 50th.
    Tail,
    /// It stops for the first `millis` of each `period`, in milliseconds.
    Pause { millis: u64, period: u64 },
}

/// This program is also the server with the fault.
pub fn serve_if_asked() -> Option<ExitCode> {
    let fault = serde_json::from_str(&std::env::var(VARIABLE).ok()?).ok()?;
    let (start, served) = (Instant::now(), AtomicU64::new(0));
    // Else every server would pause at the same point of its round.
    let phase = Duration::from_millis(u64::from(std::process::id()) * 617 % 1000);
    Some(ioduel::main(Box::leak(Box::new(
        move |request: &Request<'_>| {
            match fault {
                Fault::Work(links) => chain(links),
                Fault::Tail if served.fetch_add(1, Relaxed) % 50 == 0 => {
                    let until = Instant::now() + Duration::from_micros(500);
                    while Instant::now() < until {}
                }
                Fault::Tail => {}
                Fault::Pause { millis, period } => {
                    let into_period =
                        (start.elapsed() + phase).as_micros() as u64 % (1000 * period);
                    let rest = (1000 * millis).saturating_sub(into_period);
                    if rest > 0 {
                        thread::sleep(Duration::from_micros(rest));
                    }
                }
            }
            Routes.handle(request)
        },
    ))))
}

/// Computation that cannot overlap with itself.
fn chain(links: u64) {
    black_box((0..links).fold(black_box(1u64), |state, _| {
        (state ^ (state >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9)
    }));
}

fn entry(label: &str, fault: Fault) -> String {
    let exe = std::env::current_exe().expect("this program");
    let fault = serde_json::json!(fault);
    format!(
        "--external={label}={VARIABLE}='{fault}' exec '{}' serve epoll --listen 127.0.0.1:{{port}}",
        exe.display()
    )
}

/// An entry for `--models`: a build of `epoll` that has the fault.
fn build(folder: &Path, name: &str, fault: Fault) -> String {
    let (path, fault) = (folder.join(name), serde_json::json!(fault));
    let exe = std::env::current_exe().expect("this program");
    let script = format!(
        "#!/bin/sh\n{VARIABLE}='{fault}' exec '{}' \"$@\"\n",
        exe.display()
    );
    fs::write(&path, script).expect("a script");
    fs::set_permissions(&path, Permissions::from_mode(0o755)).expect("our own file");
    format!("{name}=epoll@{}", path.display())
}

/// The CPU time of a plain request in microseconds, and how many links of the chain take one.
fn costs() -> (f64, f64) {
    let plain = compare("-c 256 --rounds 4", &[entry("plain", Fault::Work(0))]);
    let start = Instant::now();
    chain(500_000_000);
    (
        number(&plain["cells"][0]["cpu_us_per_request"]["value"]),
        500.0 / start.elapsed().as_secs_f64(),
    )
}

/// `--fail-over 3` with no other tuning, on an equal build and on one that needs 6% more CPU.
pub fn gate() {
    let (micros, links_per_micro) = costs();
    let folder = tempfile::tempdir().expect("a folder");
    let build = |name: &str, percent: f64| {
        let links = (micros * percent / 100.0 * links_per_micro).round() as u64;
        build(folder.path(), name, Fault::Work(links))
    };
    for percent in [0.0, 6.0] {
        let models = format!("--models={},{}", build("old", 0.0), build("new", percent));
        let runs: Vec<_> = (0..10)
            .map(|_| run::gate("--fail-over 3", std::slice::from_ref(&models)))
            .collect();
        let count = |code| runs.iter().filter(|run| run.0 == Some(code)).count();
        let seconds: Vec<_> = runs.iter().map(|run| format!("{:.0}", run.1)).collect();
        println!(
            "  {percent}% more CPU: {} passes, {} regressions, {} cannot tell; seconds: {}",
            count(0),
            count(3),
            count(4),
            seconds.join(", ")
        );
    }
}

/// Doubles the planted difference until it is found nine times in ten.
pub fn cpu() {
    let (plain, (micros, links_per_micro)) = (|| entry("plain", Fault::Work(0)), costs());
    for percent in [1.0, 2.0, 4.0, 8.0] {
        let links = (micros * percent / 100.0 * links_per_micro).round() as u64;
        let (mut ratios, mut missed, start) = (Vec::new(), 0, Instant::now());
        while ratios.len() < 10 && missed < 2 {
            let results = compare(
                "-c 256 --rounds 100 -d 200ms --warmup 30ms --margin 0.1 --metric cpu_us_per_request",
                &[plain(), entry("planted", Fault::Work(links))],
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
        if missed < 2 {
            break;
        }
    }
}

/// Three faults in the tail and a plain copy, each against a plain build, with default settings.
pub fn tails() {
    let pause = |millis, period| Fault::Pause { millis, period };
    let faults = [
        ("plain", Fault::Work(0)),
        ("copy", Fault::Work(0)),
        ("500us-in-50", Fault::Tail),
        ("1ms-in-10ms", pause(1, 10)),
        ("20ms-in-1s", pause(20, 1000)),
    ];
    let folder = tempfile::tempdir().expect("a folder");
    let builds = faults.map(|(name, fault)| build(folder.path(), name, fault));
    let (models, start) = ([format!("--models={}", builds.join(","))], Instant::now());
    let runs: Vec<_> = (0..10).map(|_| compare("-R 25k", &models)).collect();
    println!(
        "  ten runs of {:.0} s",
        start.elapsed().as_secs_f64() / 10.0
    );
    for (name, _) in &faults[1..] {
        let is_judged = |pair: &&Value| pair["a"] == *name && pair["metric"] == "undisturbed.p99";
        let pairs = (runs.iter()).filter_map(|run| items(&run["comparisons"]).find(is_judged));
        let ratios = pairs
            .clone()
            .map(|pair| format!("{:.2}", number(&pair["ratio"]["value"])));
        println!(
            "  {name}: undisturbed p99 worse in {}; ratios {}",
            pairs.filter(|pair| pair["verdict"] == "b").count(),
            ratios.collect::<Vec<_>>().join(", ")
        );
    }
}

/// Each call that `uring` saves should widen the gap by the tax.
pub fn tax() {
    let results = compare(
        "--models epoll,uring --sweep syscall-tax=0,1500ns --rounds 16 -d 400ms",
        &[],
    );
    let gap = |point: usize, of: fn(&Value) -> f64| {
        of(&results["cells"][2 * point]) - of(&results["cells"][2 * point + 1])
    };
    let cpu = |cell: &Value| number(&cell["cpu_us_per_request"]["value"]);
    let calls = |cell: &Value| {
        cell["syscalls"]
            .as_object()
            .expect("counts, which need root")
            .values()
            .map(number)
            .sum()
    };
    let tax = number(&results["points"][1]["syscall_tax_ns"]) / 1e3;
    println!(
        "  {:.2} calls saved at {tax:.2} µs more each predict {:.2} µs; the gap grew by {:.2} µs, from {:.2}",
        gap(1, calls),
        gap(1, calls) * tax,
        gap(1, cpu) - gap(0, cpu),
        gap(0, cpu)
    );
}
