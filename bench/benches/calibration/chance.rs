//! How often chance alone gives a winner, and how wide it makes the intervals.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use ioduel_sys::cpus::CpuList;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

use crate::run::{compare, comparison, cpus, half_width, items, median, number};

/// An entry against a copy of itself, in runs that may stop early.
pub fn itself() {
    for (kind, flags) in [("closed loop", "-c 256"), ("open loop", "-R 25k")] {
        let flags = format!("--models a=epoll,b=epoll -d 60ms --budget 3s {flags}");
        let runs: Vec<_> = (0..40).map(|_| compare(&flags, &[])).collect();
        let pairs = || {
            runs.iter()
                .map(|run| comparison(run, run["points"][0]["judged"].as_str().expect("a metric")))
        };
        let count = |verdict: &str| pairs().filter(|pair| pair["verdict"] == verdict).count();
        let missed = pairs().filter(|pair| {
            number(&pair["ratio"]["low"]) > 1.0 || number(&pair["ratio"]["high"]) < 1.0
        });
        let any = |test: fn(&Value) -> bool| {
            runs.iter()
                .filter(|run| items(&run["cells"]).any(test))
                .count()
        };
        println!(
            "  {kind}, of 40 runs: {} winners, {} ties, {} unclear; {} intervals miss 1; median ±{:.1}%; {} contended; {} name a pause",
            count("a") + count("b"),
            count("tie"),
            count("unclear"),
            missed.count(),
            median(pairs().map(half_width).collect()),
            any(|cell| cell["limited_by"] == "contended"),
            any(|cell| !cell["pauses"].is_null()),
        );
    }
}

/// The same, beside a thread on the server's CPU that works and rests for 0.2 to 2 s at a time.
pub fn neighbour() {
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

pub fn default_run() {
    let start = Instant::now();
    let results = compare("default", &[]);
    println!("  {:.0} s", start.elapsed().as_secs_f64());
    for point in items(&results["points"]) {
        let is_judged =
            |pair: &&Value| pair["point"] == point["point"] && pair["metric"] == point["judged"];
        let pairs = || items(&results["comparisons"]).filter(is_judged);
        println!(
            "  {}, on {}: median ±{:.1}%; a verdict on {} of {} pairs",
            point["part"],
            point["judged"],
            median(pairs().map(half_width).collect()),
            pairs().filter(|pair| pair["verdict"] != "unclear").count(),
            pairs().count()
        );
    }
}

/// What short open-loop turns do to CPU per request. Runs with short and with long turns alternate,
/// as the machine's speed drifts.
pub fn turns() {
    let loads = [
        ("one call", "--work 20 --calls 1 --delay 200us -c 64 -R 5k"),
        ("small replies", "-R 25k"),
        ("1,000 subscribers", "--subscribers 1000 -c 4 -R 25"),
    ];
    for (name, load) in loads {
        let cost = |turn: &str| {
            let results = compare(
                &format!("--models tokio,monoio,uring --rounds 1 -d 400ms {load} --turn {turn}"),
                &[],
            );
            items(&results["cells"])
                .map(|cell| number(&cell["cpu_us_per_request"]["value"]))
                .sum::<f64>()
        };
        let ratios: Vec<_> = (0..9).map(|_| cost("20ms") / cost("400ms")).collect();
        println!(
            "  {name}: short turns measure {:.3} times the CPU of one long turn",
            median(ratios)
        );
    }
}
