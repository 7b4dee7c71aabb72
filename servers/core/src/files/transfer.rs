//! `files=sendfile` and `files=splice`: a file goes to its socket without passing through us.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::net::SendFlags;
use rustix::net::sockopt::set_tcp_cork;
use rustix::pipe::{PipeFlags, SpliceFlags};

use crate::buffers::{self, SendBuffer};
use crate::counters::{Counters, Limit};
use crate::spares::Spares;

/// The most that one call moves, so that the other connections get their turn.
const PIECE: u64 = 1 << 20;
/// The size that the kernel gives a new pipe.
const SMALLEST_PIPE: u64 = 64 << 10;
const SPARE_PIPES: usize = 16;

thread_local! {
    static PIPES: Spares<Pipe, SPARE_PIPES> = const { Spares::new() };
}

/// The pipe that `files=splice` moves a file through.
pub(crate) struct Pipe {
    reader: OwnedFd,
    writer: OwnedFd,
    /// The bytes that it holds. `None` if the kernel gave it fewer than were asked for, in which case
    /// it is not kept for another transfer.
    size: Option<usize>,
}

impl Pipe {
    /// An empty pipe that holds a file of `file_size` bytes, or else `most` bytes. Each fill costs
    /// two splices, and on a ring two wake-ups of a helper thread.
    ///
    /// The kernel gives a smaller pipe to a user other than root whose pipes are past
    /// `fs.pipe-user-pages-soft`, which is counted since it changes the results.
    pub fn take(file_size: u64, most: usize, counters: &Counters) -> io::Result<Self> {
        let wanted = file_size.max(SMALLEST_PIPE).min(most as u64) as usize;
        let mut pipe = match PIPES.with(Spares::take) {
            Some(spare) => spare,
            None => {
                let (reader, writer) = rustix::pipe::pipe_with(PipeFlags::CLOEXEC)?;
                Self {
                    reader,
                    writer,
                    size: None,
                }
            }
        };
        if pipe.size.is_none_or(|size| size < wanted) {
            pipe.size = rustix::pipe::fcntl_setpipe_size(&pipe.writer, wanted).ok();
            if pipe.size.is_none() {
                counters.reach(Limit::PipeSize);
            }
        }
        Ok(pipe)
    }
}

/// A reply's head and its file, on their way to a socket.
pub struct Transfer {
    head: SendBuffer,
    file: File,
    offset: u64,
    size: u64,
    pipe: Option<Pipe>,
    /// Bytes that have left the file, and not yet the pipe.
    piped: u64,
    has_shrunk: bool,
}

/// The next step of a transfer that splices: send the head, fill the pipe, or drain it.
pub(crate) enum Splice<'a> {
    Head(&'a [u8]),
    Fill {
        file: BorrowedFd<'a>,
        offset: u64,
        pipe: BorrowedFd<'a>,
        length: u32,
    },
    Drain {
        pipe: BorrowedFd<'a>,
        length: u32,
    },
}

impl Transfer {
    /// A transfer of the whole file. With a `pipe` it splices, and without one it calls `sendfile`.
    pub(crate) fn new(file: File, size: u64, pipe: Option<Pipe>) -> Self {
        Self {
            head: buffers::take(),
            file,
            offset: 0,
            size,
            pipe,
            piped: 0,
            has_shrunk: false,
        }
    }

    /// Makes the next system calls, which block only if `socket` does. If it fails with
    /// `WouldBlock`, try again when the socket has room.
    pub fn attempt(&mut self, socket: BorrowedFd<'_>) -> io::Result<()> {
        if !self.head.is_empty() {
            if self.is_large() {
                set_tcp_cork(socket, true)?;
            }
            // The head waits in the socket for the body, so that both can share a packet.
            let count = buffers::send(socket, &self.head, SendFlags::MORE)?;
            self.moved(count);
            return Ok(());
        }
        let count = match self.next_splice() {
            Some(Splice::Fill {
                file,
                mut offset,
                pipe,
                length,
            }) => rustix::pipe::splice(
                file,
                Some(&mut offset),
                pipe,
                None,
                length as usize,
                SpliceFlags::empty(),
            )?,
            Some(Splice::Drain { pipe, length }) => rustix::pipe::splice(
                pipe,
                None,
                socket,
                None,
                length as usize,
                SpliceFlags::empty(),
            )?,
            _ => rustix::fs::sendfile(
                socket,
                &self.file,
                Some(&mut { self.offset }),
                self.piece() as usize,
            )?,
        };
        self.moved(count);
        if self.is_large() && self.is_done() {
            set_tcp_cork(socket, false)?;
        }
        Ok(())
    }

    /// Whether it takes several pieces. Its socket is then corked, so that the end of a piece
    /// makes no short packet.
    fn is_large(&self) -> bool {
        self.size > PIECE
    }

    /// Whether one step may move a whole piece, after which other connections should get a turn.
    pub(crate) fn sends_large_pieces(&self) -> bool {
        self.is_large() && self.pipe.is_none()
    }

    pub(crate) fn head(&mut self) -> &mut SendBuffer {
        &mut self.head
    }

    /// The next step, or `None` if it does not splice.
    pub(crate) fn next_splice(&self) -> Option<Splice<'_>> {
        let pipe = self.pipe.as_ref()?;
        Some(match self.piped {
            _ if !self.head.is_empty() => Splice::Head(self.head.slices()[0]),
            0 => Splice::Fill {
                file: self.file.as_fd(),
                offset: self.offset,
                pipe: pipe.writer.as_fd(),
                length: self.piece(),
            },
            length => Splice::Drain {
                pipe: pipe.reader.as_fd(),
                length: length as u32,
            },
        })
    }

    /// Notes that the last step moved `count` bytes.
    pub(crate) fn moved(&mut self, count: usize) {
        if !self.head.is_empty() {
            self.head.advance(count);
        } else if self.piped > 0 {
            self.piped -= count as u64;
        } else {
            self.has_shrunk = count == 0;
            self.offset += count as u64;
            self.piped = if self.pipe.is_some() { count as u64 } else { 0 };
        }
    }

    pub(crate) fn is_done(&self) -> bool {
        self.offset == self.size && self.piped == 0
    }

    /// Whether the file ended before the length that its reply promised.
    pub(crate) fn has_shrunk(&self) -> bool {
        self.has_shrunk
    }

    /// Keeps the buffer and the pipe of a transfer that is done, for the next to use.
    pub(crate) fn finish(self) {
        buffers::give_back(self.head);
        if let Some(pipe) = self.pipe.filter(|pipe| pipe.size.is_some()) {
            PIPES.with(|pipes| pipes.give_back(pipe));
        }
    }

    fn piece(&self) -> u32 {
        (self.size - self.offset).min(PIECE) as u32
    }
}
