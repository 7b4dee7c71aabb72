//! What a generator is asked to do, and the limits on it.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use ioduel_results::CheckedBodies;
use ioduel_sys::units::{Count, Span};
use ioduel_tls::Offer;
use serde::{Deserialize, Serialize};

use super::{Arrivals, Engine, Flags, Request, require};

const MAX_CONNECTIONS: u64 = 1_000_000;
const MAX_PAIRS: u64 = 100_000_000;
const MAX_PIPELINE: u64 = 1_000;
const MAX_THREADS: u64 = 1_000;
const MAX_REQUESTS: u64 = 1_000_000_000_000;
const MAX_RATE: u64 = 10_000_000;
const MAX_TIME: Duration = Duration::from_secs(24 * 3600);
const MAX_HANDICAP: Duration = Duration::from_millis(10);

/// What stays the same for the life of a generator.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Spec {
    pub address: SocketAddr,
    /// The value of the `Host` header.
    pub host: String,
    /// What the TLS handshakes offer, and whom they trust; `None` is plain HTTP.
    pub tls: Option<Offer>,
    pub mix: Vec<Request>,
    /// Further mixes, which a turn can send on the same connections in place of `mix`.
    pub other_mixes: Vec<Vec<Request>>,
    pub connections: usize,
    /// How many of those carry nine tenths of the requests in open loop; 0 if all carry alike.
    pub hot_connections: usize,
    pub pipeline: usize,
    pub requests_per_connection: Option<u64>,
    pub connect_only: bool,
    /// Further connections that are opened and stay silent.
    pub idle: usize,
    /// Whether each idle connection makes one request before it falls silent.
    pub use_idle: bool,
    /// Connections that read `/events`.
    pub subscribers: usize,
    /// Subscribers that stop reading, in addition to `subscribers`.
    pub slow_subscribers: usize,
    pub timeout: Duration,
    pub threads: usize,
    /// `None` takes io_uring where it works.
    pub engine: Option<Engine>,
    /// Thread `i` is pinned to `cpus[i % cpus.len()]`; empty means no pinning.
    pub cpus: Vec<usize>,
    /// Whether to spin until a request is due. It is off where the generator shares its core.
    pub spin: bool,
    /// On IPv4 loopback, connect from many addresses in `127.BLOCK.0.0/16`.
    pub source_block: Option<u8>,
}

/// One period of load. It ends when its duration or its number of requests is reached.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Turn {
    pub duration: Option<Duration>,
    pub requests: Option<u64>,
    /// Requests per second over all threads; `None` is closed loop.
    pub rate: Option<f64>,
    pub arrivals: Arrivals,
    pub seed: u64,
    /// Extra work for the generator on each request, to test whether it is what limits the rate.
    pub handicap: Duration,
    /// Delays uniform arrivals by this part of a gap, so that several hosts interleave.
    pub phase: f64,
    /// In open loop, the turn may end before `duration`: at the first moment after this time at
    /// which no request is overdue or unusually slow.
    pub enough: Option<Duration>,
    /// Whether the turn's requests and time stay out of the results. Its errors are still kept.
    pub unscored: bool,
    /// Whether to read each body and compare its checksum with the expected one. That slows the
    /// generator, so such a turn should not be scored.
    pub checks_bodies: bool,
    /// The requests to send, as an index into [`Spec::mixes`].
    pub mix: usize,
    /// The tally that the turn is counted in. Turns of different workloads can thus alternate.
    pub tally: usize,
}

