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
            "  {kind}, of 40 runs: {} winners, {} ties, {} unclear; {} intervals miss 1; median ±{:.1}%; {} contended",
            count("a") + count("b"),
            count("tie"),
            count("unclear"),
            missed.count(),
            median(pairs().map(half_width).collect()),
            any(|cell| cell["limited_by"] == "contended"),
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

/// Two default runs: how narrow their intervals are, and whether the second agrees with the first.
pub fn default_run() {
    let runs = [1, 2].map(|number| {
        let start = Instant::now();
        let results = compare("default", &[]);
        let is_judged = |pair: &&Value| pair["metric"] == "cpu_us_per_request";
        let pairs: Vec<_> = items(&results["comparisons"])
            .filter(is_judged)
            .cloned()
            .collect();
        let of_loops = (pairs
            .iter()
            .filter(|pair| pair["a"] == "uring" && pair["b"] == "epoll"))
        .map(|pair| format!("±{:.1}%", half_width(pair)));
        println!(
            "  run {number}: {:.0} s; median ±{:.1}%; uring against epoll {}",
            start.elapsed().as_secs_f64(),
            median(pairs.iter().map(half_width).collect()),
            of_loops.collect::<Vec<_>>().join(", ")
        );
        pairs
    });
    let has_moved = |(first, second): &(&Value, &Value)| {
        let change = number(&second["ratio"]["value"]) / number(&first["ratio"]["value"]);
        100.0 * change.ln().abs() > half_width(first) + half_width(second)
    };
    println!(
        "  {} of {} differences moved by more than their two half-widths",
        runs[0].iter().zip(&runs[1]).filter(has_moved).count(),
        runs[0].len()
    );
}

/// What short open-loop turns do to CPU per request. Runs with short and with long turns alternate,
/// as the machine's speed drifts.
pub fn turns() {
    let loads = [
        ("one call", "--work 20 --calls 1 --delay 200us -c 64 -R 5k"),
        ("15k req/s", "-R 15k -c 64 --arrivals poisson"),
        ("40k req/s", "-R 40k -c 64 --arrivals poisson"),
        ("80k req/s", "-R 80k -c 64 --arrivals poisson"),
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
