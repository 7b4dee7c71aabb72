//! One generator thread: a client, its engine, and the loop that joins them.

use std::net::TcpStream;
use std::num::NonZero;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, mem};

use anyhow::{Context, Result};
use ioduel_results::{Tally, Tls};
use ioduel_sys::task_clock::TaskClock;
use ioduel_tls::Connector;
use rustix::event::PollFlags;
use rustix::thread::{CpuSet, sched_setaffinity, set_current_timer_slack};
use rustix::time::{ClockId, clock_gettime};
use socket2::Socket;

use super::blocking::{Blocking, TimedOut};
use super::client::Client;
use super::dial::{self, BATCH, Dialer, PATIENCE};
use super::engine::{self, Clock, Wire};
use super::fetch::{exchange, stored};
use super::schedule::Share;
use super::script::Script;
use super::{Engine, MILLISECOND, Nanos, SECOND, Spec, Totals, Turn, nanos};
use crate::early_end::EarlyEnd;

/// A sleeping core wakes tens of microseconds late, so the last stretch is spun.
const SPIN: Nanos = 2 * MILLISECOND;
/// How long to go on spinning for replies. Waking a sleeping generator costs the server an
/// interrupt between cores, and leaves it without requests meanwhile.
const LINGER: Nanos = 200_000;
/// Spinning is timed by the wall. A pass that took longer than this was pre-empted.
const MAX_SPIN_PASS: Nanos = 10_000;
/// What a pass may take for itself, and for each request and reply in it. The rest is a stall.
const PASS_ALLOWANCE: Nanos = 20_000;
/// Bounds the work off the clock around a turn, which a flooding server could prolong.
const MAX_SETTLE: Nanos = 20 * MILLISECOND;

pub struct LoadThread {
    spec: Arc<Spec>,
    client: Client,
    wire: Box<dyn Wire>,
    dialer: Dialer,
    connector: Option<Arc<Connector>>,
    clock: Clock,
    /// Idle sockets never enter the engine, so they cost it nothing.
    unconnected: Vec<Socket>,
    idle: Vec<Socket>,
    task_clock: Option<TaskClock>,
    cpu: Nanos,
    spun: Nanos,
    stalled: Nanos,
    queued: Option<Nanos>,
}

impl LoadThread {
    pub fn new(
        spec: Arc<Spec>,
        script: Arc<Script>,
        connector: Option<Arc<Connector>>,
        engine: Engine,
        share: Share,
        clock: Clock,
    ) -> Result<LoadThread> {
        if let Some(&cpu) = spec.cpus.iter().cycle().nth(share.index) {
            let mut set = CpuSet::new();
            set.set(cpu);
            sched_setaffinity(None, &set).with_context(|| format!("cannot run on CPU {cpu}"))?;
        }
        // Where this is refused, the lateness figures show the cost.
        let _ = set_current_timer_slack(NonZero::new(1));
        let count = share.of(spec.connections as u64) as usize;
        let wire = engine::start(engine, count, Dialer::new(&spec), script.clone(), clock)
            .with_context(|| format!("the {engine} engine is unavailable"))?;
        let mut dialer = Dialer::new(&spec);
        let idle = (0..share.of(spec.idle as u64)).map(|_| dialer.socket());
        Ok(LoadThread {
            unconnected: idle
                .collect::<io::Result<_>>()
                .context("cannot make the idle sockets")?,
            idle: Vec::new(),
            client: Client::new(spec.clone(), script, connector.clone(), share),
            connector,
            spec,
            wire,
            dialer,
            clock,
            task_clock: TaskClock::open(0),
            cpu: 0,
            spun: 0,
            stalled: 0,
            queued: None,
        })
    }

    /// Makes one handshake, so that what is wrong with them is found out before the run. `None`
    /// without TLS, or if the server is too busy to tell.
    pub fn try_handshake(&mut self) -> Result<Option<Tls>> {
        let Some(connector) = self.connector.as_deref() else {
            return Ok(None);
        };
        let probe = vec![self.dialer.socket()?];
        let Some(socket) = self.dialer.connect(probe)?.pop() else {
            return Ok(None);
        };
        socket.set_nonblocking(false)?;
        let deadline = Instant::now() + self.spec.timeout;
        match Blocking::new(&socket.into(), Some(connector), deadline) {
            Err(error) if error.is::<TimedOut>() => Ok(None),
            peer => Ok(peer?.negotiated().map(stored)),
        }
    }

    /// Connections that the server does not take in time are left for the turn to open.
    pub fn connect(&mut self) -> io::Result<()> {
        self.connect_idle()?;
        if self.spec.connects_per_request() {
            // A missing server should still be found out before the run.
            let probe = vec![self.dialer.socket()?];
            return self.dialer.connect(probe).map(drop);
        }
        for ids in self.client.closed().chunks(BATCH) {
            let sockets = ids
                .iter()
                .map(|_| self.dialer.socket())
                .collect::<io::Result<_>>()?;
            let connected = self.dialer.connect(sockets)?;
            let stalled = connected.len() < ids.len();
            for (&id, socket) in ids.iter().zip(connected) {
                self.wire.adopt(id, socket)?;
                self.client.adopt(id, self.clock.now());
            }
            if stalled || !self.await_handshakes()? {
                break;
            }
        }
        self.settle()
    }

    /// Returns whether they all ended in time.
    fn await_handshakes(&mut self) -> io::Result<bool> {
        let deadline = self.clock.now() + nanos(PATIENCE);
        while self.connector.is_some() && self.client.handshaking() > 0 {
            if self.clock.now() > deadline {
                return Ok(false);
            }
            self.wire.poll(&mut self.client, 10 * MILLISECOND)?;
        }
        Ok(true)
    }

