//! Reads of the data file. This decides which blocks are read, and how many at once. Each read in
//! flight is a task, so a loop only executes one read at a time for each.

mod batch;
mod data_file;
mod reader;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use ioduel_common::Failure;
use ioduel_common::protocol::BlockRequest;

use self::batch::{Batch, Block};
pub(crate) use self::data_file::{DataFile, PageCache, no_data};
use self::reader::Reader;
use crate::counters::{Counters, Limit};
use crate::departure::{Admission, Departure};
use crate::files::FileBuffer;
use crate::lock;
use crate::scheduler::Scheduler;
use crate::wake::Notifier;

/// One worker's queue of blocks, and the [`Reader`]s that take them.
pub(crate) struct BlockReads {
    pub data: &'static DataFile,
    scheduler: &'static Scheduler,
    counters: &'static Counters,
    /// The most reads in flight, or `None` with `reads=inline`.
    most_in_flight: Option<usize>,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    waiting: VecDeque<WaitingRequest>,
    /// The blocks that wait or are being read.
    unfinished: usize,
    readers: usize,
    /// The readers that have no block. The last to finish is woken first, as its memory is in cache.
    idle: Vec<Arc<Notifier>>,
}

/// Those blocks of one request that no reader has taken.
struct WaitingRequest {
    blocks: std::vec::IntoIter<Block>,
    /// Its client, if the request found no free reader, and until its first block is taken.
    client: Option<Departure>,
}

impl Queue {
    fn next_block(&mut self) -> Option<Block> {
        let request = self.waiting.front_mut()?;
        request.client = None;
        let block = request.blocks.next();
        if request.blocks.len() == 0 {
            self.waiting.pop_front();
        }
        block
    }
}

impl BlockReads {
    pub fn new(
        data: &'static DataFile,
        most_in_flight: Option<usize>,
        scheduler: &'static Scheduler,
        counters: &'static Counters,
    ) -> Self {
        let queue = Mutex::default();
        Self {
            data,
            scheduler,
            counters,
            most_in_flight,
            queue,
        }
    }

    pub fn start(&'static self, request: BlockRequest, client: &Departure) -> Admission {
        let blocks = Batch::split(request, self.data, self.counters);
        let Some(most) = self.most_in_flight.filter(|_| !blocks.is_empty()) else {
            for block in blocks {
                self.read_inline(block);
            }
            return Admission::Started;
        };
        let mut queue = lock(&self.queue);
        let is_queued = queue.unfinished >= most;
        let still_idle = queue.idle.len().saturating_sub(blocks.len());
        let woken = queue.idle.split_off(still_idle);
        queue.unfinished += blocks.len();
        queue.waiting.push_back(WaitingRequest {
            blocks: blocks.into_iter(),
            client: is_queued.then(|| client.clone()),
        });
        if queue.unfinished > most {
            self.counters.reach(Limit::HelperThreads);
        }
        let new_readers = queue.unfinished.min(most).saturating_sub(queue.readers);
        queue.readers += new_readers;
        drop(queue);
        woken.iter().rev().for_each(Notifier::notify);
        for _ in 0..new_readers {
            self.scheduler
                .spawn(Reader::new(self, self.scheduler.waiter()));
        }
        if !is_queued {
            return Admission::Started;
        }
        if client.has_happened() {
            self.drop_abandoned();
        }
        Admission::Queued
    }

    /// Refuses the requests whose clients left before any of their blocks was read.
    pub fn drop_abandoned(&self) {
        let mut queue = lock(&self.queue);
        let mut dropped = Vec::new();
        queue.waiting.retain_mut(|request| {
            let has_left = request.client.as_ref().is_some_and(Departure::has_happened);
            if has_left {
                dropped.extend(&mut request.blocks);
            }
            !has_left
        });
        queue.unfinished -= dropped.len();
        drop(queue);
        for block in dropped {
            block.fail(|| Failure::new(503, Departure::REASON));
        }
    }

    fn read_inline(&self, mut block: Block) {
        while block.is_wanted() {
            let (offset, length) = block.rest();
            match FileBuffer::new(length).read(&self.data.file, offset) {
                Ok(bytes) => block.take(Ok(&bytes), self.data),
                Err(error) => block.take(Err(error), self.data),
            }
        }
    }

    /// Takes back a reader's last block, and gives it the next. If there is none, the reader is
    /// notified when there is.
    fn exchange(&self, finished: Option<Block>, reader: &Arc<Notifier>) -> Option<Block> {
        let mut queue = lock(&self.queue);
        queue.unfinished -= usize::from(finished.is_some());
        let next = queue.next_block();
        if next.is_none() {
            queue.idle.push(Arc::clone(reader));
        }
        drop(queue);
        // This may answer the handler, whose next request must find the queue as it is now.
        drop(finished);
        next
    }
}
