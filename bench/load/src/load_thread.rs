//! One generator thread: a client, its engine, and the loop that joins them.

use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;
use std::{io, mem};

use anyhow::{Context, Result};
use ioduel_results::Tally;
use ioduel_sys::proc::SchedStat;
use ioduel_sys::task_clock::TaskClock;
use ioduel_tls::Connector;
use rustix::event::PollFlags;
use rustix::thread::{CpuSet, sched_setaffinity, set_current_timer_slack};
use rustix::time::{ClockId, clock_gettime};
use socket2::Socket;

use super::client::{Account, Client};
use super::dial::{self, Dialer};
use super::engine::{self, Clock, IoEngine};
use super::progress::ReplyReporter;
use super::schedule::Share;
use super::script::Script;
use super::{Engine, MILLISECOND, Nanos, SECOND, Spec, Totals, Turn, nanos};
use crate::early_end::EarlyEnd;

/// How long before a request is due the thread starts to spin. A sleeping core wakes tens of
/// microseconds late.
const SPIN: Nanos = 2 * MILLISECOND;
/// How long to go on spinning for replies. Waking a sleeping generator costs the server an
/// interrupt between cores, and leaves it without requests meanwhile.
const LINGER: Nanos = 200_000;
/// The most that one pass of the loop adds to the spinning time. That is wall-clock time, and a
/// longer pass was pre-empted.
const MAX_SPIN_PASS: Nanos = 10_000;
/// The time that a pass of the loop may take for itself, and again for each request and reply in
/// it. Anything more counts as a stall.
const PASS_ALLOWANCE: Nanos = 20_000;
/// Bounds the work off the clock around a turn, which a flooding server could prolong.
const MAX_SETTLE: Nanos = 20 * MILLISECOND;

/// One thread of the generator: its client, its engine, and the time that it has spent.
pub struct LoadThread {
    pub spec: Arc<Spec>,
    pub client: Client,
    pub wire: Box<dyn IoEngine>,
    pub dialer: Dialer,
    pub connector: Option<Arc<Connector>>,
    pub clock: Clock,
    /// Idle sockets never enter the engine, so they cost it nothing.
    pub unconnected: Vec<Socket>,
    pub idle: Vec<Socket>,
    pub slow: Vec<Socket>,
    pub share: Share,
    script: Arc<Script>,
    task_clock: Option<TaskClock>,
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
        let count =
            (share.of(spec.connections as u64) + share.of(spec.subscribers as u64)) as usize;
        let wire = engine::start(engine, count, Dialer::new(&spec), script.clone(), clock)
            .with_context(|| format!("the {engine} engine is unavailable"))?;
        let mut dialer = Dialer::new(&spec);
        let idle = (0..share.of(spec.idle as u64)).map(|_| dialer.socket());
        Ok(LoadThread {
            unconnected: idle
                .collect::<io::Result<_>>()
                .context("cannot make the idle sockets")?,
            idle: Vec::new(),
            client: Client::new(spec.clone(), script.clone(), connector.clone(), share),
            slow: Vec::new(),
            share,
            script,
            connector,
            spec,
            wire,
            dialer,
            clock,
            task_clock: TaskClock::open(0),
        })
    }

    /// Runs a turn that starts no earlier than `start`, after `measured` time in others.
    pub fn turn(
        &mut self,
        turn: &Turn,
        start: Nanos,
        measured: Nanos,
        early_end: EarlyEnd,
    ) -> io::Result<Totals> {
        let account = |unscored| Account {
            tally: turn.tally,
            unscored,
        };
        self.client.count_in(account(turn.unscored), turn.mix);
        let totals = self.run(turn, start, measured, early_end);
        self.client.count_in(account(false), turn.mix);
        totals
    }

    fn run(
        &mut self,
        turn: &Turn,
        start: Nanos,
        measured: Nanos,
        mut early_end: EarlyEnd,
    ) -> io::Result<Totals> {
        self.settle()?;
        let queued_before = run_queue_time();
        let (cpu_before, mut stalled, mut spun) = (self.cpu_time(), 0, 0);
        let mut now = self.clock.now();
        let mut last_work = now;
        self.client.begin(turn, start.max(now), measured);
        if let Some(enough) = turn.enough {
            early_end.allow_from(start.max(now) + nanos(enough));
        }
        let mut reporter = ReplyReporter::default();
        let totals = loop {
            reporter.update(
                &self.script.live_replies,
                self.client.replies_in_turn(),
                now,
            );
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
                stalled += now.saturating_sub(expected);
            }
            if worked || started > 0 {
                last_work = now;
            } else if wake <= before {
                spun += (now - before).min(MAX_SPIN_PASS);
            }
        };
        if self.spec.subscribers > 0 {
            self.await_events()?;
        }
        let cpu = self.cpu_time() - cpu_before;
        let seconds = |time: Nanos| time as f64 / SECOND as f64;
        let tally = &mut self.client.recorder.tally;
        tally.cpu_seconds += seconds(cpu);
        tally.spin_seconds += seconds(spun.min(cpu));
        tally.stalled_seconds += seconds(stalled);
        if let Some((after, before)) = run_queue_time().zip(queued_before) {
            *tally.run_queue_seconds.get_or_insert(0.0) += seconds(after.saturating_sub(before));
        }
        self.settle()?;
        let delivery_errors = self.client.take_delivery_errors();
        Ok(Totals {
            stalled_seconds: seconds(stalled),
            delivery_errors,
            ..totals
        })
    }

    /// Goes on reading until every thread has ended its turn and the subscribers have had all that
    /// was published, or for the timeout.
    fn await_events(&mut self) -> io::Result<()> {
        let publishers = &self.script.publishing.publishers;
        publishers.fetch_sub(1, Ordering::AcqRel);
        let (mut deadline, timeout) = (None, nanos(self.spec.timeout));
        loop {
            if publishers.load(Ordering::Acquire) == 0 {
                let now = self.clock.now();
                if !self.client.awaits_events() || now >= *deadline.get_or_insert(now + timeout) {
                    self.client.count_lost_events(now);
                    return Ok(());
                }
            }
            self.wire.poll(
                &mut self.client,
                if self.spec.spin { 0 } else { MILLISECOND },
            )?;
        }
    }

    pub fn take(&mut self, tally: usize) -> Tally {
        let mut tally = self.client.take(tally);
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
    pub fn settle(&mut self) -> io::Result<()> {
        let deadline = self.clock.now() + MAX_SETTLE;
        while self.wire.poll(&mut self.client, 0)? && self.clock.now() < deadline {}
        Ok(())
    }
}

/// How long this thread has waited for a CPU so far. Not every kernel says.
fn run_queue_time() -> Option<Nanos> {
    Some(SchedStat::read("/proc/thread-self")?.waiting_nanos)
}
