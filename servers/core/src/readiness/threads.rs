//! A pool of threads that is given its jobs in batches.
//!
//! A general pool wakes a thread for each job. On the caller's own core that thread runs at once,
//! which costs two context switches for each job. This one wakes all that a batch needs with one
//! system call, as a ring submits a batch with one.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread;

use rustix::io::Errno;
use rustix::thread::futex::{self, Flags, Timespec};

use crate::lock;

/// A thread that has had no job for this long ends.
const LONGEST_IDLE: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 500_000_000,
};

pub(super) type Job = Box<dyn FnOnce() + Send>;

pub(super) struct Threads {
    most: usize,
    queue: Mutex<Queue>,
    /// Counts the batches. Idle threads wait for it to change, and it changes only under the lock.
    batches: AtomicU32,
}

#[derive(Default)]
struct Queue {
    jobs: VecDeque<Job>,
    threads: usize,
    /// The threads that have no job.
    idle: usize,
}

impl Threads {
    pub fn new(most: usize) -> Arc<Self> {
        Arc::new(Self {
            most,
            queue: Mutex::default(),
            batches: AtomicU32::new(0),
        })
    }

    /// Takes all of `batch`, and wakes or starts a thread for each job, up to the pool's size.
    pub fn run(self: &Arc<Self>, batch: &mut Vec<Job>) {
        let (count, mut queue) = (batch.len(), lock(&self.queue));
        queue.jobs.extend(batch.drain(..));
        self.batches.fetch_add(1, Relaxed);
        while queue.jobs.len() > queue.idle && queue.threads < self.most {
            let this = Arc::clone(self);
            let builder = thread::Builder::new().name("disk".to_owned());
            if builder.spawn(move || this.work()).is_err() {
                break;
            }
            queue.threads += 1;
            queue.idle += 1;
        }
        if queue.threads == 0 {
            // The system allows no further thread. Blocking the caller is better than never answering.
            return queue.jobs.drain(..).for_each(|job| job());
        }
        drop(queue);
        let _ = futex::wake(&self.batches, Flags::PRIVATE, count as u32);
    }

    fn work(&self) {
        let (mut queue, mut has_timed_out) = (lock(&self.queue), false);
        loop {
            if let Some(job) = queue.jobs.pop_front() {
                queue.idle -= 1;
                drop(queue);
                job();
                (queue, has_timed_out) = (lock(&self.queue), false);
                queue.idle += 1;
            } else if has_timed_out {
                queue.idle -= 1;
                return queue.threads -= 1;
            } else {
                let seen = self.batches.load(Relaxed);
                drop(queue);
                let wait = futex::wait(&self.batches, Flags::PRIVATE, seen, Some(&LONGEST_IDLE));
                (queue, has_timed_out) = (lock(&self.queue), wait == Err(Errno::TIMEDOUT));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Barrier, mpsc};

    use super::{Job, Threads, lock};

    #[test]
    fn every_job_of_a_batch_runs_at_once() {
        let threads = Threads::new(16);
        for count in [1, 16, 3, 16, 8].repeat(20) {
            let all_running = Arc::new(Barrier::new(count + 1));
            let job = |_| -> Job {
                let all_running = Arc::clone(&all_running);
                Box::new(move || _ = all_running.wait())
            };
            threads.run(&mut (0..count).map(job).collect());
            all_running.wait();
        }
        assert!(lock(&threads.queue).threads <= 16);
    }

    #[test]
    fn jobs_beyond_the_pools_size_wait_their_turn() {
        let (threads, (sender, done)) = (Threads::new(1), mpsc::channel());
        let job = |index| -> Job {
            let sender = sender.clone();
            Box::new(move || sender.send(index).unwrap())
        };
        threads.run(&mut (0..50).map(job).collect());
        assert!(done.iter().take(50).eq(0..50));
    }
}