impl Spec {
    /// Applies the defaults and checks every flag, those that belong to a [`Turn`] too.
    pub fn new(flags: &Flags, address: SocketAddr, host: &str, mix: Vec<Request>) -> Result<Spec> {
        let count = |flag: Option<Count>, default| {
            flag.map_or(default, |count| {
                usize::try_from(count.0).unwrap_or(usize::MAX)
            })
        };
        // Every turn would begin with a request on each kind of connection, which gives the hot ones
        // less than their share of a short turn.
        require!(
            flags.hot_connections.is_none() || flags.arrivals != Some(Arrivals::Uniform),
            "--hot-connections needs --arrivals poisson, which is its default"
        );
        let connections = count(flags.connections, 64);
        let spec = Spec {
            address,
            host: host.to_owned(),
            tls: None,
            mix,
            other_mixes: Vec::new(),
            connections,
            // If all connections are hot, none stands out.
            hot_connections: Some(count(flags.hot_connections, 0))
                .filter(|&hot| hot != connections)
                .unwrap_or(0),
            pipeline: count(flags.pipeline, 1),
            requests_per_connection: flags.requests_per_connection.map(|count| count.0),
            connect_only: flags.connect_only.unwrap_or(false),
            idle: count(flags.idle, 0),
            use_idle: flags.use_idle.unwrap_or(false),
            subscribers: count(flags.subscribers, 0),
            slow_subscribers: flags
                .slow_subscribers
                .map_or(0, |slow| slow.of(count(flags.subscribers, 0))),
            timeout: flags.timeout.map_or(Duration::from_secs(5), |span| span.0),
            threads: count(flags.threads, 1),
            engine: flags.engine,
            cpus: Vec::new(),
            spin: true,
            source_block: None,
        };
        spec.check()?;
        let turn = Turn::from_flags(flags);
        turn.check()?;
        turn.requests
            .map_or(Ok(()), |n| within("--requests", n, 1, MAX_REQUESTS))?;
        Ok(spec)
    }

    pub(super) fn check(&self) -> Result<()> {
        within("--connections", self.connections as u64, 1, MAX_CONNECTIONS)?;
        within("--idle", self.idle as u64, 0, MAX_CONNECTIONS)?;
        require!(
            self.hot_connections < self.connections,
            "--hot-connections must be at most --connections, which is {}",
            self.connections
        );
        require!(
            self.hot_connections == 0 || !self.connects_per_request(),
            "--hot-connections needs connections that stay open"
        );
        within("--subscribers", self.subscribers as u64, 0, MAX_CONNECTIONS)?;
        within(
            "--slow-subscribers",
            self.slow_subscribers as u64,
            0,
            MAX_CONNECTIONS,
        )?;
        require!(
            self.subscribers as u64 * self.connections as u64 <= MAX_PAIRS,
            "each subscriber keeps track of each connection's events, so --subscribers times --connections must be at most {}",
            Count(MAX_PAIRS)
        );
        require!(
            !self.connect_only || self.subscribers == 0,
            "--connect-only publishes nothing, so it takes no --subscribers"
        );
        within("--pipeline", self.pipeline as u64, 1, MAX_PIPELINE)?;
        within("--threads", self.threads as u64, 1, MAX_THREADS)?;
        if let Some(requests) = self.requests_per_connection {
            within("--requests-per-connection", requests, 1, MAX_REQUESTS)?;
        }
        lasting("--timeout", self.timeout)?;
        require!(
            self.threads <= self.connections,
            "--threads {} needs at least as many --connections, not {}",
            self.threads,
            self.connections
        );
        require!(
            !self.connect_only || (self.pipeline == 1 && self.requests_per_connection.is_none()),
            "--connect-only sends no requests, so it takes neither --pipeline nor \
             --requests-per-connection"
        );
        require!(
            self.cpus
                .iter()
                .all(|&cpu| cpu < rustix::thread::CpuSet::MAX_CPU),
            "no such CPU in {:?}",
            self.cpus
        );
        for mix in self.mixes() {
            let weight: f64 = mix.iter().map(|request| request.weight).sum();
            require!(
                weight > 0.0 && weight.is_finite(),
                "the mix needs a request with a positive weight"
            );
        }
        (self.mixes().flatten()).try_for_each(|request| request.check(&self.host))
    }

    /// The first mix, and then the others.
    pub fn mixes(&self) -> impl Iterator<Item = &Vec<Request>> {
        [&self.mix].into_iter().chain(&self.other_mixes)
    }

