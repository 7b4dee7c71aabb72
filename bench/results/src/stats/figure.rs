//! Reads a metric off a cell's rounds.

use crate::{ALPHA, Cell, Histogram, Histograms, Interval, Metric, Round, Times, Workload};

/// The samples that must lie beyond a percentile, in the average round, for it to be judged.
const TAIL_SAMPLES: f64 = 80.0;
/// The same for its typical value: they make seven windows.
const TYPICAL_TAIL_SAMPLES: f64 = 5.0;

impl Times {
    /// The microseconds to take off each time: for lateness, the wait that was asked for.
    fn asked_wait(&self, workload: &Workload) -> Option<f64> {
        match self {
            Self::Late => Some(workload.sleep_millis? * 1e3),
            _ => Some(0.0),
        }
    }

    fn histogram<'a>(&self, all: &'a Histograms) -> Option<&'a Histogram> {
        match self {
            Self::Connect => Some(&all.connect),
            // A request of a mix may have one of these names, and then keeps it.
            Self::Handshake => all.groups.get("handshake").or(Some(&all.handshake)),
            Self::Delivery => all.groups.get("delivery").or(Some(&all.delivery)),
            Self::FirstByte => Some(&all.first_byte),
            Self::Request(name) if !all.groups.is_empty() => all.groups.get(name),
            _ => Some(&all.latency),
        }
    }
}

impl Metric {
    /// Differences within this share are a tie.
    pub fn margin(&self, workload: &Workload) -> f64 {
        let usual = if self.percentile().is_some() {
            10.0
        } else {
            5.0
        };
        workload.margin.unwrap_or(usual) / 100.0
    }

    /// Whether it can be judged at this point.
    pub fn applies(&self, workload: &Workload) -> bool {
        self.suits(workload.open_loop, workload.slo.is_some())
    }

    /// One round's observation.
    pub fn value(&self, workload: &Workload, cell: &Cell, round: &Round) -> Option<f64> {
        let tally = &round.measurement.tally;
        let per_request =
            |amount: f64| (tally.requests > 0).then(|| amount / tally.requests as f64);
        let seen = cell.costs_unknown.is_none();
        let (server, memory) = (
            seen.then_some(&round.server),
            round.bytes_per_connection.filter(|_| seen),
        );
        match self {
            Self::Rate => Some(round.measurement.rate),
            Self::SloRate => round.slo?.rate,
            Self::Cpu => per_request(server?.cpu_seconds * 1e6),
            Self::CpuPerDelivery => (tally.deliveries > 0)
                .then_some(server?.cpu_seconds * 1e6 / tally.deliveries as f64),
            Self::CpuPerRead => {
                per_request(server?.cpu_seconds * 1e6 / workload.reads_per_request?)
            }
            Self::ContextSwitches => per_request(server?.context_switches? as f64),
            Self::ListenOverflows => Some(server?.listen_overflows? as f64),
            Self::SynRetransmits => Some(round.syn_retransmits? as f64),
            Self::IdleOpen => Some(tally.idle_open? as f64),
            Self::RateSpread => deviation(&tally.replies_per_second),
            Self::SchedulerShare => cell.profile.as_ref()?.share("scheduler"),
            Self::UserBytesPerConnection => Some(memory?.user),
            Self::KernelBytesPerConnection => memory?.kernel,
            Self::BytesPerConnection => memory?.total(),
            Self::BytesPerMillion => Some(memory?.total()? * 1e6),
            // A request of a mix may be named `typical`, and then keeps the name.
            Self::Latency(Times::Typical, percentile) => {
                match tally.histograms.groups.get("typical") {
                    Some(times) => times.micros_at(percentile.quantile()),
                    None => tally.histograms.windows.get(percentile)?.micros_at(0.5),
                }
            }
            Self::Latency(times, percentile) => {
                let micros = times
                    .histogram(&tally.histograms)?
                    .micros_at(percentile.quantile())?;
                Some(micros - times.asked_wait(workload)?)
            }
        }
    }

