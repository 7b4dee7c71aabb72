//! What a session keeps while its handler waits, and how it gets that handler's jobs done.

use std::mem;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use futures_channel::oneshot::Sender;
use ioduel_common::CallError;
use ioduel_common::protocol::{Job, Protocol, Services};

use crate::hub::Hub;
use crate::lock;
use crate::upstream::{self, Call, Link, Pool};
use crate::wake::{Bell, Ear};

/// Longer sleeps are cut to this, which an `Instant` can hold.
const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);

pub(crate) struct Waiter {
    pub ear: Ear,
    waker: Waker,
    jobs: Arc<Jobs>,
    is_started: bool,
    /// The end of the shortest sleep.
    alarm: Option<Instant>,
    /// The alarm that a hand-written loop was last told of.
    announced: Option<Instant>,
}

struct Jobs {
    hub: &'static Hub,
    bell: Arc<Bell>,
    kept: Mutex<Kept>,
}

/// The jobs that the session's own loop has a part in.
#[derive(Default)]
struct Kept {
    sleeps: Vec<(Instant, Sender<()>)>,
    /// On a blocking model, which must know whether a call is the only one before it starts it.
    unstarted_calls: Vec<(&'static Pool, Call)>,
    /// Another thread may have something for the handler at any time.
    has_delegated: bool,
}

impl Services for Jobs {
    fn start(&self, job: Job<'_>) {
        match job {
            Job::Call(name, mut exchange) => {
                let Some(pool) = self.hub.pool(name) else {
                    return exchange.fail(CallError::NoSuchUpstream(name.to_owned()));
                };
                let call = Call::new(exchange, self.hub.server.upstreams.timeout_millis);
                if !self.hub.blocks {
                    return Link::submit(self.hub, pool, call);
                }
                lock(&self.kept).unstarted_calls.push((pool, call));
            }
            Job::Sleep(duration, sender) => {
                let end = Instant::now() + duration.min(YEAR);
                lock(&self.kept).sleeps.push((end, sender));
            }
            Job::Blocking(work) => {
                lock(&self.kept).has_delegated = true;
                return blocking::unblock(work).detach();
            }
        }
        // The job may come from a thread of the handler's own, unseen by the session.
        self.bell.ring();
    }
}

impl Waiter {
    pub fn new(hub: &'static Hub) -> Self {
        let ear = Ear::new(hub.door);
        Self {
            waker: ear.waker(),
            jobs: Arc::new(Jobs {
                hub,
                bell: Arc::clone(ear.bell()),
                kept: Mutex::default(),
            }),
            ear,
            is_started: false,
            alarm: None,
            announced: None,
        }
    }

    /// Runs the handler, if anything has happened since it last ran.
    pub fn poll(&mut self, protocol: &mut Protocol) -> Poll<()> {
        if self.alarm.is_some_and(|alarm| alarm <= Instant::now()) {
            self.end_sleeps();
        }
        if mem::replace(&mut self.is_started, true) && !self.ear.heard() {
            return Poll::Pending;
        }
        let context = &mut Context::from_waker(&self.waker);
        let poll = protocol.poll_handler(|| self.jobs.clone(), context);
        if poll.is_pending() {
            self.set_alarm();
        }
        poll
    }

    /// When the handler must be polled again, even if the ear does not ring.
    pub fn alarm(&self) -> Option<Instant> {
        self.alarm
    }

    /// Has a hand-written loop woken as `key`. Returns the alarm, unless it has done so before.
    pub fn listen_as_key(&mut self, key: usize) -> Option<Instant> {
        self.ear.listen_as_key(key);
        let earlier = mem::replace(&mut self.announced, self.alarm);
        self.alarm.filter(|_| earlier != self.alarm)
    }

    /// A blocking model's wait.
    pub fn block(&self) {
        let mut kept = lock(&self.jobs.kept);
        let calls = mem::take(&mut kept.unstarted_calls);
        let is_alone = calls.len() == 1 && kept.sleeps.is_empty() && !kept.has_delegated;
        kept.has_delegated |= !is_alone && !calls.is_empty();
        drop(kept);
        for (pool, call) in calls {
            match is_alone {
                true => upstream::blocking::call_here(pool, call),
                false => upstream::blocking::call_elsewhere(pool, call),
            }
        }
        self.ear.park(self.alarm);
    }

    fn set_alarm(&mut self) {
        let sleeps = &mut lock(&self.jobs.kept).sleeps;
        sleeps.retain(|(_, sender)| !sender.is_canceled());
        self.alarm = sleeps.iter().map(|sleep| sleep.0).min();
    }

    fn end_sleeps(&mut self) {
        let (mut kept, now) = (lock(&self.jobs.kept), Instant::now());
        for (_, sender) in kept.sleeps.extract_if(.., |sleep| sleep.0 <= now) {
            let _ = sender.send(());
        }
        drop(kept);
        self.set_alarm();
    }
}
