//! Runs that never happened, with the statistics of real ones.

use ioduel_results::{
    Cell, Costs, Family, Histogram, Machine, Metric, Percentile, Program, Results, Round, Tally,
    Traits, Workload, stats,
};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

pub const MODELS: [&str; 7] = [
    "tokio",
    "tokio-uring",
    "glommio",
    "monoio",
    "compio",
    "epoll",
    "uring",
];

/// What an entry is really like at one point. Its rounds scatter around this.
#[derive(Clone, Copy)]
pub struct Profile {
    pub cpu_micros: f64,
    pub calls: f64,
    pub latency_micros: f64,
    /// The generator lets it serve no more than this.
    pub ceiling: f64,
    /// How far a round may lie from the truth, as a share.
    pub noise: f64,
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            cpu_micros: 8.0,
            calls: 2.0,
            latency_micros: 50.0,
            ceiling: f64::MAX,
            noise: 0.005,
        }
    }
}

pub struct Run {
    pub results: Results,
    pub random: Xoshiro256PlusPlus,
}

pub fn peak(part: &str) -> Workload {
    Workload {
        point: [("part".to_owned(), json!(part))].into_iter().collect(),
        part: part.to_owned(),
        title: "/plaintext, 256 connections, peak rate".to_owned(),
        server_cpus: 1,
        load_threads: 1,
        ..Workload::default()
    }
}

pub fn paced(part: &str) -> Workload {
    Workload {
        title: "/plaintext, 256 connections, open loop at 40.0k/s (50% of the slowest peak)"
            .to_owned(),
        open_loop: true,
        offered_rate: Some(40_000),
        metric: Metric::typical(Percentile::P99),
        ..peak(part)
    }
}

/// The point with a phrase for the answer's sentences.
pub fn phrased(workload: Workload, when: &str) -> Workload {
    Workload {
        when: Some(when.to_owned()),
        ..workload
    }
}

pub fn swept(axis: &str, value: Value) -> Workload {
    Workload {
        point: [(axis.to_owned(), value)].into_iter().collect(),
        axes: vec![axis.to_owned()],
        ..peak("")
    }
}

pub fn times(samples: &[(f64, u64)]) -> Histogram {
    let mut histogram = Histogram::default();
    for &(micros, count) in samples {
        histogram.record_many((micros * 1e3) as u64, count);
    }
    histogram
}

impl Run {
    pub fn new(seed: u64) -> Self {
        let environment = json!({
            "cpu": "Intel(R) Xeon(R) Platinum 8375C CPU @ 2.90GHz", "cpu_family": "6", "cpu_model": "106", "cpus": "2",
            "virtual_machine": "true", "kernel": "6.12.0-1-amd64", "network": "loopback", "used_cpus": "1",
            "load_hosts": [{ "used_cpus": "0" }],
        });
        let results = Results {
            finished: true,
            environment: serde_json::from_value(environment).unwrap(),
            machine: Some(Machine {
                syscall_ns: 220.0,
                core_to_core_ns: None,
                stalled_share: 0.02,
            }),
            ..Results::default()
        };
        Self {
            results,
            random: Xoshiro256PlusPlus::seed_from_u64(seed),
        }
    }

    /// Adds a point of six rounds. The first entry is the baseline.
    pub fn point(&mut self, workload: Workload, entries: &[(&str, Profile)]) -> &mut Self {
        for &(model, profile) in entries {
            let program = Program::Model {
                model: model.to_owned(),
                build: None,
            };
            let cell = Cell {
                family: match model {
                    "tokio" | "epoll" | "poll" | "select" | "smol" => Family::Readiness,
                    "glommio" => Family::Hybrid,
                    _ => Family::Completion,
                },
                traits: Some(Traits {
                    twin: (model == "uring").then(|| "epoll".to_owned()),
                    ..Traits::default()
                }),
                syscalls: Some([("sendto".to_owned(), profile.calls)].into()),
                rounds: (1..=6)
                    .map(|number| self.round(number, &workload, profile))
                    .collect(),
                ..Cell::new(model, program, workload.point.clone())
            };
            self.results.cells.push(cell);
        }
        self.results.points.push(Workload {
            baseline: entries[0].0.to_owned(),
            ..workload
        });
        self.settle()
    }

    /// Gives the run the `[[answer]]` tables of a scenario.
    pub fn asking(&mut self, asks: Value) -> &mut Self {
        self.results.scenario.asks = serde_json::from_value(asks).unwrap();
        self
    }

    /// Redoes the statistics of the last point, after a change to its rounds.
    pub fn settle(&mut self) -> &mut Self {
        let last = self.results.points.len() - 1;
        stats::summarise(&mut self.results, last);
        self
    }

    fn round(&mut self, number: u64, workload: &Workload, profile: Profile) -> Round {
        let mut noisy =
            |value: f64| value * (1.0 + self.random.random_range(-profile.noise..=profile.noise));
        let (cpu, latency) = (noisy(profile.cpu_micros), noisy(profile.latency_micros));
        let offered = workload.offered_rate.map(|rate| rate as f64);
        let rate = (1e6 / cpu)
            .min(profile.ceiling)
            .min(offered.unwrap_or(f64::MAX));
        let starved = rate == profile.ceiling;
        let mut tally = Tally {
            scheduled: offered.unwrap_or(rate) as u64,
            requests: rate as u64,
            seconds: 1.0,
            cpu_seconds: if starved { 1.0 } else { 0.4 },
            ..Tally::default()
        };
        // Histograms take most of these tests' time, and only open loop judges them.
        if workload.open_loop {
            tally.histograms.latency = times(&[(latency, 39_000), (noisy(3.0 * latency), 1000)]);
            let windows = Percentile::ALL.into_iter().zip([1.0, 1.5, 2.5, 3.0]);
            tally.histograms.windows = windows
                .map(|(at, factor)| (at, times(&[(factor * latency, 8)])))
                .collect();
        }
        let blank = json!({ "round": 0, "rate": 0, "latency_us": {}, "server": Costs::default(), "unscored_requests": 0 });
        Round {
            upstream: None,
            round: number,
            measurement: tally.into(),
            server: Costs {
                cpu_seconds: rate.floor() * cpu / 1e6,
                exact_clock: true,
                ..Costs::default()
            },
            load_elasticity: Some(f64::from(starved)),
            ..serde_json::from_value(blank).unwrap()
        }
    }
}
