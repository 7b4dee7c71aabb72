//! Serves a group of tasks in phases: all receive, then all run, then all send.
//!
//! A handler that runs between two system calls finds the caches and the branch predictor cold. A
//! ring runs a batch's handlers in a row by its nature, and this gives a readiness loop the same.

use std::ops::Range;

use rustix::io::Errno;

use super::Loop;
use super::connection::{Sends, Sent};
use super::poller::Poller;
use crate::buffers::LARGE_READ;
use crate::op::Done;
use crate::options::{Options, Phases};

/// The most tasks in a group. A larger group would hold its first reply longer.
const SIZE: usize = 16;

/// What one phase hands to the next.
pub(super) struct Group {
    /// The most tasks that are served together.
    pub size: usize,
    /// The bytes of the first phase, one read after another. A task whose read might not fit makes
    /// it in the second phase.
    input: Vec<u8>,
    /// For each task, the part of `input` that it has received, if any.
    received: Vec<Option<Result<Range<usize>, Errno>>>,
    /// Each task that has a send, with the outcome once it has one.
    sends: Vec<(usize, Option<Sent>)>,
}

impl Group {
    pub fn new(options: &Options) -> Self {
        Self {
            size: if options.is(Phases::On) { SIZE } else { 1 },
            input: vec![0; 2 * LARGE_READ],
            received: Vec::new(),
            sends: Vec::new(),
        }
    }

    /// Runs the tasks with these keys. A key may occur twice, and its task may end in any phase
    /// that runs it.
    #[inline(always)]
    pub fn run(&mut self, worker: &mut Loop<impl Poller>, keys: &[usize]) {
        let mut end = 0;
        for &key in keys {
            let (start, room) = (end, &mut self.input[end..]);
            let count = match worker.connections.get_mut(key) {
                Some(connection) => connection.receive_ahead(room),
                None => None,
            };
            end += count.and_then(Result::ok).unwrap_or(0);
            self.received
                .push(count.map(|count| count.map(|_| start..end)));
        }
        for (&key, received) in keys.iter().zip(self.received.drain(..)) {
            if let Some(range) = received {
                let bytes = range.map(|range| &self.input[range]).map_err(Into::into);
                worker.connections[key].task.complete(Done::Received(bytes));
            }
            if worker.run(key, Sends::Hold) {
                self.sends.push((key, None));
            }
        }
        for (key, sent) in &mut self.sends {
            if let Some(connection) = worker.connections.get_mut(*key) {
                *sent = connection.send_held();
            }
        }
        for (key, sent) in self.sends.drain(..) {
            if let Some((out, count)) = sent {
                worker.connections[key]
                    .task
                    .complete(Done::Sent(out, count));
            }
            worker.run(key, Sends::Execute);
        }
    }
}
