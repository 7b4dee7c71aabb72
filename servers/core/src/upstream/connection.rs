//! One pooled connection to an upstream, as a task.

use std::task::Waker;
use std::time::Duration;
use std::{io, mem};

use ioduel_common::protocol::Progress;

use super::call::Call;
use super::pool::Pool;
use crate::buffers::{self, ReadSize, SendBuffer};
use crate::deadline::{Deadline, Expiry};
use crate::departure::{Admission, Departure};
use crate::op::{BackgroundTask, Done, Expecting, Op};

/// How often the first connection that waits for `--reply-memory` asks again. It has to ask, since
/// the memory may be freed by another process, which cannot wake it.
const MEMORY_RETRY: Duration = Duration::from_millis(2);

/// Gets `call` made: on an idle connection, on a new one, or on the next that is free.
pub(crate) fn submit(pool: &'static Pool, call: Call, client: &Departure) -> Admission {
    pool.offer(call, client).unwrap_or_else(|call| {
        Connection::open(pool, call);
        Admission::Started
    })
}

/// Connects, and then carries one call after another until either side closes.
struct Connection {
    pool: &'static Pool,
    key: usize,
    /// Expires with the current call.
    deadline: Deadline,
    /// Notifies this task. A call wakes it when its handler gives up.
    on_give_up: Waker,
    phase: Phase,
    /// The current call. There is one from [`Phase::Unconnected`] to [`Phase::Answered`].
    call: Option<Call>,
    /// The index of the address that is being tried, and how many others are left to try.
    address: usize,
    addresses_left: usize,
    /// The first error in connecting or sending. An upstream may reply and close before it has read
    /// the request, so reading goes on after a failed send.
    error: Option<io::Error>,
    /// Whether the connection has carried a call before.
    is_reused: bool,
    unsent: Option<SendBuffer>,
    send_in_flight: bool,
    receive_in_flight: bool,
    waits_for_memory: bool,
    is_timer_running: bool,
    reads: ReadSize,
}

/// Where a pooled connection is in its life, from connecting through each call to closing.
#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Unconnected,
    Connecting,
    /// It has a call, and has sent none of the request.
    Assigned,
    Calling,
    /// The reply is whole, and the last send has yet to say whether the request was.
    Answered,
    Idle,
    Closing,
}

impl BackgroundTask for Connection {
    fn poll_op(&mut self, waker: &Waker) -> Option<Op> {
        if self.deadline.waiter.poll(waker) {
            match self.phase {
                Phase::Idle => self.assign(self.pool.take_handed(self.key)),
                Phase::Assigned => {}
                _ => self.close_if_call_is_over(),
            }
        }
        if self.phase == Phase::Unconnected {
            self.close_if_call_is_over();
        }
        while self.phase == Phase::Assigned {
            self.start_call();
        }
        match self.phase {
            Phase::Unconnected => {
                self.phase = Phase::Connecting;
                Some(Op::Connect(&self.pool.upstream.addresses[self.address]))
            }
            Phase::Connecting => None,
            Phase::Closing => Some(Op::Close),
            _ if let Some(request) = self.unsent.take() => {
                self.send_in_flight = true;
                Some(Op::Send(request))
            }
            _ if self.receive_in_flight => None,
            _ => self.receive(),
        }
    }

    fn complete(&mut self, done: Done<'_>) {
        match done {
            _ if self.phase == Phase::Closing => {}
            Done::Connected(Ok(())) => (self.phase, self.error) = (Phase::Assigned, None),
            Done::Connected(Err(error)) => self.failed_to_connect(error),
            Done::Received(Ok([])) => self.disconnected(Ok(())),
            Done::Received(Ok(bytes)) => self.received(bytes),
            Done::Received(Err(error)) => self.disconnected(Err(error)),
            Done::Sent(request, count) => self.sent(request, count),
            Done::Slept => self.is_timer_running = false,
            _ => unreachable!("it asks for no such operation"),
        }
    }

    fn expecting(&self) -> Expecting {
        match self.phase {
            Phase::Calling => Expecting::MoreInput,
            _ => Expecting::Nothing,
        }
    }

    fn is_backlogged(&self) -> bool {
        self.waits_for_memory
    }

    fn only_receives_after_send(&self) -> bool {
        self.phase == Phase::Calling
    }

    fn deadline(&self) -> Option<&Deadline> {
        Some(&self.deadline)
    }
}

impl Connection {
    fn open(pool: &'static Pool, call: Call) {
        let deadline = pool.scheduler.deadline();
        deadline.set(Expiry::at(call.deadline_millis, false));
        pool.scheduler.spawn(Self {
            pool,
            key: pool.add(deadline.waiter.notifier().clone()),
            on_give_up: deadline.waiter.waker(),
            deadline,
            phase: Phase::Unconnected,
            call: Some(call),
            address: pool.first_address(),
            addresses_left: pool.upstream.addresses.len() - 1,
            error: None,
            is_reused: false,
            unsent: None,
            send_in_flight: false,
            receive_in_flight: false,
            waits_for_memory: false,
            is_timer_running: false,
            reads: ReadSize::default(),
        });
    }

