//! `files=sendfile` and `files=splice`: a file goes to its socket without passing through us.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, IoSlice};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::net::sockopt::set_tcp_cork;
use rustix::net::{SendAncillaryBuffer, SendFlags};
use rustix::pipe::{PipeFlags, SpliceFlags};

use crate::buffers::{self, Out};

/// The most that one call moves, so that the other connections get their turn.
const PIECE: u64 = 1 << 20;
const SPARE_PIPES: usize = 16;

thread_local! {
    static PIPES: RefCell<Vec<Pipe>> = const { RefCell::new(Vec::new()) };
}

struct Pipe {
    reader: OwnedFd,
    writer: OwnedFd,
}

/// A reply's head and its file, on their way to a socket.
pub struct Transfer {
    head: Out,
    file: File,
    offset: u64,
    size: u64,
    /// With `files=splice`.
    pipe: Option<Pipe>,
    /// Bytes that have left the file, and not yet the pipe.
    piped: u64,
    has_shrunk: bool,
}

/// What a ring is to do next for a transfer that splices.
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
    pub(crate) fn new(file: File, size: u64, splices: bool) -> io::Result<Self> {
        let pipe = || {
            let (reader, writer) = rustix::pipe::pipe_with(PipeFlags::CLOEXEC)?;
            // Where that is refused, the pieces are only smaller.
            let _ = rustix::pipe::fcntl_setpipe_size(&writer, PIECE as usize);
            io::Result::Ok(Pipe { reader, writer })
        };
        let spare = || PIPES.with_borrow_mut(Vec::pop).map_or_else(pipe, Ok);
        Ok(Self {
            head: buffers::take(),
            file,
            offset: 0,
            size,
            pipe: splices.then(spare).transpose()?,
            piped: 0,
            has_shrunk: false,
        })
    }

    /// Makes the next system calls, which block only if `socket` does. If it fails with
    /// `WouldBlock`, try again when the socket has room.
    pub fn attempt(&mut self, socket: BorrowedFd<'_>) -> io::Result<()> {
        if !self.head.is_empty() {
            if self.is_large() {
                set_tcp_cork(socket, true)?;
            }
            // The head waits in the socket for the body, so that both can share a packet.
            let (slices, flags) = (self.head.slices(), SendFlags::MORE | SendFlags::NOSIGNAL);
            let no_control = &mut SendAncillaryBuffer::default();
            let count = rustix::net::sendmsg(socket, &slices.map(IoSlice::new), no_control, flags)?;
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
    /// makes no short packet, and it gives way after each.
    pub(crate) fn is_large(&self) -> bool {
        self.size > PIECE
    }

    pub(crate) fn head(&mut self) -> &mut Out {
        &mut self.head
    }

    /// `None` unless it splices.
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

    /// Takes the count of the last call.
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

    /// The file ended before the length that its reply promised.
    pub(crate) fn has_shrunk(&self) -> bool {
        self.has_shrunk
    }

    /// For one that is done. Keeps what the next can use.
    pub(crate) fn finish(self) {
        buffers::give_back(self.head);
        PIPES
            .with_borrow_mut(|pipes| pipes.extend(self.pipe.filter(|_| pipes.len() < SPARE_PIPES)));
    }

    fn piece(&self) -> u32 {
        (self.size - self.offset).min(PIECE) as u32
    }
}
