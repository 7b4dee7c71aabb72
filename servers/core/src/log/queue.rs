//! The records that wait for a writer, and the commits that writers make of them.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use ioduel_common::protocol::{Record, ServerEvent, UNAVAILABLE};
use ioduel_common::{Durability, Failure, Position};

use crate::counters::{Counters, Limit};
use crate::lock;
use crate::op::{FileWrite, is_unimplemented};
use crate::wake::Notifier;

/// A group takes no further record once it has this much.
const GROUP_BYTES: u64 = 1 << 20;

/// How commits are made. A commit is one write and its sync.
#[derive(Clone, Copy)]
pub(crate) struct CommitPolicy {
    /// One commit serves all the records that wait.
    pub is_grouped: bool,
    /// Commits block the worker, and do not use the model's own file I/O.
    pub is_inline: bool,
    /// How many commits may be in flight, if they are neither grouped nor inline.
    pub most_in_flight: usize,
}

/// Sends an event to every subscriber.
pub(super) type Publish = Box<dyn Fn(&ServerEvent) + Send + Sync>;

/// What a log's writers share.
pub(super) struct Queue {
    file_name: String,
    pub policy: CommitPolicy,
    counters: &'static Counters,
    publish: Publish,
    state: Mutex<State>,
}

/// The part of a log's queue that changes, under its lock.
#[derive(Default)]
struct State {
    waiting: VecDeque<Record>,
    /// The offset at which the next commit starts.
    end: u64,
    writers: usize,
    idle_writers: Vec<Arc<Notifier>>,
    /// Writers that have been woken or spawned for a waiting record, and have yet to take it.
    summoned_writers: usize,
    /// The commits that carry events, in the order of the log. Each is `None` until it has
    /// finished, and is answered only after those before it.
    with_events: VecDeque<Option<Commit>>,
    /// How many commits have left `with_events`.
    with_events_answered: usize,
    /// After a failed sync the kernel may have dropped pages and called them clean, so that the
    /// next would succeed. So the first failure is the answer to every later append.
    failure: Option<Failure>,
}

/// Records on their way to the file.
pub(super) struct Commit {
    /// What is still to be written.
    pub write: FileWrite,
    /// Each record, with its offset.
    records: Vec<(u64, Record)>,
    /// If it carries events, how many such commits came before it.
    event_order: Option<usize>,
}

impl Queue {
    /// An empty queue. The caller must spawn its first writer at once, which is already counted.
    pub fn new(
        file_name: String,
        policy: CommitPolicy,
        counters: &'static Counters,
        publish: Publish,
    ) -> Self {
        let state = Mutex::new(State {
            writers: 1,
            summoned_writers: 1,
            ..State::default()
        });
        Self {
            file_name,
            policy,
            counters,
            publish,
            state,
        }
    }

    /// Queues or refuses a record. If it needs a new writer, returns that writer's file from `open`.
    pub fn push(&self, record: Record, open: impl FnOnce() -> io::Result<File>) -> Option<File> {
        let take_room = |room: u64| room.checked_sub(record.bytes.len() as u64);
        let mut state = lock(&self.state);
        let refusal = state.failure.clone().or_else(|| {
            self.counters
                .log_room
                .try_update(Relaxed, Relaxed, take_room)
                .err()?;
            self.counters.reach(Limit::Log);
            Some(Failure::new(507, "the log has reached --log-limit"))
        });
        if let Some(refusal) = refusal {
            let _ = record.outcome.send(Err(refusal));
            return None;
        }
        state.waiting.push_back(record);
        if let Some(idle) = state.idle_writers.pop() {
            state.summoned_writers += 1;
            drop(state);
            idle.notify();
            return None;
        }
        let has_one_writer = self.policy.is_grouped || self.policy.is_inline;
        if has_one_writer || state.waiting.len() <= state.summoned_writers {
            return None;
        } else if state.writers == self.policy.most_in_flight {
            self.counters.reach(Limit::CommitsInFlight);
            return None;
        }
        // If the file cannot be opened now, the record only waits for another writer.
        let file = open()
            .inspect_err(|error| self.counters.note_shortage(error))
            .ok()?;
        state.writers += 1;
        state.summoned_writers += 1;
        Some(file)
    }

