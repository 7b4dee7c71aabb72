//! Reads of the data file. This decides which blocks are read, and how many at once. Each read in
//! flight is a task, so a loop only executes one read at a time for each.

mod batch;
mod data_file;
mod reader;

use std::collections::VecDeque;
use std::fs::File;
use std::sync::{Arc, Mutex};

use ioduel_common::protocol::BlockRequest;

use self::batch::{Batch, Block};
pub(crate) use self::data_file::{DataFile, PageCache, no_data};
use self::reader::Reader;
use crate::counters::{Counters, Limit};
use crate::files::FileBuffer;
use crate::lock;
use crate::scheduler::Scheduler;
use crate::wake::Notifier;

/// One worker's queue of blocks, and the [`Reader`]s that take them.
pub(crate) struct BlockReads {
    data: &'static DataFile,
    scheduler: &'static Scheduler,
    counters: &'static Counters,
    /// The most reads in flight, or `None` with `reads=inline`.
    most_in_flight: Option<usize>,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Block>,
    /// The blocks that wait or are being read.
    unfinished: usize,
    readers: usize,
    /// The readers that have no block. The last to finish is woken first, as its memory is in cache.
    idle: Vec<Arc<Notifier>>,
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

    pub fn start(&'static self, request: BlockRequest) {
        let blocks = Batch::split(request, self.data, self.counters);
        let Some(most) = self.most_in_flight else {
            return blocks.into_iter().for_each(|block| self.read_inline(block));
        };
        let mut queue = lock(&self.queue);
        let still_idle = queue.idle.len().saturating_sub(blocks.len());
        let woken = queue.idle.split_off(still_idle);
        queue.unfinished += blocks.len();
        queue.waiting.extend(blocks);
        if queue.unfinished > most {
            self.counters.reach(Limit::HelperThreads);
        }
        let files = self.open_for_new_readers(&mut queue, most);
        drop(queue);
        woken.iter().rev().for_each(Notifier::notify);
        for file in files {
            self.scheduler
                .spawn(Reader::new(self, file, self.scheduler.waiter()));
        }
    }

    /// A descriptor for each reader that the queue lacks. If there is none to be had, the blocks
    /// wait for the readers that exist, or fail if none does.
    fn open_for_new_readers(&self, queue: &mut Queue, most: usize) -> Vec<File> {
        let mut files = Vec::new();
        while queue.readers < queue.unfinished.min(most) {
            match self.data.file.try_clone() {
                Ok(file) => files.push(file),
                Err(error) => {
                    self.counters.note_shortage(&error);
                    if queue.readers == 0 {
                        queue.unfinished = 0;
                        queue
                            .waiting
                            .drain(..)
                            .for_each(|block| block.fail(503, &error));
                    }
                    break;
                }
            }
            queue.readers += 1;
        }
        files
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
        let next = queue.waiting.pop_front();
        if next.is_none() {
            queue.idle.push(Arc::clone(reader));
        }
        drop(queue);
        // This may answer the handler, whose next request must find the queue as it is now.
        drop(finished);
        next
    }
}
