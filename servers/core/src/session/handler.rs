//! Runs a handler that waits, and gets the jobs done that it asks of its `Io`.

use std::mem;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use futures_channel::oneshot::Sender;
use ioduel_common::protocol::{Job, Protocol, ServerEvent, Services, no_events};
use ioduel_common::{CallError, Failure};

use crate::context::WorkerContext;
use crate::departure::{Admission, Departure};
use crate::model_info::Ability;
use crate::op::{BackgroundTask, Done, Op};
use crate::upstream::{self, Call};
use crate::wake::Waiter;
use crate::{blocks, lock, log};

/// Longer sleeps are cut to this, which an `Instant` can hold.
const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
/// A handler that keeps waking itself is polled this often before other tasks get a turn.
const POLLS_PER_TURN: usize = 16;

/// A session's means of polling its handler. The handler's sleeps share the session's one timer.
pub(super) struct HandlerRunner {
    jobs: Arc<Jobs>,
    /// The handler has not been woken since it last returned `Pending`.
    pub is_asleep: bool,
    /// When the handler is dropped, if its client has left and it has given nothing by then.
    give_up_at: Option<Instant>,
    /// When the session's timer will fire, if it is running.
    timer: Option<Instant>,
}

/// What the session does next about its handler.
pub(super) enum HandlerStep {
    /// The handler has given its response, or the next piece of its stream.
    Ready,
    /// Execute the operation, and poll again.
    Execute(Op),
    Wait,
    /// The client has left, and the handler has run out of time.
    GiveUp,
}

/// The [`Services`] behind a handler's `Io`, which any thread may use.
struct Jobs {
    context: &'static WorkerContext,
    session: Waker,
    /// The sleeps on the session's timer. It is `None` once the session has let go of the handler,
    /// after which each sleep of an `Io` that was kept is a task of its own.
    sleeps: Mutex<Option<Vec<Sleep>>>,
    has_used_thread_pool: AtomicBool,
    /// Whether a job of this request has had to queue, so that it matters at once if the client leaves.
    has_queued: AtomicBool,
    departure: Departure,
}

/// One call of `Io::sleep`.
struct Sleep {
    end: Instant,
    sleeper: Sender<()>,
}

impl HandlerRunner {
    pub fn new(context: &'static WorkerContext, session: &Waiter) -> Box<Self> {
        Box::new(Self {
            jobs: Arc::new(Jobs {
                context,
                session: session.waker(),
                sleeps: Mutex::new(Some(Vec::new())),
                has_used_thread_pool: AtomicBool::new(false),
                has_queued: AtomicBool::new(false),
                departure: Departure::default(),
            }),
            is_asleep: false,
            give_up_at: None,
            timer: None,
        })
    }

    /// Runs the handler, if it has been woken. If the client has left, `patience` is how long the
    /// handler may still take.
    pub fn poll(
        &mut self,
        protocol: &mut Protocol,
        session: &Waiter,
        patience: Option<Duration>,
    ) -> HandlerStep {
        let is_news = patience.is_some() != self.give_up_at.is_some();
        if self.is_asleep && !is_news {
            return HandlerStep::Wait;
        }
        if patience.is_some()
            && self.jobs.departure.note()
            && let Some(blocks) = self
                .jobs
                .context
                .blocks
                .as_ref()
                .filter(|_| self.has_queued())
        {
            blocks.drop_abandoned();
        }
        let context = &mut Context::from_waker(&self.jobs.session);
        for _ in 0..POLLS_PER_TURN {
            if let Poll::Ready(()) = protocol.poll_handler(|| self.jobs.clone(), context) {
                (self.is_asleep, self.give_up_at) = (false, None);
                return HandlerStep::Ready;
            } else if !session.take() {
                self.is_asleep = true;
                return self.set_timer(patience);
            }
        }
        self.is_asleep = false;
        HandlerStep::Execute(Op::Yield)
    }

    /// Keeps the session's timer on the earliest time at which something is due.
    fn set_timer(&mut self, patience: Option<Duration>) -> HandlerStep {
        if let Some(patience) = patience {
            let now = Instant::now();
            if *self.give_up_at.get_or_insert(now + patience.min(YEAR)) <= now {
                return HandlerStep::GiveUp;
            }
        }
        let mut sleeps = lock(&self.jobs.sleeps);
        let sleeps = sleeps.get_or_insert_default();
        sleeps.retain(|sleep| !sleep.sleeper.is_canceled());
        let due = sleeps
            .iter()
            .map(|sleep| sleep.end)
            .chain(self.give_up_at)
            .min();
        match due {
            _ if mem::replace(&mut self.timer, due) == due => HandlerStep::Wait,
            Some(due) => HandlerStep::Execute(sleep_until(due)),
            None => HandlerStep::Execute(Op::CancelSleep),
        }
    }

    /// The operation that stops the session's timer, if that is running, once the handler is ready.
    pub fn stop_timer(&mut self) -> Option<Op> {
        self.timer.take().map(|_| Op::CancelSleep)
    }

