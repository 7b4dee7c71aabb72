//! One worker's log: the records that wait, and the commits that carry them to its file.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use bytes::{Buf, Bytes};
use futures_channel::oneshot::Sender;
use ioduel_common::{Durability, Failure, Position};

use super::folder::LogFile;
use crate::lock;
use crate::wake::Ear;

/// With `commit=each`, how many may be in flight.
const LANES: usize = 64;
/// A group takes no further record once it has this much.
const GROUP_BYTES: usize = 1 << 20;

type Outcome = Sender<Result<Position, Failure>>;

pub(crate) struct Log {
    name: String,
    path: PathBuf,
    /// One write and one sync serve all the records that wait.
    is_grouped: bool,
    /// The bytes that all workers' logs may still take.
    room: &'static AtomicU64,
    /// Rings when [`Log::begin`] may have a commit to give.
    pub ear: Ear,
    state: Mutex<State>,
}

struct State {
    waiting: VecDeque<Record>,
    end: u64,
    idle_lanes: Vec<Lane>,
    lanes: usize,
    /// After a failed sync the kernel may have dropped pages and called them clean, so that the
    /// next would succeed. So the first failure is the answer to every later append.
    failure: Option<Failure>,
}

struct Record {
    bytes: Bytes,
    durability: Durability,
    outcome: Outcome,
}

/// The file, as one commit at a time has it. Each lane opens it anew: the kernel reports an error
/// in writing back once to each open file, so of two syncs on the same one, one could miss it.
struct Lane {
    number: usize,
    file: Arc<File>,
}

/// One write, and then, if `sync` is set, an `fdatasync`.
pub(crate) struct Write {
    pub bytes: Bytes,
    pub offset: u64,
    pub sync: bool,
}

/// One blocking write, and after it an `fdatasync` if `sync` is set.
pub fn write_at(file: &File, bytes: &[u8], offset: u64, sync: bool) -> io::Result<usize> {
    let count = file.write_at(bytes, offset)?;
    if sync {
        file.sync_data()?;
    }
    Ok(count)
}

/// Records on their way to the file. Execute [`Commit::write`] until [`Commit::complete`] keeps it.
pub(crate) struct Commit {
    log: &'static Log,
    lane: Lane,
    rest: Write,
    /// Each record's offset, and who waits for it.
    records: Vec<(u64, Outcome)>,
}

impl Log {
    pub fn new(file: LogFile, is_grouped: bool, room: &'static AtomicU64, ear: Ear) -> Self {
        let first = Lane {
            number: 0,
            file: Arc::new(file.file),
        };
        Self {
            name: file.name,
            path: file.path,
            is_grouped,
            room,
            ear,
            state: Mutex::new(State {
                waiting: VecDeque::new(),
                end: 0,
                idle_lanes: vec![first],
                lanes: 1,
                failure: None,
            }),
        }
    }

    pub fn append(&self, bytes: Bytes, durability: Durability, outcome: Outcome) {
        let take = |room: u64| room.checked_sub(bytes.len() as u64);
        let mut state = lock(&self.state);
        if let Some(failure) = &state.failure {
            let _ = outcome.send(Err(failure.clone()));
        } else if self.room.try_update(Relaxed, Relaxed, take).is_err() {
            let _ = outcome.send(Err(Failure::new(507, "the log has reached --log-limit")));
        } else {
            state.waiting.push_back(Record {
                bytes,
                durability,
                outcome,
            });
            drop(state);
            self.ear.bell().ring();
        }
    }

    /// The next commit, unless no record waits, or as many are in flight as may be.
    pub fn begin(&'static self) -> Option<Commit> {
        let state = &mut *lock(&self.state);
        state.waiting.front()?;
        let lane = state.idle_lanes.pop().or_else(|| self.open_lane(state))?;
        let (offset, mut pieces, mut records, mut sync) =
            (state.end, Vec::new(), Vec::new(), false);
        while (records.is_empty() || self.is_grouped && state.end - offset < GROUP_BYTES as u64)
            && let Some(record) = state.waiting.pop_front()
        {
            records.push((state.end, record.outcome));
            state.end += record.bytes.len() as u64;
            sync |= record.durability == Durability::Synced;
            pieces.push(record.bytes);
        }
        let bytes = match &pieces[..] {
            [only] => only.clone(),
            _ => pieces.concat().into(),
        };
        Some(Commit {
            log: self,
            lane,
            rest: Write {
                bytes,
                offset,
                sync,
            },
            records,
        })
    }

    /// A lane that cannot be opened only makes the records wait for another.
    fn open_lane(&self, state: &mut State) -> Option<Lane> {
        if self.is_grouped || state.lanes == LANES {
            return None;
        }
        let file = Arc::new(File::options().write(true).open(&self.path).ok()?);
        state.lanes += 1;
        Some(Lane {
            number: state.lanes - 1,
            file,
        })
    }
}

impl Commit {
    /// No two commits in flight have the same number, and a number always has the same file.
    pub fn lane(&self) -> (usize, &Arc<File>) {
        (self.lane.number, &self.lane.file)
    }

    pub fn write(&self) -> &Write {
        &self.rest
    }

    /// Takes the outcome of its write. Returns itself if that was short.
    pub fn complete(mut self, written: io::Result<usize>) -> Option<Self> {
        let error = match written {
            Ok(count) if count >= self.rest.bytes.len() => None,
            Ok(0) => Some(ErrorKind::WriteZero.into()),
            Ok(count) => {
                self.rest.bytes.advance(count);
                self.rest.offset += count as u64;
                return Some(self);
            }
            Err(error) => Some(error),
        };
        let (log, mut state) = (self.log, lock(&self.log.state));
        state.idle_lanes.push(self.lane);
        if let Some(error) = error {
            state.failure.get_or_insert_with(|| explain(&error));
            self.records
                .extend(state.waiting.drain(..).map(|record| (0, record.outcome)));
        }
        let (failure, has_more) = (state.failure.clone(), !state.waiting.is_empty());
        drop(state);
        for (offset, outcome) in self.records {
            let _ = outcome.send(
                failure
                    .clone()
                    .map_or_else(|| Ok(Position::new(log.name.clone(), offset)), Err),
            );
        }
        if has_more {
            log.ear.bell().ring();
        }
        None
    }

    /// Executes it on this thread.
    pub fn block(self) {
        let mut unfinished = Some(self);
        while let Some(commit) = unfinished {
            let Write {
                bytes,
                offset,
                sync,
            } = &commit.rest;
            let written = write_at(&commit.lane.file, bytes, *offset, *sync);
            unfinished = commit.complete(written);
        }
    }
}

fn explain(error: &io::Error) -> Failure {
    use ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull, WriteZero};
    let status = match error.kind() {
        FileTooLarge | QuotaExceeded | StorageFull | WriteZero => 507,
        _ => 500,
    };
    Failure::new(
        status,
        format_args!("writing the log failed, and it takes no more until a restart: {error}"),
    )
}
