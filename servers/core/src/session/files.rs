//! How a session gets a file to its socket, by each value of the option `files`.

use std::cell::RefCell;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use ioduel_common::protocol::{Context, Event, Step};

use super::{Next, Session};
use crate::buffers::{LARGE_READ, SendBuffer};
use crate::counters::Fault;
use crate::files::{FileBuffer, Pipe, Transfer};
use crate::options::Files;

thread_local! {
    /// Takes a small cached file whole. It has one byte to spare, to tell a file that just fits from
    /// a longer one.
    static WHOLE: RefCell<Vec<u8>> = RefCell::new(vec![0; LARGE_READ + 1]);
}

impl Session {
    /// Does [`Step::Open`], and returns the next step.
    pub(super) fn open_file(
        &mut self,
        path: &Path,
        out: &mut SendBuffer,
        context: &Context<'_>,
    ) -> Step {
        let server = self.context.server;
        let opened = match server.files {
            None => Err(io::ErrorKind::Unsupported.into()),
            Some(Files::Cached) => match self.context.cache.open(&server.root, path) {
                Ok(file) => return self.serve_cached(&file, out, context),
                Err(error) => Err(error),
            },
            Some(_) => server.root.open(path),
        };
        self.opened(opened, out, context)
    }

    /// Serves a file that is already open. A small one takes a single read, whose count is its size.
    fn serve_cached(&mut self, file: &File, out: &mut SendBuffer, context: &Context<'_>) -> Step {
        let served = WHOLE.with_borrow_mut(|buffer| {
            let size = file
                .read_at(buffer, 0)
                .ok()
                .filter(|&size| size <= LARGE_READ)?;
            Some(
                match self
                    .protocol
                    .advance(Event::Opened(Ok(size as u64)), out, context)
                {
                    Step::ReadFile { .. } => {
                        self.protocol
                            .advance(Event::FileData(Ok(&buffer[..size])), out, context)
                    }
                    other => other,
                },
            )
        });
        served.unwrap_or_else(|| {
            let large = file
                .try_clone()
                .and_then(|file| Ok((file.metadata()?.len(), file)));
            self.opened(large.map(|(size, file)| (file, size)), out, context)
        })
    }

    /// Reports the file to the protocol, and sets up a transfer if the kernel is to send it.
    fn opened(
        &mut self,
        opened: io::Result<(File, u64)>,
        out: &mut SendBuffer,
        context: &Context<'_>,
    ) -> Step {
        let server = self.context.server;
        let opened = opened.inspect_err(|error| server.counters.note_shortage(error));
        let size = opened.as_ref().map_or(0, |(_, size)| *size);
        let event = Event::Opened(opened.map(|(file, size)| {
            self.file = Some(file);
            size
        }));
        let step = self.protocol.advance(event, out, context);
        let pipe = match server.files {
            _ if !matches!(step, Step::ReadFile { .. }) => return step,
            Some(Files::Sendfile) => Ok(None),
            Some(Files::Splice) => Pipe::take(size, server.pipe_size, server.counters).map(Some),
            _ => return step,
        };
        let file = self.file.take().expect("it has just been opened");
        match pipe.inspect_err(|error| server.counters.note_shortage(error)) {
            Ok(pipe) => {
                self.transfer = Some(Box::new(Transfer::new(file, size, pipe)));
                self.protocol.advance(Event::FileBypassed, out, context)
            }
            Err(error) => self
                .protocol
                .advance(Event::FileData(Err(error)), out, context),
        }
    }

    /// Does [`Step::ReadFile`] at once, unless that is for the loop to do.
    pub(super) fn read_inline(
        &mut self,
        offset: u64,
        length: usize,
        out: &mut SendBuffer,
        context: &Context<'_>,
    ) -> Option<Step> {
        let file = self
            .file
            .as_ref()
            .filter(|_| self.context.server.files != Some(Files::Offload))?;
        Some(match FileBuffer::new(length).read(file, offset) {
            Ok(chunk) => self
                .protocol
                .advance(Event::FileData(Ok(&chunk)), out, context),
            Err(error) => self
                .protocol
                .advance(Event::FileData(Err(error)), out, context),
        })
    }

    pub(super) fn transferred(&mut self, transfer: Box<Transfer>, result: io::Result<()>) {
        if !self.finish_op() {
            return;
        }
        self.bytes_a_reset_could_lose = u16::MAX;
        match result {
            // One call does both halves, and only the file's half fails in these ways.
            Err(error)
                if let Some(libc::EIO | libc::EINVAL | libc::ESTALE) = error.raw_os_error() =>
            {
                self.count(Some(Fault::FileUnreadable));
                self.next = Next::Finish;
            }
            Err(error) => self.fail(&error),
            Ok(()) if transfer.has_shrunk() => {
                self.count(Some(Fault::FileShrank));
                self.next = Next::Finish;
            }
            Ok(()) if transfer.is_done() => {
                transfer.finish();
                self.next = Next::Resume;
            }
            Ok(()) => {
                self.transfer = Some(transfer);
                self.set_send_deadline();
            }
        }
    }
}
