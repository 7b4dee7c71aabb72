//! What a generator reports.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::histogram::{Histogram, Percentiles};
use crate::metric::Percentile;

/// Raw counts over any number of turns. `scheduled` is `requests` plus all `errors` but those of
/// subscribers: `lost`, `doubled`, `reordered` and `dropped`.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Tally {
    pub scheduled: u64,
    /// Complete final replies, of any status.
    pub requests: u64,
    pub body_bytes: u64,
    /// Events that reached a subscriber, one for each subscriber.
    pub deliveries: u64,
    /// Requests sent again because the server closed a connection that had been reused.
    pub retries: u64,
    /// Connections opened on the clock.
    pub connects: u64,
    /// TLS handshakes that resumed a session. `histograms.handshake` has them all.
    pub resumed: u64,
    /// The cause of the first error of the kind `tls`.
    pub tls_error: Option<String>,
    /// Connections that were given a request and never got a reply.
    pub unserved: u64,
    /// Idle connections that were still open at the end, if any were asked for.
    pub idle_open: Option<u64>,
    pub seconds: f64,
    /// The CPU clocks of the generator's threads.
    pub cpu_seconds: f64,
    /// The part of `cpu_seconds` spent waiting for a request to fall due.
    pub spin_seconds: f64,
    /// How long those threads waited for a CPU.
    pub run_queue_seconds: Option<f64>,
    /// In open loop, the time for which the generator's threads should have run and did not.
    pub stalled_seconds: f64,
    /// Only earlier releases recorded these.
    #[serde(rename = "holdups")]
    pub latency_spikes: Vec<LatencySpike>,
    pub statuses: BTreeMap<String, u64>,
    /// Errors by kind. Kinds that are the generator's own fault start with `client-`.
    pub errors: BTreeMap<String, u64>,
    /// What went wrong in turns that were not scored, such as the warm-up: errors by kind, and
    /// refusals by their status.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub unscored_errors: BTreeMap<String, u64>,
    /// The number of replies in each whole second of measured time.
    pub replies_per_second: Vec<u64>,
    pub histograms: Histograms,
}

/// The distributions of all the times that a generator measures.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Histograms {
    /// The time from when a request was due to its reply. Requests that were given up are included,
    /// as lower bounds.
    pub latency: Histogram,
    /// The part of `latency` that is from turns which the machine did not disturb.
    #[serde(skip_serializing_if = "Histogram::is_empty")]
    pub undisturbed: Histogram,
    /// The generator's own delay in sending, in open loop.
    pub lateness: Histogram,
    pub connect: Histogram,
    /// The time from a TCP connection to the end of its TLS handshake.
    pub handshake: Histogram,
    pub first_byte: Histogram,
    /// The time from when a publish was due until a subscriber had it.
    pub delivery: Histogram,
    /// Latency by group, when the mix has several.
    pub groups: BTreeMap<String, Histogram>,
    /// In open loop: for each percentile, its value in every short window.
    pub windows: BTreeMap<Percentile, Histogram>,
}

/// A latency spike, in the turn with this index.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct LatencySpike {
    turn: usize,
    delay_us: u64,
    requests: u64,
    load_stalled_us: u64,
}

impl Tally {
    /// Adds the tally of a thread or host that ran at the same time.
    pub fn merge(&mut self, other: &Tally) {
        self.scheduled += other.scheduled;
        self.requests += other.requests;
        self.body_bytes += other.body_bytes;
        self.deliveries += other.deliveries;
        self.retries += other.retries;
        self.connects += other.connects;
        self.resumed += other.resumed;
        self.tls_error = self.tls_error.take().or_else(|| other.tls_error.clone());
        self.unserved += other.unserved;
        if let Some(open) = other.idle_open {
            *self.idle_open.get_or_insert(0) += open;
        }
        self.seconds = self.seconds.max(other.seconds);
        self.cpu_seconds += other.cpu_seconds;
        self.spin_seconds += other.spin_seconds;
        if let Some(waited) = other.run_queue_seconds {
            *self.run_queue_seconds.get_or_insert(0.0) += waited;
        }
        self.stalled_seconds += other.stalled_seconds;
        for (ours, theirs) in [
            (&mut self.statuses, &other.statuses),
            (&mut self.errors, &other.errors),
            (&mut self.unscored_errors, &other.unscored_errors),
        ] {
            for (name, count) in theirs {
                *ours.entry(name.clone()).or_default() += count;
            }
        }
        let seconds = &mut self.replies_per_second;
        seconds.resize(seconds.len().max(other.replies_per_second.len()), 0);
        for (ours, theirs) in seconds.iter_mut().zip(&other.replies_per_second) {
            *ours += theirs;
        }
        let (ours, theirs) = (&mut self.histograms, &other.histograms);
        ours.latency.add(&theirs.latency);
        ours.undisturbed.add(&theirs.undisturbed);
        ours.lateness.add(&theirs.lateness);
        ours.connect.add(&theirs.connect);
        ours.handshake.add(&theirs.handshake);
        ours.delivery.add(&theirs.delivery);
        ours.first_byte.add(&theirs.first_byte);
        for (&percentile, values) in &theirs.windows {
            ours.windows.entry(percentile).or_default().add(values);
        }
        for (name, histogram) in &theirs.groups {
            ours.groups.entry(name.clone()).or_default().add(histogram);
        }
    }

    /// All that went wrong in it, scored or not, in the form of `unscored_errors`.
    pub fn into_all_errors(self) -> BTreeMap<String, u64> {
        let refusals = (self.statuses.into_iter())
            .filter(|(status, _)| is_refusal(status))
            .map(|(status, count)| (format!("status {status}"), count));
        let mut all = self.unscored_errors;
        for (kind, count) in self.errors.into_iter().chain(refusals) {
            *all.entry(kind).or_default() += count;
        }
        all
    }

    pub fn error_count(&self) -> u64 {
        self.errors.values().sum()
    }
}

/// Whether a reply with this status counts as an error.
pub fn is_refusal(status: &str) -> bool {
    !status.starts_with(['2', '3'])
}

/// A tally with the figures that people read off it.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Measurement {
    /// Replies per second.
    pub rate: f64,
    pub latency_us: Percentiles,
    pub lateness_us: Option<Percentiles>,
    pub connect_us: Option<Percentiles>,
    #[serde(default)]
    pub handshake_us: Option<Percentiles>,
    pub first_byte_us: Option<Percentiles>,
    #[serde(default)]
    pub delivery_us: Option<Percentiles>,
    #[serde(flatten)]
    pub tally: Tally,
}

impl From<Tally> for Measurement {
    fn from(tally: Tally) -> Measurement {
        let measured = |times: &Histogram| (!times.is_empty()).then(|| times.percentiles());
        Measurement {
            rate: if tally.seconds > 0.0 {
                tally.requests as f64 / tally.seconds
            } else {
                0.0
            },
            latency_us: tally.histograms.latency.percentiles(),
            lateness_us: measured(&tally.histograms.lateness),
            connect_us: measured(&tally.histograms.connect),
            handshake_us: measured(&tally.histograms.handshake),
            delivery_us: measured(&tally.histograms.delivery),
            first_byte_us: measured(&tally.histograms.first_byte),
            tally,
        }
    }
}
