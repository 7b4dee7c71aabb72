//! The servers' random reads, beside fio's on the same file and core.

use std::io::Write;
use std::process::Command;

use ioduel_sys::cpus::CpuList;
use ioduel_sys::task_clock::TaskClock;
use serde_json::Value;

use crate::run::{compare, cpus, items, median, number};
use crate::support;

/// CPU per uncached read of 4 KiB, 32 at a time: with io_uring, Linux AIO and a thread pool,
/// each over fio's with the same interface.
pub fn fio() {
    if support::program("fio").is_none() {
        return println!("  left out: fio is not installed");
    }
    let mut file = tempfile::NamedTempFile::new_in("/var/tmp").expect("a file");
    let bytes = (0..256 << 20)
        .map(|index: u32| (index % 251) as u8)
        .collect::<Vec<_>>();
    file.write_all(&bytes).expect("room for the file");
    file.as_file().sync_all().expect("the file is written");
    let path = file.path().to_str().expect("a plain path");
    for (model, engine) in [
        ("uring", "--ioengine=io_uring --iodepth=32"),
        ("epoll:reads=aio", "--ioengine=libaio --iodepth=32"),
        ("epoll", "--ioengine=psync --numjobs=32"),
    ] {
        let pairs = (0..7)
            .map(|_| (ours(model), theirs(path, engine)))
            .collect::<Vec<_>>();
        let middle = |of: fn(&(f64, f64)) -> f64| median(pairs.iter().map(of).collect());
        println!(
            "  {model}: {:.1} µs a read, and fio with {engine} {:.1}: {:.2}x (median of 7)",
            middle(|pair| pair.0),
            middle(|pair| pair.1),
            middle(|pair| pair.0 / pair.1)
        );
    }
}

fn ours(model: &str) -> f64 {
    let flags = format!("--models {model} --depth 32 --page-cache off --rounds 1 -d 1s");
    let results = compare(&flags, &[]);
    number(&results["cells"][0]["cpu_us_per_request"]["value"]) / 32.0
}

/// fio's CPU time per read, less what a run of one read takes.
fn theirs(path: &str, engine: &str) -> f64 {
    let run = |length: &str| {
        CpuList(vec![cpus().1]).pin(None).expect("the server's CPU");
        let mut clock = TaskClock::open(0).expect("perf's task clock");
        let flags = "--name=reads --rw=randread --bs=4k --direct=1 --thread --norandommap \
            --gtod_reduce=1 --output-format=json";
        let output = Command::new("fio")
            .args([flags, engine, length].join(" ").split(' '))
            .args(["--filename", path])
            .output()
            .expect("fio runs");
        let report: Value = serde_json::from_slice(&output.stdout).expect("fio's report");
        let reads = items(&report["jobs"]).map(|job| number(&job["read"]["total_ios"]));
        let micros = clock.nanos().expect("the clock is read") as f64 / 1e3;
        (micros, reads.sum::<f64>())
    };
    let both = || (run("--time_based --runtime=2"), run("--number_ios=1"));
    let (long, short) = std::thread::scope(|scope| scope.spawn(both).join()).expect("no panic");
    (long.0 - short.0) / (long.1 - short.1)
}