    /// Whether a round gave no figure because the entry achieved nothing in it. The other rounds
    /// alone would then flatter the entry.
    pub fn is_incomplete(&self, workload: &Workload, cell: &Cell) -> bool {
        (*self == Self::SloRate || self.is_cpu_time())
            && (cell.rounds.iter()).any(|round| self.value(workload, cell, round).is_none())
    }

    /// One observation for each round.
    pub fn values(&self, workload: &Workload, cell: &Cell) -> Vec<f64> {
        if self.is_incomplete(workload, cell) {
            return Vec::new();
        }
        cell.rounds
            .iter()
            .filter_map(|round| self.value(workload, cell, round))
            .collect()
    }

    /// The geometric mean of the rounds, or the plain one where some are zero.
    pub fn mean(&self, workload: &Workload, cell: &Cell) -> Option<f64> {
        let values = self.values(workload, cell);
        let plain = (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64);
        Interval::of(&values, ALPHA)
            .map(|interval| interval.value)
            .or(plain)
    }

    /// The figure that tables and charts show. A percentile is of all rounds together, and a
    /// typical one is left out where it would rest on too few windows.
    pub fn figure(&self, workload: &Workload, cell: &Cell) -> Option<f64> {
        match self {
            Self::Latency(Times::All, at) => cell.summary.latency_us.at(*at),
            Self::Latency(Times::Typical, _) if self.lacks_samples(cell) => None,
            Self::Latency(times, at) if *times != Times::Typical => {
                let micros = cell
                    .pooled(|all| times.histogram(all))
                    .micros_at(at.quantile())?;
                Some(micros - times.asked_wait(workload)?)
            }
            _ => self.mean(workload, cell),
        }
    }

    /// [`Self::figure`], with bounds where it is a mean of rounds that differ.
    pub fn interval(&self, workload: &Workload, cell: &Cell) -> Option<Interval> {
        let value = self.figure(workload, cell)?;
        let is_pooled = matches!(self, Self::Latency(times, _) if *times != Times::Typical);
        let bounded = Interval::of(&self.values(workload, cell), ALPHA)
            .filter(|interval| !is_pooled && interval.reach().is_some_and(|reach| reach > 1e-9));
        Some(bounded.unwrap_or(Interval {
            value,
            low: None,
            high: None,
        }))
    }

    /// For a percentile: how many samples the average round needs for it to be judged.
    pub fn samples_needed(&self) -> Option<f64> {
        let beyond = match self {
            Self::Latency(Times::Typical, _) => TYPICAL_TAIL_SAMPLES,
            _ => TAIL_SAMPLES,
        };
        Some((beyond / (1.0 - self.percentile()?.quantile())).round())
    }

    /// Why this cell's figure may be shown but not judged.
    pub fn objection(&self, workload: &Workload, cell: &Cell) -> Option<String> {
        match self {
            Self::SchedulerShare => Some("a profile is a single observation".to_owned()),
            Self::Latency(..) if !workload.open_loop => Some(
                "closed-loop percentiles only restate connections over rate; give a --rate"
                    .to_owned(),
            ),
            _ if self.lacks_samples(cell) => Some(format!(
                "too few samples lie beyond {}; lengthen --duration",
                self.label()
            )),
            _ => None,
        }
    }

    /// Whether this is a percentile for which the cell's average round has too few samples.
    fn lacks_samples(&self, cell: &Cell) -> bool {
        let (Self::Latency(times, _), Some(needed)) = (self, self.samples_needed()) else {
            return false;
        };
        let samples = cell.total(|round| {
            let histogram = times.histogram(&round.measurement.tally.histograms);
            histogram.map_or(0.0, |times| times.len() as f64)
        });
        samples / (cell.rounds.len() as f64) < needed
    }
}

fn deviation(counts: &[u64]) -> Option<f64> {
    let (n, values) = (counts.len() as f64, || {
        counts.iter().map(|&count| count as f64)
    });
    let mean = values().sum::<f64>() / n;
    (n > 1.0)
        .then(|| (values().map(|value| (value - mean).powi(2)).sum::<f64>() / (n - 1.0)).sqrt())
}