    fn connect_idle(&mut self) -> io::Result<()> {
        let request = &self.spec.mix[0];
        let bytes = self
            .spec
            .use_idle
            .then(|| request.encode(&self.spec.host, false));
        let mut sockets = mem::take(&mut self.unconnected).into_iter();
        while sockets.len() > 0 {
            let batch: Vec<_> = sockets.by_ref().take(BATCH).collect();
            let goal = self.idle.len() + batch.len();
            for mut socket in self.dialer.connect(batch)? {
                if bytes.is_some() || self.connector.is_some() {
                    socket.set_nonblocking(false)?;
                    let (stream, deadline) = (TcpStream::from(socket), Instant::now() + PATIENCE);
                    let used = Blocking::new(&stream, self.connector.as_deref(), deadline)
                        .and_then(|mut peer| {
                            let ask = |bytes| exchange(&mut peer, bytes, request.is_head());
                            bytes.as_deref().map(ask).transpose()
                        });
                    if used.is_err() {
                        break;
                    }
                    socket = stream.into();
                }
                self.idle.push(socket);
            }
            if self.idle.len() < goal {
                break;
            }
        }
        Ok(())
    }

    /// Runs a turn that starts no earlier than `start`, after `measured` time in others.
    pub fn turn(
        &mut self,
        turn: &Turn,
        start: Nanos,
        measured: Nanos,
        mut early_end: EarlyEnd,
    ) -> io::Result<Totals> {
        self.settle()?;
        let queued_before = run_queue_time();
        let (cpu_before, mut spun) = (self.cpu_time(), 0);
        let mut now = self.clock.now();
        let mut last_work = now;
        self.client.begin(turn, start.max(now), measured);
        if let Some(enough) = turn.enough {
            early_end.allow_from(start.max(now) + nanos(enough));
        }
        let totals = loop {
            if early_end.has_come(now, || self.client.is_behind(now)) {
                self.client.end_calm(now);
            }
            let (replies, started) = (self.client.replies(), self.client.tick(now));
            if started > 0 && !turn.handicap.is_zero() {
                let until = self.clock.now() + started * nanos(turn.handicap);
                while now < until {
                    now = self.clock.now();
                }
                // The clock has moved on since the tick, so tick again without waiting.
                self.wire.poll(&mut self.client, 0)?;
                now = self.clock.now();
                continue;
            }
            if let Some(totals) = self.client.totals(now) {
                break totals;
            }
            let mut wake = self.client.wake(now).min(early_end.next_look);
            if self.spec.spin
                && let Some(due) = self.client.next_send(now)
            {
                wake = wake.min(due.saturating_sub(SPIN));
            }
            if self.spec.spin && now < last_work + LINGER {
                wake = now;
            }
            let worked = self.wire.poll(&mut self.client, wake.saturating_sub(now))?;
            let before = mem::replace(&mut now, self.clock.now());
            if turn.rate.is_some() {
                let work = (1 + started + self.client.replies() - replies) * PASS_ALLOWANCE;
                let expected = wake.max(before).saturating_add(work);
                if now > expected {
                    self.stalled += now - expected;
                    self.client.holdups.stalled(expected..now);
                }
            }
            if worked || started > 0 {
                last_work = now;
            } else if wake <= before {
                spun += (now - before).min(MAX_SPIN_PASS);
            }
        };
        let cpu = self.cpu_time() - cpu_before;
        self.cpu += cpu;
        self.client.holdups.end_turn();
        if let Some((after, before)) = run_queue_time().zip(queued_before) {
            *self.queued.get_or_insert(0) += after.saturating_sub(before);
        }
        self.spun += spun.min(cpu);
        self.settle()?;
        Ok(totals)
    }

    pub fn take(&mut self) -> Tally {
        let mut tally = self.client.take();
        tally.cpu_seconds = mem::take(&mut self.cpu) as f64 / SECOND as f64;
        tally.spin_seconds = mem::take(&mut self.spun) as f64 / SECOND as f64;
        tally.stalled_seconds = mem::take(&mut self.stalled) as f64 / SECOND as f64;
        tally.run_queue_seconds = self
            .queued
            .take()
            .map(|queued| queued as f64 / SECOND as f64);
        if self.spec.idle > 0 {
            let closed = dial::ready(&self.idle, PollFlags::RDHUP, Duration::ZERO).ok();
            tally.idle_open =
                closed.map(|closed| closed.iter().filter(|&&closed| !closed).count() as u64);
        }
        tally
    }

    fn cpu_time(&mut self) -> Nanos {
        self.task_clock
            .as_mut()
            .and_then(TaskClock::nanos)
            .unwrap_or_else(|| {
                let time = clock_gettime(ClockId::ThreadCPUTime);
                time.tv_sec as Nanos * SECOND + time.tv_nsec as Nanos
            })
    }

    /// Submits the last closes, and learns which connections the server has closed.
    fn settle(&mut self) -> io::Result<()> {
        let deadline = self.clock.now() + MAX_SETTLE;
        while self.wire.poll(&mut self.client, 0)? && self.clock.now() < deadline {}
        Ok(())
    }
}

/// How long this thread has waited for a CPU so far. Not every kernel says.
fn run_queue_time() -> Option<Nanos> {
    let times = std::fs::read_to_string("/proc/thread-self/schedstat").ok()?;
    times.split(' ').nth(1)?.parse().ok()
}