    fn failed_to_connect(&mut self, error: io::Error) {
        self.pool.counters.note_shortage(&error);
        (self.phase, self.address) = (Phase::Unconnected, self.pool.skip_address(self.address));
        match self.addresses_left.checked_sub(1) {
            Some(left) => {
                (self.addresses_left, self.error) = (left, self.error.take().or(Some(error)))
            }
            None => self.disconnected(Err(error)),
        }
    }

    /// Takes on the next call, or becomes idle.
    fn assign(&mut self, call: Option<Call>) {
        let (phase, expiry) = match &call {
            Some(call) => (Phase::Assigned, Expiry::at(call.deadline_millis, false)),
            None => (Phase::Idle, Expiry::NEVER),
        };
        self.deadline.set(expiry);
        (self.phase, self.call) = (phase, call);
    }

    fn start_call(&mut self) {
        let call = self.call.as_mut().expect("a call is assigned");
        if call.is_over(&self.on_give_up) {
            return self.release();
        }
        let mut request = buffers::take();
        (call.exchange).put_request(&self.pool.upstream.authority, &mut request);
        (self.unsent, self.phase) = (Some(request), Phase::Calling);
    }

    /// Asks for the next read, unless the reply has to wait for memory. It then stays in the socket.
    fn receive(&mut self) -> Option<Op> {
        let (pool, key) = (self.pool, self.key);
        let budget = || (pool.is_next_for_memory(key)).then_some(&pool.counters.reply_memory);
        let call = self.call.as_mut().filter(|_| self.phase == Phase::Calling);
        if call.is_none_or(|call| call.exchange.reserve(budget)) {
            self.stop_waiting_for_memory();
            self.receive_in_flight = true;
            let most = self.reads.most();
            return Some(Op::Receive { most });
        }
        if !mem::replace(&mut self.waits_for_memory, true) {
            pool.wait_for_memory(key);
        }
        let starts_timer = !self.is_timer_running && pool.is_next_for_memory(key);
        self.is_timer_running |= starts_timer;
        starts_timer.then_some(Op::Sleep(MEMORY_RETRY))
    }

    fn stop_waiting_for_memory(&mut self) {
        if mem::take(&mut self.waits_for_memory) {
            self.pool.stop_waiting_for_memory(self.key);
        }
    }

    fn received(&mut self, bytes: &[u8]) {
        self.receive_in_flight = false;
        self.reads.note(bytes.len());
        let Some(call) = self.call.as_mut().filter(|_| self.phase == Phase::Calling) else {
            // No request has asked for these bytes, so the next reply could be anyone's.
            return self.disconnected(Ok(()));
        };
        match call.exchange.receive(bytes) {
            Progress::Unfinished => {}
            Progress::Reusable if self.send_in_flight => self.phase = Phase::Answered,
            Progress::Reusable if self.unsent.is_none() && self.error.is_none() => self.release(),
            Progress::Reusable | Progress::MustClose => self.close(None),
        }
    }

    fn sent(&mut self, mut request: SendBuffer, count: io::Result<usize>) {
        self.send_in_flight = false;
        match count {
            Ok(count) => request.advance(count),
            Err(error) => self.error = Some(error),
        }
        match self.phase {
            Phase::Answered if request.is_empty() && self.error.is_none() => self.release(),
            Phase::Answered => self.close(None),
            _ if !request.is_empty() && self.error.is_none() => {
                self.unsent = Some(request);
                return;
            }
            _ => {}
        }
        buffers::give_back(request);
    }

    /// The connection has ended, in order or in an error.
    fn disconnected(&mut self, end: io::Result<()>) {
        let end = self.error.take().map_or(end, Err);
        let unmade = self.call.take().and_then(|call| match self.phase {
            Phase::Assigned if self.is_reused => Some(call),
            Phase::Answered => None,
            _ => call.lose_connection(end, self.is_reused),
        });
        self.close(unmade);
    }

    fn close_if_call_is_over(&mut self) {
        if (self.call.as_mut()).is_some_and(|call| call.is_over(&self.on_give_up)) {
            if self.phase == Phase::Connecting {
                self.pool.skip_address(self.address);
            }
            self.close(None);
        }
    }

    /// The call is over, and the connection can carry another.
    fn release(&mut self) {
        self.stop_waiting_for_memory();
        self.is_reused = true;
        self.assign(self.pool.release(self.key));
    }

    /// Leaves the pool. A call that is still `unmade` gets a new connection.
    fn close(&mut self, unmade: Option<Call>) {
        self.stop_waiting_for_memory();
        (self.phase, self.call, self.unsent) = (Phase::Closing, None, None);
        if let Some(call) = self.pool.remove(self.key, unmade) {
            Self::open(self.pool, call);
        }
    }
}
