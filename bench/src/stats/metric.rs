//! The figures that can be tabulated and judged, by name.

use crate::load::{Histogram, Histograms};
use crate::results::{Cell, Round, Workload};
use crate::scenario::nearest;

/// About a hundred samples must lie beyond a percentile, in each round, for it to be judged.
const TAIL_SAMPLES: f64 = 80.0;

const QUANTILES: [(&str, f64); 5] = [
    ("p50", 0.5),
    ("p90", 0.9),
    ("p99", 0.99),
    ("p99.9", 0.999),
    ("p99.99", 0.9999),
];

/// Times that a percentile's name may be prefixed with, besides a request's name.
const STAGES: [&str; 3] = ["connect", "first_byte", "late"];

#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    PerSecond,
    Micros,
    Bytes,
    Number,
    Percent,
}

type Reader = fn(&Round, &Cell) -> Option<f64>;

fn per_request(amount: Option<f64>, round: &Round) -> Option<f64> {
    let requests = round.measurement.tally.requests;
    amount
        .filter(|_| requests > 0)
        .map(|amount| amount / requests as f64)
}

const PLAIN: &[(&str, &str, Unit, Reader)] = &[
    ("rate", "rate", Unit::PerSecond, |round, _| {
        Some(round.measurement.rate)
    }),
    (
        "slo_rate",
        "rate within the target",
        Unit::PerSecond,
        |round, _| round.slo?.rate,
    ),
    (
        "cpu_us_per_request",
        "CPU per request",
        Unit::Micros,
        |round, _| per_request(Some(round.server.cpu_seconds * 1e6), round),
    ),
    (
        "context_switches",
        "context switches per request",
        Unit::Number,
        |round, _| {
            per_request(
                round.server.context_switches.map(|count| count as f64),
                round,
            )
        },
    ),
    (
        "listen_overflows",
        "listen-queue overflows",
        Unit::Number,
        |round, _| Some(round.server.listen_overflows? as f64),
    ),
    (
        "syn_retransmits",
        "SYN retransmits",
        Unit::Number,
        |round, _| Some(round.syn_retransmits? as f64),
    ),
    (
        "idle_open",
        "idle connections still open",
        Unit::Number,
        |round, _| Some(round.measurement.tally.idle_open? as f64),
    ),
    (
        "rate_spread",
        "deviation of replies per second",
        Unit::Number,
        |round, _| deviation(&round.measurement.tally.replies_per_second),
    ),
    (
        "scheduler_share",
        "scheduler's share of the profile",
        Unit::Percent,
        |_, cell| cell.profile.as_ref()?.share("scheduler"),
    ),
    (
        "user_bytes_per_connection",
        "user memory per connection",
        Unit::Bytes,
        |round, _| Some(round.bytes_per_connection?.user),
    ),
    (
        "kernel_bytes_per_connection",
        "kernel memory per connection",
        Unit::Bytes,
        |round, _| round.bytes_per_connection?.kernel,
    ),
    (
        "bytes_per_connection",
        "memory per connection",
        Unit::Bytes,
        |round, _| round.bytes_per_connection?.total(),
    ),
    (
        "bytes_per_million",
        "memory for a million",
        Unit::Bytes,
        |round, _| Some(round.bytes_per_connection?.total()? * 1e6),
    ),
];

fn deviation(counts: &[u64]) -> Option<f64> {
    let (n, values) = (counts.len() as f64, || {
        counts.iter().map(|&count| count as f64)
    });
    let mean = values().sum::<f64>() / n;
    (n > 1.0)
        .then(|| (values().map(|value| (value - mean).powi(2)).sum::<f64>() / (n - 1.0)).sqrt())
}

/// A name from [`PLAIN`], or a percentile such as `p99`, `connect.p50` or `cheap.p99.9`.
#[derive(Clone, Copy, PartialEq)]
pub struct Metric<'a>(pub &'a str);

impl<'a> Metric<'a> {
    pub fn quantile(name: &str) -> Option<f64> {
        QUANTILES
            .iter()
            .find(|(known, _)| *known == name)
            .map(|(_, quantile)| *quantile)
    }

