//! The fake loop, with its network and its disk. It polls a task only when that has been woken or an
//! operation of its own has completed, so a lost wake-up leaves a test's requests unanswered.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Wake;
use std::time::Duration;

use fastrand::Rng;

use crate::buffers::LARGE_READ;
use crate::context::WorkerContext;
use crate::files::FileBuffer;
use crate::log::LogFile;
use crate::op::{Done, HeldFile, Op};
use crate::server::Server;
use crate::session::Session;
use crate::task::Task;

/// A timer for longer than this never fires.
const LONGEST_TIMER: Duration = Duration::from_secs(5);

pub struct Driver {
    pub context: &'static WorkerContext,
    pub tasks: Vec<FakeTask>,
    /// Without it, each operation completes whole and in turn, and no bytes come unasked.
    pub disorder: Option<Rng>,
    /// Under disorder, one in this many operations of a background task fails.
    pub failure_odds: Option<u32>,
    /// The upstream's reply to a request for a path.
    pub upstream: fn(&str) -> Vec<u8>,
    /// What file reads give from this offset on.
    pub broken_file: Option<(u64, Result<(), ErrorKind>)>,
    /// The log as the kernel holds it, and as the last sync has saved it.
    pub cached: Vec<u8>,
    pub saved: Vec<u8>,
    pub has_write_failed: bool,
    pub is_disk_stalled: bool,
}

/// A task, what it has in flight, and the peer at the other end of its socket.
#[derive(Default)]
pub struct FakeTask {
    /// It is `None` once it has closed.
    task: Option<Task>,
    is_woken: Arc<Flag>,
    /// It has said that it only receives after its last send, and nothing else has happened since.
    only_receives: bool,
    pub receive: Option<usize>,
    pub other: Option<Op>,
    pub timer: Option<Duration>,
    pub file: Option<HeldFile>,
    pub is_shut_down: bool,
    /// What the peer has yet to send, and whether it hangs up after that.
    pub input: VecDeque<u8>,
    pub hangs_up: bool,
    pub has_hung_up: bool,
    /// The peer neither accepts nor reads.
    pub is_stalled: bool,
    /// What the peer has read.
    pub wire: Vec<u8>,
}

#[derive(Default)]
struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

impl FakeTask {
    pub fn is_closed(&self) -> bool {
        self.task.is_none()
    }

    /// What the peer has read, less the dates and the line ends of heads.
    pub fn replies(&self) -> String {
        let lines = str::from_utf8(&self.wire).unwrap().split("\r\n");
        lines.filter(|line| !line.starts_with("Date: ")).collect()
    }

    pub fn complete(&mut self, done: Done<'_>) {
        self.task.as_mut().unwrap().complete(done);
        self.is_woken.0.store(true, Relaxed);
    }

    /// Starts all that the task asks for, and holds it to the rules of `op`.
    fn poll(&mut self) {
        let waker = Arc::clone(&self.is_woken).into();
        while let Some(op) = self.task.as_mut().and_then(|task| task.poll_op(&waker)) {
            assert!(!self.only_receives || matches!(op, Op::Receive { .. }));
            match op {
                Op::Receive { most } => assert!(self.receive.replace(most).is_none()),
                Op::HoldFile(file) => self.file = file,
                Op::Sleep(duration) => self.timer = Some(duration),
                Op::CancelSleep => self.timer = None,
                Op::Yield => return waker.wake(),
                Op::Close => {
                    let in_flight = self.other.take();
                    assert!(!matches!(
                        in_flight,
                        Some(Op::ReadAt { .. } | Op::WriteAt(_) | Op::Shutdown)
                    ));
                    (self.task, self.receive, self.timer) = (None, None, None);
                }
                op => assert!(self.other.replace(op).is_none()),
            }
        }
        self.only_receives = false;
    }
}

