//! `files=offload`: helper threads read files, as no poller can wait for a disk.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};

use rustix::event::{EventfdFlags, eventfd};

use crate::files;

const THREADS: usize = 8;

pub(super) struct FileRead {
    pub key: usize,
    pub file: File,
    pub chunk: io::Result<Vec<u8>>,
}

pub(super) struct Offload {
    jobs: Sender<(usize, File, u64, usize)>,
    done: Receiver<FileRead>,
    /// Readable when there is something in `done`.
    bell: Arc<OwnedFd>,
}

impl Offload {
    pub fn new() -> io::Result<Self> {
        let ((jobs, queue), (report, done)) = (mpsc::channel(), mpsc::channel());
        let queue = Arc::new(Mutex::new(queue));
        let bell = Arc::new(eventfd(0, EventfdFlags::NONBLOCK | EventfdFlags::CLOEXEC)?);
        for _ in 0..THREADS {
            let (queue, report, bell) = (Arc::clone(&queue), report.clone(), Arc::clone(&bell));
            let next = move || queue.lock().ok()?.recv().ok();
            std::thread::Builder::new()
                .name("files".to_owned())
                .spawn(move || {
                    while let Some((key, file, offset, length)) = next() {
                        let chunk = files::read_at(&file, offset, length);
                        let _ = report.send(FileRead { key, file, chunk });
                        let _ = rustix::io::write(&bell, &1u64.to_ne_bytes());
                    }
                })?;
        }
        Ok(Self { jobs, done, bell })
    }

    pub fn read(&self, key: usize, file: File, offset: u64, length: usize) {
        self.jobs
            .send((key, file, offset, length))
            .expect("the helper threads never end");
    }

    pub fn finished(&self) -> impl Iterator<Item = FileRead> {
        let _ = rustix::io::read(&self.bell, &mut [0; 8]);
        self.done.try_iter()
    }
}

impl AsFd for Offload {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }
}
