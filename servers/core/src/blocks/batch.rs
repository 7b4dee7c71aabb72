//! The blocks of one request, from its checks to its outcome.

use std::io;
use std::mem;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures_channel::oneshot::Sender;
use ioduel_common::Failure;
use ioduel_common::protocol::{BlockRequest, Offsets, Reservation};

use super::data_file::{DataFile, misaligned, no_data, past_the_end};
use crate::counters::{Counters, Limit};
use crate::lock;
use crate::op::is_unimplemented;

/// What the blocks of one request share. Dropping it, with the last of them, answers the handler.
pub(super) struct Batch {
    /// The blocks' bytes in order; empty if they are not kept.
    bytes: Vec<u8>,
    failure: Option<Failure>,
    /// The request's share of `--read-memory`, and where its handler waits.
    ending: Option<(Reservation, Sender<Result<Bytes, Failure>>)>,
}

/// One block, and how much of it is still to be read.
pub(super) struct Block {
    batch: Arc<Mutex<Batch>>,
    offset: u64,
    left: usize,
    /// Where in the batch's bytes the next that are read belong, if they are kept.
    position: Option<usize>,
}

impl Batch {
    /// The request's blocks. There are none if it is refused, which its handler is then told.
    pub fn split(
        request: BlockRequest,
        data: &DataFile,
        counters: &'static Counters,
    ) -> Vec<Block> {
        let BlockRequest {
            size,
            offsets,
            outcome,
        } = request;
        let total = size * offsets.count();
        let kept = if matches!(offsets, Offsets::At(_)) {
            total
        } else {
            0
        };
        // A request reserves all that it needs at once, so no two can wait for each other's memory.
        let mut reservation = Reservation::new(&counters.read_memory);
        let offsets = data.choose(size, offsets).and_then(|offsets| {
            if reservation.grow_to(total + kept) {
                return Ok(offsets);
            }
            counters.reach(Limit::ReadMemory);
            Err(Failure::new(
                503,
                "reads in flight have used up --read-memory",
            ))
        });
        let offsets = match offsets {
            Ok(offsets) => offsets,
            Err(failure) => {
                let _ = outcome.send(Err(failure));
                return Vec::new();
            }
        };
        let batch = Arc::new(Mutex::new(Self {
            bytes: vec![0; kept],
            failure: None,
            ending: Some((reservation, outcome)),
        }));
        let block = |(index, offset)| Block {
            batch: Arc::clone(&batch),
            offset,
            left: size,
            position: (kept > 0).then_some(index * size),
        };
        offsets.into_iter().enumerate().map(block).collect()
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        let (mut reservation, outcome) = self.ending.take().expect("it is dropped once");
        // The bytes stay reserved until they have been sent, since a client may never read them.
        reservation.shrink_to(self.bytes.len());
        let _ = outcome.send(match self.failure.take() {
            Some(failure) => Err(failure),
            None => Ok(reservation.attach_to(mem::take(&mut self.bytes).into())),
        });
    }
}

impl Block {
    /// Whether some of it is still to be read.
    pub fn is_wanted(&self) -> bool {
        self.left > 0
    }

    /// The offset and the length of the next read.
    pub fn rest(&self) -> (u64, usize) {
        (self.offset, self.left)
    }

    /// Takes the outcome of a read. After a short one, the rest is read next.
    pub fn take(&mut self, bytes: io::Result<&[u8]>, data: &DataFile) {
        let failure = match bytes {
            // Only the end of the file cuts a direct read off in the middle of a sector.
            Ok(bytes) if bytes.is_empty() || !data.is_aligned(bytes.len() as u64) => past_the_end(),
            Ok(bytes) => {
                if let Some(position) = &mut self.position {
                    lock(&self.batch).bytes[*position..][..bytes.len()].copy_from_slice(bytes);
                    *position += bytes.len();
                }
                self.offset += bytes.len() as u64;
                self.left -= bytes.len();
                return;
            }
            Err(error) if is_unimplemented(&error) => no_data(false),
            Err(error) if data.is_direct && error.raw_os_error() == Some(libc::EINVAL) => {
                misaligned()
            }
            Err(error) => Failure::new(500, format_args!("cannot read the data file: {error}")),
        };
        self.left = 0;
        lock(&self.batch).failure.get_or_insert(failure);
    }

    /// Ends the block unread. `failure` is asked for unless the request has one already.
    pub fn fail(self, failure: impl FnOnce() -> Failure) {
        lock(&self.batch).failure.get_or_insert_with(failure);
    }
}