    pub fn timer_fired(&mut self) {
        (self.timer, self.is_asleep) = (None, false);
        let now = Instant::now();
        let mut sleeps = lock(&self.jobs.sleeps);
        let ended = sleeps
            .get_or_insert_default()
            .extract_if(.., |sleep| sleep.end <= now)
            .collect::<Vec<_>>();
        drop(sleeps);
        ended
            .into_iter()
            .for_each(|sleep| _ = sleep.sleeper.send(()));
    }

    pub fn has_used_thread_pool(&self) -> bool {
        self.jobs.has_used_thread_pool.load(Relaxed)
    }

    pub fn has_queued(&self) -> bool {
        self.jobs.has_queued.load(Relaxed)
    }

    /// Makes it ready for the connection's next request, unless the handler has kept its `Io`.
    pub fn recycle(mut self: Box<Self>) -> Option<Box<Self>> {
        let jobs = Arc::get_mut(&mut self.jobs)?;
        *jobs.has_used_thread_pool.get_mut() = false;
        *jobs.has_queued.get_mut() = false;
        Some(self)
    }
}

impl Drop for HandlerRunner {
    fn drop(&mut self) {
        let sleeps = lock(&self.jobs.sleeps).take().unwrap_or_default();
        let awaited = sleeps
            .into_iter()
            .filter(|sleep| !sleep.sleeper.is_canceled());
        awaited.for_each(|sleep| SleepTask::spawn(self.jobs.context, sleep));
    }
}

impl Jobs {
    fn note(&self, admission: Admission) {
        if admission == Admission::Queued {
            self.has_queued.store(true, Relaxed);
        }
    }
}

impl Services for Jobs {
    fn start(&self, job: Job<'_>) {
        let (context, server) = (self.context, self.context.server);
        match job {
            Job::Call(_, mut exchange) if !server.can(Ability::Calls) => {
                exchange.fail(CallError::Unavailable);
            }
            Job::Call(name, mut exchange) => match context.pool(name) {
                Some(pool) => {
                    let call = Call::new(exchange, server.upstreams.timeout_millis);
                    self.note(upstream::submit(pool, call, &self.departure));
                }
                None => exchange.fail(CallError::NoSuchUpstream(name.to_owned())),
            },
            Job::Append(record) => match &context.log {
                Some(log) => log.append(record),
                None if server.can(Ability::Log) => {
                    let failure = Failure::new(404, "there is no log; give --log-dir DIR");
                    let _ = record.outcome.send(Err(failure));
                }
                None => _ = record.outcome.send(Err(log::no_log())),
            },
            Job::Read(request) => match &context.blocks {
                Some(blocks) => self.note(blocks.start(request, &self.departure)),
                None => {
                    _ = request
                        .outcome
                        .send(Err(blocks::no_data(server.can(Ability::Blocks))))
                }
            },
            Job::Sleep(duration, sleeper) => {
                let end = Instant::now() + duration.min(YEAR);
                let mut sleeps = lock(&self.sleeps);
                let Some(on_session_timer) = &mut *sleeps else {
                    drop(sleeps);
                    return SleepTask::spawn(context, Sleep { end, sleeper });
                };
                on_session_timer.push(Sleep { end, sleeper });
                drop(sleeps);
                // The sleep may come from a thread of the handler's own, unseen by the session.
                self.session.wake_by_ref();
            }
            Job::Blocking(work) => {
                self.has_used_thread_pool.store(true, Relaxed);
                blocking::unblock(work).detach();
            }
        }
    }

    fn check_events(&self) -> Result<(), Failure> {
        (self.context.server.has_events().then_some(())).ok_or_else(no_events)
    }

    fn publish(&self, event: ServerEvent) {
        self.context
            .server
            .broker
            .publish(&event, self.context.feed);
    }
}

/// A sleep that has outlived its request, because the handler kept its `Io`.
struct SleepTask {
    /// The sleep; `None` once it has ended.
    sleep: Option<Sleep>,
    waiter: Waiter,
    is_timer_running: bool,
}

impl SleepTask {
    fn spawn(context: &'static WorkerContext, sleep: Sleep) {
        context.scheduler.spawn(Self {
            sleep: Some(sleep),
            waiter: context.scheduler.waiter(),
            is_timer_running: false,
        });
    }
}

impl BackgroundTask for SleepTask {
    fn poll_op(&mut self, waker: &Waker) -> Option<Op> {
        self.waiter.poll(waker);
        let on_give_up = self.waiter.waker();
        let context = &mut Context::from_waker(&on_give_up);
        self.sleep
            .take_if(|sleep| sleep.sleeper.poll_canceled(context).is_ready());
        match &self.sleep {
            None => Some(Op::Close),
            Some(_) if mem::replace(&mut self.is_timer_running, true) => None,
            Some(sleep) => Some(sleep_until(sleep.end)),
        }
    }

    fn complete(&mut self, _: Done<'_>) {
        let _ = self.sleep.take().map(|sleep| sleep.sleeper.send(()));
    }
}

fn sleep_until(end: Instant) -> Op {
    Op::Sleep(end.saturating_duration_since(Instant::now()))
}
