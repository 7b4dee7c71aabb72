//! A connection as every front-end sees it: the shared state machine, with its clock, its
//! deadline and its file.

use std::fs::File;
use std::io;
use std::sync::atomic::Ordering;
use std::time::Duration;

use ioduel_common::{Connection, Context, Event, Output, Step, Waiting};

use crate::buffers::{self, Out};
use crate::server::Server;
use crate::watch::{Stamp, Watch};
use crate::{clock, files};

const LINGER_MILLIS: u64 = 2000;

/// What the front-end does once it has sent the output. These are [`Step`]s, less those that are
/// done the same way for every model.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Next {
    Read,
    Resume,
    Sleep(Duration),
    ReadFile {
        offset: u64,
        length: usize,
    },
    /// Shut down writing, then call [`Session::lingering`].
    Linger,
    Close,
}

pub(crate) struct Session {
    server: &'static Server,
    pub connection: Connection,
    pub next: Next,
    pub watch: Watch,
    pub file: Option<File>,
    /// The deadline of a wait that progress does not renew: for a head, or for the peer's hangup.
    fixed_deadline: Option<std::num::NonZeroU64>,
}

impl Session {
    pub fn new(server: &'static Server, watch: Watch) -> Self {
        let mut session = Self {
            server,
            connection: Connection::default(),
            next: Next::Read,
            watch,
            file: None,
            fixed_deadline: None,
        };
        session.stamp_wait(clock::millis());
        session
    }

    /// Reports a read's bytes; none is the end of the stream.
    #[inline]
    pub fn received(&mut self, data: &[u8]) -> Option<Out> {
        match &self.server.floor {
            _ if data.is_empty() => self.advance(Event::Eof),
            None => self.advance(Event::Data(data)),
            Some(reply) => {
                let mut out = buffers::take();
                out.put(reply);
                Some(out)
            }
        }
    }

    pub fn resume(&mut self) -> Option<Out> {
        self.advance(Event::Resume)
    }

    pub fn file_data(&mut self, chunk: io::Result<&[u8]>) -> Option<Out> {
        self.advance(Event::FileData(chunk))
    }

    pub fn lingering(&mut self) {
        self.next = Next::Read;
    }

    /// Reports a write of `count` bytes. Returns the output if some is left.
    #[inline]
    pub fn sent(&mut self, mut out: Out, count: usize) -> Option<Out> {
        out.advance(count);
        self.settle(out, clock::millis())
    }

    /// Returns what must be sent before `self.next` is done.
    fn advance(&mut self, event: Event<'_>) -> Option<Out> {
        self.watch.set(Stamp::WORKING);
        let (server, now, mut out) = (self.server, clock::millis(), buffers::take());
        let draining = server.draining.load(Ordering::Relaxed);
        let context = Context {
            handler: server.handler,
            date: &clock::date(now),
            draining,
        };
        let mut step = self.connection.advance(event, &mut out, &context);
        self.next = loop {
            step = match step {
                Step::Read => break Next::Read,
                Step::Resume => break Next::Resume,
                Step::Sleep(duration) => break Next::Sleep(duration),
                Step::Linger => break Next::Linger,
                Step::Close => break Next::Close,
                Step::ReadFile { offset, length } if !server.inline_files => {
                    break Next::ReadFile { offset, length };
                }
                Step::ReadFile { offset, length } => {
                    self.read_inline(offset, length, &mut out, &context)
                }
                Step::Open(path) => {
                    let size = server.root.open(&path).map(|(file, size)| {
                        self.file = Some(file);
                        size
                    });
                    self.connection
                        .advance(Event::Opened(size), &mut out, &context)
                }
            };
        };
        if self.file.is_some() && !self.connection.needs_file() {
            self.file = None;
        }
        // Not `now`: the handler may have taken longer than a timeout.
        self.settle(out, clock::millis())
    }

    fn read_inline(
        &mut self,
        offset: u64,
        length: usize,
        out: &mut Output,
        context: &Context<'_>,
    ) -> Step {
        let chunk = self
            .file
            .as_ref()
            .and_then(|file| files::read_at(file, offset, length).ok());
        self.connection.advance(
            Event::FileData(Ok(&chunk.unwrap_or_default())),
            out,
            context,
        )
    }

    #[inline]
    fn settle(&mut self, out: Out, now: u64) -> Option<Out> {
        if out.is_empty() {
            buffers::give_back(out);
            self.stamp_wait(now);
            return None;
        }
        self.fixed_deadline = None;
        self.watch
            .set(Stamp::new(now + self.server.idle_millis, true));
        Some(out)
    }

    #[inline]
    fn stamp_wait(&mut self, now: u64) {
        let (idle, header) = (self.server.idle_millis, self.server.header_millis);
        let mut fixed = |millis| {
            self.fixed_deadline
                .get_or_insert(std::num::NonZeroU64::MIN.saturating_add(now + millis))
                .get()
        };
        let stamp = match (self.next, self.connection.waiting()) {
            (Next::Read, Waiting::Request) => Stamp::new(now + idle, false),
            (Next::Read, Waiting::RestOfHead) => Stamp::new(fixed(header), false),
            (Next::Read, Waiting::Body) => Stamp::new(now + idle, true),
            (_, Waiting::Hangup) => Stamp::new(fixed(LINGER_MILLIS), true),
            _ => Stamp::WORKING,
        };
        self.watch.set(stamp);
    }
}
