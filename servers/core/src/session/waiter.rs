//! What a session keeps while its handler waits, and how it gets that handler's jobs done.

use std::cell::RefCell;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};
use std::{mem, ptr};

use futures_channel::oneshot::Sender;
use ioduel_common::protocol::{Job, Protocol, ServerEvent, Services, UNAVAILABLE, no_events};
use ioduel_common::{CallError, Failure};

use crate::hub::Hub;
use crate::lock;
use crate::log::{Commit, Log};
use crate::model::Ability;
use crate::upstream::{self, Call, Link, Pool};
use crate::wake::{Bell, Ear};

/// Longer sleeps are cut to this, which an `Instant` can hold.
const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);

const MOST_SPARE: usize = 1024;

thread_local! {
    /// Each is three allocations, which every request that waits would make again.
    #[expect(clippy::vec_box, reason = "a session takes it boxed")]
    static SPARE: RefCell<Vec<Box<Waiter>>> = const { RefCell::new(Vec::new()) };
}

pub(crate) struct Waiter {
    pub ear: Ear,
    waker: Waker,
    jobs: Arc<Jobs>,
    is_pending: bool,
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
    has_appended: bool,
    /// Another thread may have something for the handler at any time.
    has_delegated: bool,
}

impl Services for Jobs {
    fn start(&self, job: Job<'_>) {
        match job {
            Job::Call(_, mut exchange) if !self.hub.server.can(Ability::Calls) => {
                return exchange.fail(CallError::Unavailable);
            }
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
            Job::Append(record, durability, outcome) => {
                match self.log() {
                    Ok(log) => log.append(record, durability, outcome),
                    Err(failure) => drop(outcome.send(Err(failure))),
                }
                if !self.hub.blocks {
                    return;
                }
                lock(&self.kept).has_appended = true;
            }
            Job::Blocking(work) => {
                lock(&self.kept).has_delegated = true;
                return blocking::unblock(work).detach();
            }
        }
        // The job may come from a thread of the handler's own, unseen by the session.
        self.bell.ring();
    }

    fn check_events(&self) -> Result<(), Failure> {
        self.hub
            .server
            .has_events()
            .then_some(())
            .ok_or_else(no_events)
    }

    fn publish(&self, event: ServerEvent) {
        let _in_order = lock(&self.hub.server.publishing);
        self.hub
            .server
            .feeds
            .iter()
            .for_each(|feed| feed.publish(&event));
    }
}

impl Jobs {
    fn log(&self) -> Result<&'static Log, Failure> {
        self.hub
            .log
            .as_ref()
            .ok_or_else(|| match self.hub.server.can(Ability::Log) {
                true => Failure::new(404, "there is no log; give --log-dir DIR"),
                false => Failure::new(
                    501,
                    format_args!("{UNAVAILABLE}this model cannot write a log"),
                ),
            })
    }
}

/// A blocking model's commit. Whoever finds a lane free makes it, for all who wait. What has come
/// meanwhile goes to another thread, as this one has a reply to send.
fn commit_here(log: &'static Log) {
    if let Some(commit) = log.begin() {
        commit.block();
    }
    if let Some(next) = log.begin() {
        let rest = move || {
            [next]
                .into_iter()
                .chain(std::iter::from_fn(|| log.begin()))
                .for_each(Commit::block)
        };
        blocking::unblock(rest).detach();
    }
}

impl Waiter {
    pub fn new(hub: &'static Hub) -> Box<Self> {
        let is_ours = |spare: &mut Box<Self>| ptr::eq(spare.jobs.hub, hub);
        let spare = SPARE.with_borrow_mut(|spare| spare.pop().take_if(is_ours));
        spare.unwrap_or_else(|| Box::new(Self::fresh(hub)))
    }

    /// Keeps it for another request, unless the handler has kept its `Io`. A late ring is harmless.
    pub fn retire(mut self: Box<Self>) {
        let Some(jobs) = Arc::get_mut(&mut self.jobs) else {
            return;
        };
        jobs.kept = Mutex::default();
        (self.alarm, self.announced) = (None, None);
        self.ear.stop_listening();
        SPARE.with_borrow_mut(|spare| {
            if spare.len() < MOST_SPARE {
                spare.push(self);
            }
        });
    }

    fn fresh(hub: &'static Hub) -> Self {
        let ear = Ear::new(hub.door);
        Self {
            waker: ear.waker(),
            jobs: Arc::new(Jobs {
                hub,
                bell: Arc::clone(ear.bell()),
                kept: Mutex::default(),
            }),
            ear,
            is_pending: false,
            alarm: None,
            announced: None,
        }
    }

    /// Runs the handler, if anything has happened since it last ran.
    pub fn poll(&mut self, protocol: &mut Protocol) -> Poll<()> {
        if self.alarm.is_some_and(|alarm| alarm <= Instant::now()) {
            self.end_sleeps();
        }
        if !self.ear.heard() && self.is_pending {
            return Poll::Pending;
        }
        let context = &mut Context::from_waker(&self.waker);
        let poll = protocol.poll_handler(|| self.jobs.clone(), context);
        self.is_pending = poll.is_pending();
        if self.is_pending {
            self.set_alarm();
        }
        poll
    }

    /// When the handler must be polled again, even if the ear does not ring.
    pub fn alarm(&self) -> Option<Instant> {
        self.alarm
    }

    /// The alarm, unless this has returned it before.
    pub fn new_alarm(&mut self) -> Option<Instant> {
        let earlier = mem::replace(&mut self.announced, self.alarm);
        self.alarm.filter(|_| earlier != self.alarm)
    }

    /// Does the jobs that a blocking model does on the connection's own thread, or hands them on.
    pub fn work_here(&self) {
        let mut kept = lock(&self.jobs.kept);
        let calls = mem::take(&mut kept.unstarted_calls);
        let has_appended = mem::take(&mut kept.has_appended);
        let is_alone =
            calls.len() == 1 && !has_appended && kept.sleeps.is_empty() && !kept.has_delegated;
        kept.has_delegated |= !is_alone && !calls.is_empty();
        let log = self.jobs.hub.log.as_ref().filter(|_| has_appended);
        drop(kept);
        for (pool, call) in calls {
            match is_alone {
                true => upstream::blocking::call_here(pool, call),
                false => upstream::blocking::call_elsewhere(pool, call),
            }
        }
        log.into_iter().for_each(commit_here);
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
