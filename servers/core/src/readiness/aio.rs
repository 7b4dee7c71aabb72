//! Direct reads through Linux AIO, which signals their completion on an eventfd.

use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;
use std::{io, mem};

use libc::{c_long, c_ulong, iocb, syscall};
use rustix::event::{EventfdFlags, eventfd};
use slab::Slab;

use super::disk::{FinishedJob, Outcome};
use super::poller::timespec;
use crate::files::FileBuffer;
use crate::op::HeldFile;

// From `linux/aio_abi.h`, which the `libc` crate covers only in part.
const IOCB_CMD_PREAD: u16 = 0;
const IOCB_FLAG_RESFD: u32 = 1;

/// The kernel's `io_event`.
#[repr(C)]
struct Event {
    data: u64,
    _iocb: u64,
    result: i64,
    _result2: i64,
}

/// One loop's AIO context, with the memory of its reads in flight.
pub(super) struct Aio {
    context: c_ulong,
    /// It is watched edge-triggered, so it never has to be read.
    pub eventfd: OwnedFd,
    /// Each read's task, file and buffer. They are never dropped while the kernel may use them.
    reads: mem::ManuallyDrop<Slab<(usize, HeldFile, FileBuffer)>>,
    /// The reads that wait for [`Aio::submit`].
    batch: Vec<iocb>,
    events: Vec<Event>,
}

impl Aio {
    pub fn new(most_in_flight: usize) -> io::Result<Self> {
        let mut context: c_ulong = 0;
        // SAFETY: the kernel writes one word, to `context`.
        checked(unsafe { syscall(libc::SYS_io_setup, most_in_flight, &raw mut context) }).map_err(
            |error| {
                let remedy = match error.kind() {
                    io::ErrorKind::WouldBlock => {
                        "raise `sysctl fs.aio-max-nr`, or lower --helper-threads"
                    }
                    _ => "a seccomp filter or the kernel's build forbids it; use reads=offload",
                };
                io::Error::other(format!(
                    "reads=aio cannot set up Linux AIO: {error}; {remedy}"
                ))
            },
        )?;
        Ok(Self {
            context,
            eventfd: eventfd(0, EventfdFlags::CLOEXEC)?,
            reads: mem::ManuallyDrop::default(),
            batch: Vec::new(),
            events: Vec::with_capacity(most_in_flight),
        })
    }

    pub fn start(&mut self, key: usize, file: HeldFile, offset: u64, mut buffer: FileBuffer) {
        // SAFETY: an `iocb` consists of integers.
        let mut read: iocb = unsafe { mem::zeroed() };
        (read.aio_lio_opcode, read.aio_fildes) = (IOCB_CMD_PREAD, file.as_raw_fd() as u32);
        (read.aio_buf, read.aio_nbytes) = (buffer.room() as u64, buffer.length() as u64);
        (read.aio_flags, read.aio_resfd) = (IOCB_FLAG_RESFD, self.eventfd.as_raw_fd() as u32);
        read.aio_offset = offset as i64;
        read.aio_data = self.reads.insert((key, file, buffer)) as u64;
        self.batch.push(read);
    }

    /// Submits the reads that have been started. One that the kernel refuses goes to `fail`.
    pub fn submit(&mut self, mut fail: impl FnMut(FinishedJob)) {
        while !self.batch.is_empty() {
            let list: Vec<*mut iocb> = self.batch.iter_mut().map(|read| &raw mut *read).collect();
            // SAFETY: the kernel copies each `iocb`, and `reads` holds the buffer that it points to.
            match checked(unsafe {
                syscall(libc::SYS_io_submit, self.context, list.len(), list.as_ptr())
            }) {
                Ok(count) => drop(self.batch.drain(..count)),
                Err(error) => {
                    let refused = self.batch.remove(0);
                    fail(self.finish(refused.aio_data, Err(error)));
                }
            }
        }
    }

    /// Fetches the completions that have come, for [`Aio::next_finished`].
    pub fn collect(&mut self) -> io::Result<()> {
        let (events, room) = (self.events.as_mut_ptr(), self.events.capacity());
        let no_wait = timespec(Duration::ZERO);
        // SAFETY: there is room for this many events.
        let count = unsafe {
            syscall(
                libc::SYS_io_getevents,
                self.context,
                0usize,
                room,
                events,
                &no_wait,
            )
        };
        let count = match checked(count) {
            // A pending signal gives this error in place of an empty list.
            Err(error) if error.kind() == io::ErrorKind::Interrupted => 0,
            count => count?,
        };
        // SAFETY: the kernel has written this many.
        unsafe { self.events.set_len(count) };
        Ok(())
    }

    pub fn next_finished(&mut self) -> Option<FinishedJob> {
        let event = self.events.pop()?;
        Some(self.finish(event.data, ioduel_sys::ring::count(event.result as i32)))
    }

    fn finish(&mut self, id: u64, count: io::Result<usize>) -> FinishedJob {
        let (key, file, mut buffer) = self.reads.remove(id as usize);
        let outcome = Outcome::Read(count.map(|count| {
            // SAFETY: the kernel has written this many bytes of the buffer that it was given.
            unsafe { buffer.set_filled(count) };
            buffer
        }));
        FinishedJob { key, file, outcome }
    }
}

fn checked(result: c_long) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}