    /// The next commit for a writer. If there is none, the writer is idle until it is notified.
    pub fn begin(&self, writer: &Arc<Notifier>, was_summoned: bool) -> Option<Commit> {
        let state = &mut *lock(&self.state);
        state.summoned_writers -= usize::from(was_summoned);
        // A record is left to the writer that was woken for it. On a blocking model that one runs
        // on the appending thread, and any other would cost a hand-off.
        let left_to_others = if was_summoned {
            0
        } else {
            state.summoned_writers
        };
        if state.waiting.len() <= left_to_others {
            state.idle_writers.push(Arc::clone(writer));
            return None;
        }
        let (offset, mut records) = (state.end, Vec::new());
        while (records.is_empty() || self.policy.is_grouped && state.end - offset < GROUP_BYTES)
            && let Some(record) = state.waiting.pop_front()
        {
            let end = state.end + record.bytes.len() as u64;
            records.push((mem::replace(&mut state.end, end), record));
        }
        let all = || records.iter().map(|(_, record)| record);
        let event_order = all().any(|record| record.event.is_some()).then(|| {
            state.with_events.push_back(None);
            state.with_events_answered + state.with_events.len() - 1
        });
        let write = FileWrite {
            bytes: match &records[..] {
                [(_, only)] => only.bytes.clone(),
                _ => all()
                    .map(|record| &record.bytes[..])
                    .collect::<Vec<_>>()
                    .concat()
                    .into(),
            },
            offset,
            sync: all().any(|record| record.durability == Durability::Synced),
        };
        Some(Commit {
            write,
            records,
            event_order,
        })
    }

    /// Answers the records of a commit that has been written, or has failed. Returns whether more
    /// records wait.
    pub fn finish(&self, commit: Commit, outcome: io::Result<()>) -> bool {
        let mut state = lock(&self.state);
        if let Err(error) = outcome {
            let failure = state.failure.get_or_insert_with(|| explain(&error)).clone();
            for record in state.waiting.drain(..) {
                let _ = record.outcome.send(Err(failure.clone()));
            }
        }
        let (failure, has_more) = (state.failure.clone(), !state.waiting.is_empty());
        let Some(order) = commit.event_order else {
            drop(state);
            self.answer(commit, &failure);
            return has_more;
        };
        // The lock stays held, so that no other writer's events can overtake these.
        let index = order - state.with_events_answered;
        state.with_events[index] = Some(commit);
        while let Some(commit) = state
            .with_events
            .pop_front_if(|first| first.is_some())
            .flatten()
        {
            state.with_events_answered += 1;
            self.answer(commit, &failure);
        }
        has_more
    }

    fn answer(&self, commit: Commit, failure: &Option<Failure>) {
        for (offset, record) in commit.records {
            let _ = record.outcome.send(match failure {
                Some(failure) => Err(failure.clone()),
                None => {
                    record.event.iter().for_each(&self.publish);
                    Ok(Position::new(self.file_name.clone(), offset))
                }
            });
        }
    }
}

/// What a model without a log answers to an append.
pub(crate) fn no_log() -> Failure {
    Failure::new(
        501,
        format_args!("{UNAVAILABLE}this model cannot write a log"),
    )
}

fn explain(error: &io::Error) -> Failure {
    use ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull, WriteZero};
    let status = match error.kind() {
        _ if is_unimplemented(error) => return no_log(),
        FileTooLarge | QuotaExceeded | StorageFull | WriteZero => 507,
        _ => 500,
    };
    Failure::new(
        status,
        format_args!("writing the log failed, and it takes no more until a restart: {error}"),
    )
}