impl Driver {
    pub fn new(server: &'static Server, seed: Option<u64>) -> Self {
        let log = LogFile {
            name: "log".to_owned(),
            path: "/dev/null".into(),
            file: File::open("/dev/null").unwrap(),
        };
        server.counters.log_room.store(u64::MAX, Relaxed);
        Self {
            context: WorkerContext::new(server, 0, Some(log)),
            tasks: Vec::new(),
            disorder: seed.map(Rng::with_seed),
            failure_odds: None,
            upstream: |_| Vec::new(),
            broken_file: None,
            cached: Vec::new(),
            saved: Vec::new(),
            has_write_failed: false,
            is_disk_stalled: false,
        }
    }

    /// Adds a client that sends `input`, and returns its index among the tasks.
    pub fn connect(&mut self, input: &[u8]) -> usize {
        self.add(Task::Client(Session::new(self.context)), input)
    }

    fn add(&mut self, task: Task, input: &[u8]) -> usize {
        self.tasks.push(FakeTask {
            task: Some(task),
            is_woken: Arc::new(Flag(true.into())),
            input: input.to_vec().into(),
            ..FakeTask::default()
        });
        self.tasks.len() - 1
    }

    /// Goes on until nothing more can happen.
    pub fn run(&mut self) {
        self.run_until(|_| false);
    }

    pub fn run_until(&mut self, mut stop: impl FnMut(&Self) -> bool) {
        while !stop(self) && self.step() {}
    }

    /// Runs, and sweeps as real time passes, until `done` holds.
    pub fn sweep_until(&mut self, done: impl Fn(&Self) -> bool) {
        for _ in 0..4000 {
            self.run();
            if done(self) {
                return;
            }
            std::thread::sleep(Duration::from_millis(5));
            self.context.sweep();
        }
        panic!("it never happened");
    }

    /// Polls one task that is woken, or completes one operation. Returns `false` if it cannot.
    fn step(&mut self) -> bool {
        for task in self.context.scheduler.take_spawned() {
            self.add(Task::Background(task), b"");
        }
        type Move = fn(&mut Driver, usize);
        let mut moves: Vec<(usize, Move)> = Vec::new();
        for (key, fake) in self.tasks.iter().enumerate() {
            let Some(task) = &fake.task else { continue };
            let is_woken = fake.is_woken.0.load(Relaxed);
            let may_come_unasked = self.disorder.is_some() && !task.is_backlogged();
            let has_input = !fake.input.is_empty() || fake.hangs_up && !fake.has_hung_up;
            let is_stalled = fake.is_stalled || self.is_disk_stalled && fake.file.is_some();
            let possible: [(bool, Move); _] = [
                (is_woken, Self::poll),
                (
                    !is_woken && fake.other.is_some() && !is_stalled,
                    Self::complete_other,
                ),
                (
                    !is_woken && fake.timer.is_some_and(|timer| timer < LONGEST_TIMER),
                    Self::fire_timer,
                ),
                (
                    !is_woken && has_input && (fake.receive.is_some() || may_come_unasked),
                    Self::receive,
                ),
            ];
            moves.extend(
                possible
                    .into_iter()
                    .filter(|next| next.0)
                    .map(|next| (key, next.1)),
            );
        }
        let next = match &mut self.disorder {
            Some(rng) => rng.choice(moves),
            None => moves
                .into_iter()
                .min_by_key(|&(key, _)| self.tasks[key].timer.is_some()),
        };
        next.map(|(key, make_move)| make_move(self, key)).is_some()
    }

    fn poll(&mut self, key: usize) {
        self.tasks[key].is_woken.0.store(false, Relaxed);
        self.tasks[key].poll();
    }

    fn fire_timer(&mut self, key: usize) {
        self.tasks[key].timer = None;
        self.tasks[key].complete(Done::Slept);
    }

