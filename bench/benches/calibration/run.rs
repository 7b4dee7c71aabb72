//! Runs the program, and reads what it wrote.

use std::process::{Command, Stdio};
use std::thread;
use std::time::Instant;

use ioduel_sys::cpus::CpuList;
use serde_json::Value;

use crate::support::{Server, ioduel};

pub fn compare(flags: &str, more: &[String]) -> Value {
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

/// The exit code of a gate, and the seconds that it took.
pub fn gate(flags: &str, more: &[String]) -> (Option<i32>, f64) {
    let (out, start) = (tempfile::tempdir().expect("a folder"), Instant::now());
    let mut command = ioduel();
    command
        .arg("compare")
        .args(flags.split(' '))
        .args(more)
        .arg("--out")
        .arg(out.path());
    (
        command.output().expect("ioduel runs").status.code(),
        start.elapsed().as_secs_f64(),
    )
}

pub fn comparison<'a>(results: &'a Value, metric: &str) -> &'a Value {
    items(&results["comparisons"])
        .find(|pair| pair["metric"] == metric)
        .expect("a comparison")
}

pub fn number(value: &Value) -> f64 {
    value.as_f64().expect("a number")
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The load's CPU and the server's.
pub fn cpus() -> (usize, usize) {
    let all = CpuList::of(None).expect("this thread's CPUs").0;
    (all[0], all[all.len() - 1])
}

pub fn server(model: &str, flags: &[&str]) -> Server {
    let cpu = cpus().1.to_string();
    Server::start(
        model,
        &[&["--workers", "1", "--cpus", &cpu], flags].concat(),
    )
}

/// Runs a generator on the load's CPU.
pub fn pinned(command: &mut Command) -> String {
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

pub fn load(url: &str, flags: &str) -> Value {
    serde_json::from_str(&pinned(
        ioduel()
            .args(["load", url, "--json", "-"])
            .args(flags.split(' ')),
    ))
    .expect("JSON")
}

/// How far a comparison's upper bound lies from its value, in percent.
pub fn half_width(pair: &Value) -> f64 {
    100.0 * (number(&pair["ratio"]["high"]) / number(&pair["ratio"]["value"]) - 1.0)
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
