//! Results files made to order from the stored fixture, so that no test waits for a run.

use std::fs;
use std::path::{Path, PathBuf};

use ioduel_results::{Histogram, Results};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::ioduel;

pub const FIXTURE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../tests/fixtures/results-1.json"
);

/// An entry's label, its model, and its cost as a multiple of the baseline's.
pub type Entry<'a> = (&'a str, &'a str, f64);

pub const USUAL: [Entry<'_>; 7] = [
    ("tokio", "tokio", 1.0),
    ("tokio-uring", "tokio-uring", 1.25),
    ("glommio", "glommio", 1.6),
    ("monoio", "monoio", 0.9),
    ("compio", "compio", 1.01),
    ("epoll", "epoll", 0.8),
    ("uring", "uring", 0.5),
];

pub struct Run {
    pub results: Value,
    point: Value,
    cell: Value,
}

/// Times from `micros` up, ever fewer, to about forty times that.
pub fn times(micros: f64) -> Value {
    let mut histogram = Histogram::default();
    for step in 0..150 {
        let nanos = 1e3 * micros * 1.025f64.powi(step);
        histogram.record_many(nanos as u64, (4000.0 * 0.93f64.powi(step)).ceil() as u64);
    }
    json!(histogram)
}

impl Run {
    /// With no points yet.
    pub fn new() -> Self {
        let mut results: Value = serde_json::from_slice(&fs::read(FIXTURE).unwrap()).unwrap();
        let (point, cell) = (results["points"][0].take(), results["cells"][0].take());
        for list in ["points", "cells", "comparisons"] {
            results[list] = json!([]);
        }
        Self {
            results,
            point,
            cell,
        }
    }

    /// Adds a point of a part. With an offered rate it is in open loop, and the part sweeps that.
    pub fn point(&mut self, part: &str, rate: Option<u64>, entries: &[Entry<'_>], rounds: u64) {
        let mut point = self.point.clone();
        point["point"] = json!({"path": format!("/{part}")});
        (point["part"], point["axes"]) = (json!(part), json!([]));
        point["description"] = json!([format!("/{part}"), "256 connections"]);
        point["baseline"] = json!(entries[0].0);
        if let Some(rate) = rate {
            (point["point"]["rate"], point["offered_rate"]) = (json!(rate), json!(rate));
            (point["open_loop"], point["metric"]) = (json!(true), json!("p99"));
            point["axes"] = json!(["rate"]);
        }
        for (index, &(label, model, cost)) in entries.iter().enumerate() {
            let mut cell = self.cell.clone();
            (cell["model"], cell["point"]) = (json!(label), point["point"].clone());
            cell["program"]["model"]["model"] = json!(model);
            cell["family"] = json!(match model {
                "tokio" | "epoll" | "poll" => "readiness",
                "glommio" => "hybrid",
                _ => "completion",
            });
            let noise = |round: u64| 1.0 + ((round + index as u64) % 3) as f64 / 100.0;
            let rounds = (1..=rounds).map(|round| self.round(round, rate, cost * noise(round)));
            cell["rounds"] = rounds.collect();
            self.push("cells", cell);
        }
        self.push("points", point);
    }

    /// A sweep of three rates, and then the same workload at full load.
    pub fn load_curve() -> Self {
        let mut run = Self::new();
        for rate in [10_000, 20_000, 40_000] {
            run.point("load", Some(rate), &USUAL, 4);
        }
        run.point("full", None, &USUAL, 4);
        let points = run.results["points"].as_array_mut().unwrap();
        for point in points.iter_mut() {
            (point["when"], point["metric"]) = (json!(""), json!("cpu_us_per_request"));
            point["full_load"] = json!({"path": "/full"});
            point["description"] = json!(["/plaintext", "Poisson arrivals"]);
        }
        points[3]["when"] = json!("at full load");
        run
    }

    fn round(&self, number: u64, offered: Option<u64>, cost: f64) -> Value {
        let mut round = self.cell["rounds"][0].clone();
        let rate = offered.map_or(1e5 / cost, |rate| rate as f64);
        (round["round"], round["rate"]) = (json!(number), json!(rate));
        (round["requests"], round["scheduled"]) = (json!(rate as u64), json!(rate as u64));
        round["seconds"] = json!(1.0);
        round["histograms"]["latency"] = times(cost * (40.0 + rate / 1e3));
        let server = &mut round["server"];
        server["cpu_seconds"] = json!(rate * cost / 1e5);
        (server["user_ticks"], server["kernel_ticks"]) = (json!(20), json!(80));
        round
    }

    pub fn push(&mut self, list: &str, item: Value) {
        self.results[list].as_array_mut().unwrap().push(item);
    }

    pub fn cells(&mut self) -> &mut [Value] {
        self.results["cells"].as_array_mut().unwrap()
    }

    pub fn save(&self, folder: &Path) -> PathBuf {
        let file = folder.join("results.json");
        fs::write(&file, self.results.to_string()).unwrap();
        file
    }

    pub fn page(&self) -> String {
        page_of(&self.save(TempDir::new().unwrap().path()))
    }

    /// With the statistics worked out.
    pub fn opened(&self) -> Results {
        ioduel_analysis::open(&self.save(TempDir::new().unwrap().path())).unwrap()
    }
}

pub fn page_of(results: &Path) -> String {
    let mut command = ioduel();
    command
        .arg("report")
        .arg(results)
        .args(["--format", "html"]);
    let output = command.output().unwrap();
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{complaint}");
    String::from_utf8(output.stdout).unwrap()
}
