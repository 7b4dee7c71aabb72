//! One thread's counts, in the form that is fastest to add to.

use std::collections::BTreeMap;
use std::io;

use ioduel_results::{Histogram, Tally};

use super::reply::{CompleteReply, Fault};
use super::windows::Windows;
use super::{Nanos, SECOND};

/// Why a request got no reply, or what went wrong with a subscriber.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Failure(pub &'static str);

impl Failure {
    pub const TIMEOUT: Failure = Failure("timeout");
    pub const UNSENT: Failure = Failure("unsent");
    pub const ABORTED: Failure = Failure("aborted");
    pub const CLOSED: Failure = Failure("closed");
    pub const RESET: Failure = Failure("reset");
    pub const TRUNCATED: Failure = Failure("truncated");
    pub const UNASKED: Failure = Failure("unasked");
    pub const TLS: Failure = Failure("tls");
    pub const LOST: Failure = Failure("lost");
    pub const DOUBLED: Failure = Failure("doubled");
    pub const REORDERED: Failure = Failure("reordered");
    pub const DROPPED: Failure = Failure("dropped");
    pub const LENGTH: Failure = Failure("length");
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Failure {
        Failure(match fault {
            Fault::Malformed => "malformed",
            Fault::Oversized => "oversized",
        })
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Failure {
        match error.raw_os_error().unwrap_or(0) {
            libc::ECONNRESET | libc::ECONNABORTED | libc::EPIPE | libc::ENOTCONN => Failure::RESET,
            libc::ETIMEDOUT => Failure::TIMEOUT,
            libc::ECONNREFUSED => Failure("refused"),
            libc::ENETUNREACH | libc::EHOSTUNREACH | libc::ENETDOWN => Failure("unreachable"),
            libc::EADDRNOTAVAIL | libc::EADDRINUSE => Failure("client-ports"),
            libc::EMFILE | libc::ENFILE => Failure("client-descriptors"),
            libc::ENOMEM | libc::ENOBUFS | libc::ENOSPC => Failure("client-memory"),
            _ => Failure("client-io"),
        }
    }
}

/// Counts one thread's replies, errors and latencies, and turns them into a [`Tally`].
pub struct Recorder {
    /// The counts so far, except for the maps by status, error and group, which `finish` fills in.
    pub tally: Tally,
    pub failed: u64,
    pub windows: Windows,
    statuses: Vec<u64>,
    errors: BTreeMap<Failure, u64>,
    /// A latency histogram for each group of requests. It is empty unless there are several groups.
    groups: Vec<(String, Histogram)>,
}

impl Default for Recorder {
    fn default() -> Recorder {
        Recorder {
            tally: Tally::default(),
            failed: 0,
            windows: Windows::default(),
            statuses: vec![0; 1000],
            errors: BTreeMap::new(),
            groups: Vec::new(),
        }
    }
}

impl Recorder {
    pub fn set_groups(&mut self, names: &[String]) {
        let names = if names.len() > 1 { names } else { &[] };
        let group = |name: &String| (name.clone(), Histogram::default());
        self.groups = names.iter().map(group).collect();
    }

    /// Counts a reply that came `at` this much measured time.
    #[inline]
    pub fn reply(&mut self, reply: CompleteReply, at: Nanos) {
        self.tally.requests += 1;
        self.tally.body_bytes += reply.length;
        self.statuses[usize::from(reply.status)] += 1;
        let (seconds, second) = (&mut self.tally.replies_per_second, (at / SECOND) as usize);
        if seconds.len() <= second {
            seconds.resize(second + 1, 0);
        }
        seconds[second] += 1;
    }

    #[inline]
    pub fn latency(&mut self, group: usize, latency: Nanos, count: u64) {
        self.tally.histograms.latency.record_many(latency, count);
        if let Some((_, histogram)) = self.groups.get_mut(group) {
            histogram.record_many(latency, count);
        }
    }

    pub fn error(&mut self, failure: Failure, count: u64) {
        self.failed += count;
        self.delivery_error(failure, count);
    }

    /// Counts an error that is not a request's outcome, such as a lost event.
    pub fn delivery_error(&mut self, failure: Failure, count: u64) {
        *self.errors.entry(failure).or_default() += count;
    }

    pub fn finish(self) -> Tally {
        let mut tally = self.tally;
        // Status 0 stands for a bare connection, which has none.
        let statuses = self.statuses.into_iter().enumerate().skip(1);
        tally.statuses = statuses
            .filter(|&(_, count)| count > 0)
            .map(|(status, count)| (status.to_string(), count))
            .collect();
        let errors = self.errors.into_iter();
        tally.errors = errors
            .map(|(kind, count)| (kind.0.to_owned(), count))
            .collect();
        tally.histograms.windows = self.windows.finish();
        tally.histograms.groups = self.groups.into_iter().collect();
        tally
    }
}
