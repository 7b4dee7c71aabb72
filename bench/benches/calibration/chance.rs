//! How often chance alone gives a winner, and how wide it makes the intervals.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use ioduel_sys::cpus::CpuList;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

use crate::run::{compare, comparison, cpus, half_width, items, median, number};

pub fn itself() {
    for (metric, flags) in [("rate", "-d 100ms"), ("typical.p99", "-d 150ms -R 25k")] {
        let flags = format!("--models a=epoll,b=epoll --rounds 6 --warmup 40ms {flags}");
        let runs: Vec<_> = (0..20).map(|_| compare(&flags, &[])).collect();
        let pairs = || runs.iter().map(|run| comparison(run, metric));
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
            "  {metric}, of 20 runs: {} winners, {} ties, {} unclear; {} intervals miss 1; median ±{:.1}%; {} contended; {} name a pause",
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
    for metric in ["rate", "typical.p99", "p99"] {
        let pairs = || items(&results["comparisons"]).filter(|pair| pair["metric"] == metric);
        println!(
            "  {metric}: median ±{:.1}%; a verdict on {} of {} pairs",
            median(pairs().map(half_width).collect()),
            pairs().filter(|pair| pair["verdict"] != "unclear").count(),
            pairs().count()
        );
    }
}
