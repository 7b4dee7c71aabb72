//! The load settings, as flags and as keys of a scenario file.

use std::fmt;
use std::str::FromStr;

use clap::ValueEnum;
use ioduel_sys::units::{Count, Percent, Span, Usage};
use serde::{Deserialize, Serialize};

// Every field is optional, so that a flag can override a file and a file a default.
#[derive(clap::Args, Clone, Debug, Default, Deserialize, Serialize)]
#[group(skip)]
#[serde(default, rename_all = "kebab-case")]
pub struct Flags {
    /// Connections that carry requests [default: 64]
    #[arg(short, long, value_name = "N")]
    pub connections: Option<Count>,

    /// How long to run, such as 500ms, 10s or 2m [default: 10s, unless -n is given]
    #[arg(short, long, value_name = "DURATION")]
    pub duration: Option<Span>,

    /// Stop after this many requests
    #[arg(short = 'n', long, value_name = "N")]
    pub requests: Option<Count>,

    /// Requests per second, each timed from when it was due (open loop) [default: closed loop]
    #[arg(short = 'R', long, value_name = "N")]
    pub rate: Option<Count>,

    /// How requests are spaced in open loop [default: uniform; poisson with --hot-connections]
    #[arg(long)]
    pub arrivals: Option<Arrivals>,

    /// In open loop, this many of the connections carry nine tenths of the requests [default: a
    /// request takes any free connection]
    #[arg(long, value_name = "N")]
    pub hot_connections: Option<Count>,
    /// Requests in flight on each connection [default: 1]
    #[arg(long, value_name = "N")]
    pub pipeline: Option<Count>,

    /// Replace each connection after this many requests [default: keep it alive]
    #[arg(long, value_name = "N")]
    pub requests_per_connection: Option<Count>,

    /// With TLS, have new connections resume a session [default: a full handshake for each connection]
    #[arg(long, num_args = 0, default_missing_value = "true")]
    pub tls_resume: Option<bool>,

    /// Send no request: connect, shut down writing, and count one when the server closes
    #[arg(long, num_args = 0, default_missing_value = "true")]
    pub connect_only: Option<bool>,

    /// Extra connections that stay silent [default: 0]
    #[arg(long, value_name = "N")]
    pub idle: Option<Count>,

    /// Have each idle connection make one request first
    #[arg(long, num_args = 0, default_missing_value = "true")]
    pub use_idle: Option<bool>,

    /// Extra connections on /events. Each must get every event that is sent to /publish, once and
    /// in order [default: 0]
    #[arg(long, value_name = "N")]
    pub subscribers: Option<Count>,

    /// Further subscribers, which stop reading; a count, or a share of --subscribers [default: 0]
    #[arg(long, value_name = "N|PERCENT")]
    pub slow_subscribers: Option<CountOrPercent>,

    /// How long a request may take, connecting included [default: 5s]
    #[arg(long, value_name = "DURATION")]
    pub timeout: Option<Span>,

    /// Generator threads [default: 1]
    #[arg(short, long, value_name = "N")]
    pub threads: Option<Count>,

    /// Request method [default: GET, or POST with --body]
    #[arg(short, long, short_alias = 'X')]
    pub method: Option<String>,

    /// Add or replace a header; 'Name:' removes it, 'Name;' sends it empty (repeatable)
    #[arg(short = 'H', long, value_name = "NAME: VALUE")]
    pub header: Option<Vec<String>>,

    /// Request body
    #[arg(long, value_name = "TEXT|@FILE")]
    pub body: Option<String>,

    /// Seed of every random choice [default: 0]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,

    /// How the generator does its own I/O [default: uring where it works, else epoll]
    #[arg(long)]
    pub engine: Option<Engine>,

    /// Slow the generator on purpose, by this much busy work per request [default: none]
    #[arg(long, value_name = "DURATION")]
    pub handicap: Option<Span>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Arrivals {
    #[default]
    Uniform,
    Poisson,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Engine {
    Uring,
    Epoll,
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Engine::Uring => "uring",
            Engine::Epoll => "epoll",
        })
    }
}

/// A number given either as a count, or with a `%` as a share of another count.
#[derive(Clone, Copy, Debug)]
pub enum CountOrPercent {
    Count(Count),
    Share(Percent),
}

impl CountOrPercent {
    /// The count that this stands for, given the `whole` that a share refers to. A share is rounded
    /// up.
    pub fn of(self, whole: usize) -> usize {
        match self {
            Self::Count(count) => count.0.try_into().unwrap_or(usize::MAX),
            Self::Share(share) => (whole as f64 * share.0 / 100.0).ceil() as usize,
        }
    }
}

impl FromStr for CountOrPercent {
    type Err = Usage;

    fn from_str(text: &str) -> Result<Self, Usage> {
        if text.contains('%') {
            text.parse().map(Self::Share)
        } else {
            text.parse().map(Self::Count)
        }
    }
}

impl Serialize for CountOrPercent {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Count(count) => count.serialize(serializer),
            Self::Share(share) => serializer.collect_str(&format_args!("{}%", share.0)),
        }
    }
}

ioduel_sys::deserialize_as_typed!(CountOrPercent);