    /// `groups` names the requests of the mix.
    pub fn check(name: &str, groups: &[&str]) -> Result<(), String> {
        let prefixed = |(prefix, _): (&str, f64)| {
            prefix.is_empty() || STAGES.contains(&prefix) || groups.contains(&prefix)
        };
        if Metric(name).plain().is_some() || Metric(name).percentile().is_some_and(prefixed) {
            return Ok(());
        }
        let known = PLAIN
            .iter()
            .map(|plain| plain.0)
            .chain(QUANTILES.map(|(name, _)| name));
        Err(format!(
            "there is no metric `{name}`; did you mean `{}`?",
            nearest(name, known)
        ))
    }

    fn plain(self) -> Option<&'static (&'static str, &'static str, Unit, Reader)> {
        PLAIN.iter().find(|plain| plain.0 == self.0)
    }

    /// Its prefix and quantile, if it is a percentile.
    pub fn percentile(self) -> Option<(&'a str, f64)> {
        QUANTILES
            .iter()
            .find_map(|&(name, quantile)| match self.0.strip_suffix(name)? {
                "" => Some(("", quantile)),
                prefix => Some((prefix.strip_suffix('.')?, quantile)),
            })
    }

    pub fn label(self) -> String {
        match (self.plain(), self.percentile()) {
            (Some(plain), _) => plain.1.to_owned(),
            (_, Some(("late", _))) => format!("{} lateness", &self.0["late.".len()..]),
            (_, Some((prefix, _))) if !prefix.is_empty() => format!(
                "{} {}",
                prefix.replace("first_byte", "first-byte"),
                &self.0[prefix.len() + 1..]
            ),
            _ => self.0.to_owned(),
        }
    }

    pub fn unit(self) -> Unit {
        self.plain().map_or(Unit::Micros, |plain| plain.2)
    }

    pub fn higher_is_better(self) -> bool {
        self.unit() == Unit::PerSecond || self.0 == "idle_open"
    }

    /// Differences within this share are a tie.
    pub fn margin(self, workload: &Workload) -> f64 {
        workload.margin.unwrap_or(if self.percentile().is_some() {
            10.0
        } else {
            5.0
        }) / 100.0
    }

    fn histogram(self, all: &Histograms) -> Option<&Histogram> {
        match self.percentile()?.0 {
            "connect" => Some(&all.connect),
            "first_byte" => Some(&all.first_byte),
            group if !all.groups.is_empty() && !matches!(group, "" | "late") => {
                all.groups.get(group)
            }
            _ => Some(&all.latency),
        }
    }

    /// One round's observation.
    pub fn value(self, workload: &Workload, cell: &Cell, round: &Round) -> Option<f64> {
        let Some((prefix, quantile)) = self.percentile() else {
            return self.plain()?.3(round, cell);
        };
        let micros = self
            .histogram(&round.measurement.tally.histograms)?
            .micros_at(quantile)?;
        Some(if prefix == "late" {
            micros - workload.sleep_millis? as f64 * 1e3
        } else {
            micros
        })
    }

    pub fn values(self, workload: &Workload, cell: &Cell) -> Vec<f64> {
        cell.rounds
            .iter()
            .filter_map(|round| self.value(workload, cell, round))
            .collect()
    }

    /// For display: the geometric mean of the rounds, or the plain one where some are zero.
    pub fn typical(self, workload: &Workload, cell: &Cell) -> Option<f64> {
        let values = self.values(workload, cell);
        let plain = (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64);
        super::Interval::of(&values, super::ALPHA)
            .map(|interval| interval.value)
            .or(plain)
    }

    /// Why this cell's figure may be shown but not judged.
    pub fn objection(self, workload: &Workload, cell: &Cell) -> Option<String> {
        let Some((_, quantile)) = self.percentile() else {
            return (self.0 == "scheduler_share")
                .then(|| "a profile is a single observation".to_owned());
        };
        let samples = cell.total(|round| {
            self.histogram(&round.measurement.tally.histograms)
                .map_or(0.0, |times| times.len() as f64)
        });
        if !workload.open_loop {
            Some(
                "closed-loop percentiles only restate connections over rate; give a --rate"
                    .to_owned(),
            )
        } else if samples / cell.rounds.len() as f64 * (1.0 - quantile) < TAIL_SAMPLES {
            Some(format!(
                "too few samples lie beyond {}; lengthen --duration",
                self.label()
            ))
        } else {
            None
        }
    }
}
