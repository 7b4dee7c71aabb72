//! File reads and writes on a pool of threads, since no poller can wait for a disk.

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};

use super::threads::{Job, Threads};
use crate::files::FileBuffer;
use crate::keyed;
use crate::op::HeldFile;
use crate::wake::Waiter;

/// The key that is woken when [`DiskPool::finished`] has jobs.
pub(super) const DISK: usize = keyed::SPAWNED - 1;

/// One loop's thread pool: it starts file jobs there, and collects their outcomes.
pub(super) struct DiskPool {
    threads: Arc<Threads>,
    /// The jobs that wait for [`DiskPool::submit`].
    batch: Vec<Job>,
    sender: Sender<FinishedJob>,
    finished: Receiver<FinishedJob>,
    waiter: Waiter,
}

/// A job's outcome, with the file and the key of the task that it was for.
pub(super) struct FinishedJob {
    pub key: usize,
    pub file: HeldFile,
    pub outcome: Outcome,
}

/// The result of a file read or write on the pool.
pub(super) enum Outcome {
    Read(io::Result<FileBuffer>),
    Written(io::Result<usize>),
}

impl DiskPool {
    pub fn new(most_threads: usize, mut waiter: Waiter) -> Self {
        let (sender, finished) = mpsc::channel();
        waiter.poll(&keyed::waker(DISK));
        Self {
            threads: Threads::new(most_threads),
            batch: Vec::new(),
            sender,
            finished,
            waiter,
        }
    }

    pub fn start(
        &mut self,
        key: usize,
        file: HeldFile,
        job: impl FnOnce(&File) -> Outcome + Send + 'static,
    ) {
        let (sender, notifier) = (self.sender.clone(), self.waiter.notifier().clone());
        let work = move || {
            let outcome = job(&file);
            let _ = sender.send(FinishedJob { key, file, outcome });
            notifier.notify();
        };
        self.batch.push(Box::new(work));
    }

    /// Hands the jobs that have been started to the threads.
    #[inline]
    pub fn submit(&mut self) {
        if !self.batch.is_empty() {
            self.threads.run(&mut self.batch);
        }
    }

    pub fn finished(&self) -> impl Iterator<Item = FinishedJob> {
        self.waiter.take();
        self.finished.try_iter()
    }
}