    /// How many sockets the generator keeps open, of all kinds.
    pub fn sockets(&self) -> usize {
        self.connections + self.idle + self.subscribers + self.slow_subscribers
    }

    /// The request for `/events`. It has the first request's headers, as a server may need a key.
    pub(super) fn subscription(&self) -> Vec<u8> {
        let mut request = Request::new(&Flags::default(), "/events", None);
        let is_specific_to_it = |header: &&String| {
            let header = header.to_ascii_lowercase();
            ["content-", "transfer-encoding", "connection", "accept:"]
                .iter()
                .any(|start| header.starts_with(start))
        };
        request.headers.extend(
            self.mix[0]
                .headers
                .iter()
                .filter(|header| !is_specific_to_it(header))
                .cloned(),
        );
        request.headers.push("Accept: text/event-stream".to_owned());
        request.encode(&self.host, false)
    }

    /// Whether every request opens a connection of its own.
    pub(super) fn connects_per_request(&self) -> bool {
        self.connect_only || self.requests_per_connection == Some(1)
    }
}

impl Turn {
    /// The one turn that `ioduel load` makes of its flags.
    pub fn from_flags(flags: &Flags) -> Turn {
        let default = flags.requests.is_none().then_some(Duration::from_secs(10));
        Turn {
            duration: flags.duration.map(|span| span.0).or(default),
            requests: flags.requests.map(|count| count.0),
            rate: flags.rate.map(|count| count.0 as f64),
            arrivals: flags
                .arrivals
                .or(flags.hot_connections.map(|_| Arrivals::Poisson))
                .unwrap_or_default(),
            seed: flags.seed.unwrap_or(0),
            handicap: flags.handicap.map_or(Duration::ZERO, |span| span.0),
            ..Turn::default()
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        require!(
            self.duration.is_some() || self.requests.is_some(),
            "a turn needs a duration or a number of requests"
        );
        self.duration
            .map_or(Ok(()), |duration| lasting("--duration", duration))?;
        require!(
            self.rate
                .is_none_or(|rate| rate > 0.0 && rate <= MAX_RATE as f64),
            "--rate must be above 0 and at most {}",
            Count(MAX_RATE)
        );
        require!(
            self.handicap <= MAX_HANDICAP,
            "--handicap must be at most {}",
            Span(MAX_HANDICAP)
        );
        require!(
            (0.0..=1.0).contains(&self.phase),
            "a turn's phase must be from 0 to 1"
        );
        Ok(())
    }
}

fn within(flag: &str, value: u64, low: u64, high: u64) -> Result<()> {
    require!(
        (low..=high).contains(&value),
        "{flag} must be from {low} to {}, not {}",
        Count(high),
        Count(value)
    );
    Ok(())
}

fn lasting(flag: &str, time: Duration) -> Result<()> {
    require!(
        !time.is_zero() && time <= MAX_TIME,
        "{flag} must be above 0 and at most {}",
        Span(MAX_TIME)
    );
    Ok(())
}

/// The counts and the length of one turn.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Totals {
    pub replies: u64,
    pub errors: u64,
    pub seconds: f64,
    /// In open loop, the time for which the generator should have run and did not.
    pub stalled_seconds: f64,
    /// Events that were lost, doubled or reordered, and subscribers that were dropped.
    pub delivery_errors: u64,
    /// The server has sent a line end after the stated end of a reply. That earns a warning, and is
    /// no error.
    pub stray_line_ends: bool,
    pub bodies: CheckedBodies,
}

impl Totals {
    /// Adds the totals of a thread or host that ran at the same time.
    pub fn beside(self, other: Totals) -> Totals {
        Totals {
            replies: self.replies + other.replies,
            errors: self.errors + other.errors,
            seconds: self.seconds.max(other.seconds),
            stalled_seconds: self.stalled_seconds.max(other.stalled_seconds),
            delivery_errors: self.delivery_errors + other.delivery_errors,
            stray_line_ends: self.stray_line_ends || other.stray_line_ends,
            bodies: self.bodies.and(other.bodies),
        }
    }
}