    fn receive(&mut self, key: usize) {
        let most = self.tasks[key].receive.take().unwrap_or(LARGE_READ);
        let count = self.transfer(key, most.min(self.tasks[key].input.len()));
        let fake = &mut self.tasks[key];
        match count {
            Ok(count) => {
                fake.has_hung_up = count == 0;
                let bytes = fake.input.make_contiguous()[..count].to_vec();
                fake.input.drain(..count);
                fake.complete(Done::Received(Ok(&bytes)));
            }
            Err(error) => fake.complete(Done::Received(Err(error))),
        }
    }

    fn complete_other(&mut self, key: usize) {
        match self.tasks[key].other.take().unwrap() {
            // Nothing listens on port 1.
            Op::Connect(address) if address.port() == 1 => {
                self.tasks[key].complete(Done::Connected(Err(ErrorKind::ConnectionRefused.into())));
            }
            Op::Connect(_) => {
                let result = self.transfer(key, 0).map(drop);
                self.tasks[key].complete(Done::Connected(result));
            }
            Op::Send(out) => {
                let [head, body] = out.slices();
                let count = self.transfer(key, head.len() + body.len());
                let fake = &mut self.tasks[key];
                assert!(!fake.is_shut_down && !out.is_empty());
                match count {
                    Ok(count) => {
                        fake.wire.extend(&head[..count.min(head.len())]);
                        fake.wire.extend(&body[..count.saturating_sub(head.len())]);
                    }
                    Err(_) => fake.hangs_up = true,
                }
                if matches!(fake.task, Some(Task::Background(_)))
                    && fake.wire.ends_with(b"\r\n\r\n")
                {
                    let request = String::from_utf8(std::mem::take(&mut fake.wire)).unwrap();
                    fake.input
                        .extend(&(self.upstream)(request.split(' ').nth(1).unwrap()));
                }
                let is_whole = matches!(count, Ok(count) if count == head.len() + body.len());
                let task = fake.task.as_ref().unwrap();
                let only_receives = is_whole && task.only_receives_after_send();
                fake.complete(Done::Sent(out, count));
                if only_receives {
                    fake.only_receives = true;
                    self.poll(key);
                }
            }
            Op::Shutdown => {
                self.tasks[key].is_shut_down = true;
                self.tasks[key].complete(Done::ShutDown(Ok(())));
            }
            Op::ReadAt { offset, length, .. } => {
                let length = self.transfer(key, length).unwrap();
                let fake = &mut self.tasks[key];
                let chunk = FileBuffer::new(length)
                    .read(fake.file.as_ref().unwrap(), offset)
                    .unwrap();
                fake.complete(Done::Read(match self.broken_file {
                    Some((from, outcome)) if offset >= from => {
                        outcome.map(|()| &[][..]).map_err(Into::into)
                    }
                    _ => Ok(&chunk),
                }));
            }
            Op::WriteAt(write) => {
                let (count, start) = (self.transfer(key, write.bytes.len()), write.offset as usize);
                self.has_write_failed |= count.is_err();
                if let Ok(count) = count {
                    self.cached.resize(self.cached.len().max(start + count), 0);
                    self.cached[start..][..count].copy_from_slice(&write.bytes[..count]);
                    if write.sync {
                        self.saved.clone_from(&self.cached);
                    }
                }
                self.tasks[key].complete(Done::Written(count));
            }
            _ => unreachable!("no test asks for that"),
        }
    }

    /// How much of `whole` an operation moves, or its failure.
    fn transfer(&mut self, key: usize, whole: usize) -> io::Result<usize> {
        let Some(rng) = &mut self.disorder else {
            return Ok(whole);
        };
        let is_background = matches!(self.tasks[key].task, Some(Task::Background(_)));
        if is_background && self.failure_odds.is_some_and(|odds| rng.u32(..odds) == 0) {
            return Err(ErrorKind::ConnectionReset.into());
        }
        let most = [3, 200, whole, whole][rng.usize(..4)].min(whole);
        Ok(rng.usize(whole.min(1)..=most))
    }
}
