//! The log: records appended to a file per worker, and acknowledged once they are as durable as
//! was asked. This decides what is written and when. A loop only executes each write.

mod folder;
mod queue;
mod writer;

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use ioduel_common::protocol::Record;

pub(crate) use self::folder::{LogFile, create_files};
pub(crate) use self::queue::{CommitPolicy, no_log};
use self::queue::{Publish, Queue};
use self::writer::Writer;
use crate::counters::Counters;
use crate::scheduler::Scheduler;

/// One worker's log: a [`Queue`] of records, and as many [`Writer`]s as commits may be in flight.
pub(crate) struct Log {
    path: PathBuf,
    queue: Arc<Queue>,
    scheduler: &'static Scheduler,
}

impl Log {
    /// The first writer gets the file that is open already, so no shortage can leave the log
    /// without one.
    pub fn start(
        file: LogFile,
        policy: CommitPolicy,
        scheduler: &'static Scheduler,
        counters: &'static Counters,
        publish: Publish,
    ) -> Self {
        let queue = Arc::new(Queue::new(file.name, policy, counters, publish));
        scheduler.spawn(Writer::new(
            Arc::clone(&queue),
            file.file,
            scheduler.waiter(),
        ));
        let path = file.path;
        Self {
            path,
            queue,
            scheduler,
        }
    }

    pub fn append(&self, record: Record) {
        // Each writer opens the file anew. The kernel reports a failed write-back once to each open
        // file, so of two syncs on the same one, one could miss it.
        let open = || File::options().write(true).open(&self.path);
        if let Some(file) = self.queue.push(record, open) {
            let writer = Writer::new(Arc::clone(&self.queue), file, self.scheduler.waiter());
            self.scheduler.spawn(writer);
        }
    }
}
