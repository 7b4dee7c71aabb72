//! One connection's state machine.

use std::io;
use std::mem::{self, MaybeUninit};
use std::path::PathBuf;
use std::time::Duration;

use crate::body::Upload;
use crate::handler::{Body, Handler, Request, Response};
use crate::head::{self, Framing, Refusal};
use crate::limits;
use crate::output::Output;
use crate::wire::{Persistence, Terms, put_head};

const FILE_CHUNK: u64 = 64 * 1024;

/// Past this many early bytes, the caller should stop receiving.
const STASH_FULL: usize = 64 * 1024;

/// A reply up to this size has left the socket before a stray byte could reset it.
const PROMPT_REPLY: u64 = 8 * 1024;

/// What happened: the outcome of the last [`Step`].
pub enum Event<'a> {
    Data(&'a [u8]),
    Eof,
    Resume,
    /// The file's size.
    Opened(io::Result<u64>),
    FileData(io::Result<&'a [u8]>),
}

/// What the caller does next, once it has flushed the output.
#[derive(Debug, PartialEq)]
pub enum Step {
    /// Read; report [`Event::Data`] or [`Event::Eof`].
    Read,
    /// Report [`Event::Resume`]: there is more to send.
    Resume,
    /// Wait, then report [`Event::Resume`].
    Sleep(Duration),
    /// Open this file under the root; report [`Event::Opened`]. No flush is needed first.
    Open(PathBuf),
    /// Read from the open file; report [`Event::FileData`]. No flush is needed first.
    ReadFile {
        offset: u64,
        length: usize,
    },
    /// Shut down writing, then go on as for `Read`. Closing on unread input would send a reset,
    /// which can swallow the reply.
    Linger,
    Close,
}

/// What a read is waiting for, and so which timeout applies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Waiting {
    Request,
    RestOfHead,
    Body,
    Hangup,
}

/// What the caller brings to each event.
pub struct Context<'a> {
    pub handler: &'a dyn Handler,
    /// The time, as the `Date` header spells it.
    pub date: &'a [u8; 29],
    /// The server is stopping: the next reply is the connection's last.
    pub draining: bool,
}

/// The caller has one rule: **flush the output, then do the step**, then report what happened.
/// It starts with [`Step::Read`].
///
/// Input is parsed where it lies. Between requests a connection holds no memory of its own.
#[derive(Default)]
pub struct Connection {
    busy: Option<Box<Busy>>,
}

#[derive(Default)]
struct Busy {
    state: State,
    /// Input that has not been used, from `used` on.
    stash: Vec<u8>,
    used: usize,
}

enum State {
    /// Before a head, of which `seen` bytes were found to be unfinished.
    Head {
        seen: usize,
    },
    Upload {
        head: Vec<u8>,
        upload: Upload,
    },
    /// Waiting for a timer, or for a file to open.
    Held(Response, Terms),
    Repeating {
        block: &'static [u8],
        left: u64,
        terms: Terms,
    },
    /// The head goes out with the first chunk, in one write.
    File {
        response: Response,
        terms: Terms,
        offset: u64,
        size: u64,
    },
    Lingering,
}

impl Default for State {
    fn default() -> Self {
        Self::Head { seen: 0 }
    }
}

impl Connection {
    #[inline]
    pub fn advance(&mut self, event: Event<'_>, out: &mut Output, context: &Context<'_>) -> Step {
        let (None, Event::Data(input)) = (&self.busy, &event) else {
            return self.go_on(event, out, context);
        };
        let mut pass = Pass {
            state: State::default(),
            input,
            out,
            context,
        };
        let step = pass.requests();
        match pass.state {
            State::Head { .. } if pass.input.is_empty() => {}
            state => self.set_aside(state, pass.input),
        }
        step
    }

    fn set_aside(&mut self, state: State, input: &[u8]) {
        self.busy = Some(Box::new(Busy {
            state,
            stash: input.to_vec(),
            used: 0,
        }));
    }

    /// Every event but new bytes on an idle connection.
    fn go_on(&mut self, event: Event<'_>, out: &mut Output, context: &Context<'_>) -> Step {
        let mut busy = self.busy.take().unwrap_or_default();
        let direct = match event {
            Event::Data(data) if busy.used == busy.stash.len() => Some(data),
            Event::Data(data) => {
                busy.keep(data);
                None
            }
            _ => None,
        };
        let input = direct.unwrap_or(&busy.stash[busy.used..]);
        let mut pass = Pass {
            state: mem::take(&mut busy.state),
            input,
            out,
            context,
        };
        let step = pass.proceed(event).unwrap_or_else(|| pass.requests());
        if !pass.is_idle() {
            let (state, unused) = (pass.state, pass.input.len());
            busy.state = state;
            match direct {
                Some(data) => busy.keep(&data[data.len() - unused..]),
                None => busy.used = busy.stash.len() - unused,
            }
            self.busy = Some(busy);
        }
        step
    }

    /// Keeps bytes that arrived while no read was asked for, as multishot receive delivers them.
    /// In place of the next read, report [`Event::Resume`].
    pub fn stash(&mut self, data: &[u8]) {
        self.busy.get_or_insert_default().keep(data);
    }

    pub fn stash_is_full(&self) -> bool {
        self.busy
            .as_ref()
            .is_some_and(|busy| busy.stash.len() - busy.used >= STASH_FULL)
    }

    /// Whether the file that was last opened will be read again.
    #[inline]
    pub fn needs_file(&self) -> bool {
        self.busy
            .as_ref()
            .is_some_and(|busy| matches!(busy.state, State::File { .. }))
    }

    #[inline]
    pub fn waiting(&self) -> Waiting {
        match self.busy.as_ref().map(|busy| &busy.state) {
            None => Waiting::Request,
            Some(State::Head { .. }) => Waiting::RestOfHead,
            Some(State::Lingering) => Waiting::Hangup,
            Some(_) => Waiting::Body,
        }
    }
}

impl Busy {
    fn keep(&mut self, data: &[u8]) {
        self.stash.drain(..mem::take(&mut self.used));
        self.stash.extend_from_slice(data);
    }
}

/// One call's work. Its methods return the step to stop at, or `None` to take the next request.
/// The usual path is inlined into one function, as moving its values between calls costs a quarter more.
struct Pass<'a> {
    state: State,
    input: &'a [u8],
    out: &'a mut Output,
    context: &'a Context<'a>,
}

impl Pass<'_> {
    #[inline]
    fn is_idle(&self) -> bool {
        self.input.is_empty() && matches!(self.state, State::Head { .. })
    }

    /// Takes requests until one has to wait.
    #[inline(never)]
    fn requests(&mut self) -> Step {
        loop {
            if self.input.is_empty() {
                return Step::Read;
            } else if self.out.is_full() {
                return Step::Resume;
            }
            let stop = self.request();
            if let Some(step) = stop.unwrap_or_else(|refusal| self.refuse(refusal, self.input)) {
                return step;
            }
        }
    }

    /// Goes on with the request or reply that an earlier call left unfinished.
    #[inline(never)]
    fn proceed(&mut self, event: Event<'_>) -> Option<Step> {
        match (mem::take(&mut self.state), event) {
            (state @ State::Head { .. }, Event::Data(_) | Event::Resume) => {
                self.state = state;
                None
            }
            // A fault in a long unfinished line has not been looked for yet.
            (State::Head { .. }, Event::Eof) => {
                if let Err(refusal) = self.request() {
                    self.refuse(refusal, self.input);
                }
                Some(Step::Close)
            }
            (State::Lingering, Event::Data(_) | Event::Resume) => self.linger(Step::Read),
            (State::Upload { head, upload }, Event::Data(_) | Event::Resume) => {
                self.upload(head, upload)
            }
            (State::Held(response, terms), Event::Resume) => self.reply(response, terms),
            (State::Held(response, terms), Event::Opened(size)) => {
                self.opened(response, terms, size)
            }
            (State::Repeating { block, left, terms }, Event::Resume) => {
                self.repeat(block, left, terms)
            }
            (state @ State::File { offset, size, .. }, Event::Resume) => {
                self.stop(state, read_file(offset, size))
            }
            (
                State::File {
                    response,
                    terms,
                    offset,
                    size,
                },
                Event::FileData(Ok(chunk @ [_, ..])),
            ) => {
                if offset == 0 {
                    put_head(self.out, &response, size, terms, self.context.date);
                }
                self.out.put(chunk);
                match offset + chunk.len() as u64 {
                    offset if offset < size => self.stop(
                        State::File {
                            response,
                            terms,
                            offset,
                            size,
                        },
                        Step::Resume,
                    ),
                    _ => self.finish(terms, size),
                }
            }
            // The peer has gone, or a file shrank and its promised length cannot be kept.
            _ => Some(Step::Close),
        }
    }

    #[inline(always)]
    fn request(&mut self) -> Result<Option<Step>, Refusal> {
        let input = self.input;
        let seen = if let State::Head { seen } = &mut self.state {
            mem::take(seen)
        } else {
            0
        };
        let mut slots = [const { MaybeUninit::uninit() }; limits::HEADERS];
        let parsed = if head::worth_parsing(input, seen) {
            head::parse(input, &mut slots)?
        } else {
            None
        };
        let Some(head) = parsed else {
            return Ok(self.stop(State::Head { seen: input.len() }, Step::Read));
        };
        let (head_bytes, rest) = input.split_at(head.length);
        if head.expects_continue && !matches!(head.framing, Framing::Length(0)) {
            self.out.put(b"HTTP/1.1 100 Continue\r\n\r\n");
        }
        if let Framing::Length(length) = head.framing
            && let Some((body, rest)) = rest.split_at_checked(length)
        {
            self.input = rest;
            return Ok(self.answer(
                &Request {
                    body,
                    ..head.request
                },
                head.terms,
            ));
        }
        self.input = rest;
        Ok(self.upload(head_bytes.to_vec(), Upload::new(head.framing)))
    }

    #[inline(never)]
    fn upload(&mut self, head: Vec<u8>, mut upload: Upload) -> Option<Step> {
        match upload.feed(&mut self.input) {
            Ok(false) => self.stop(State::Upload { head, upload }, Step::Read),
            Ok(true) => {
                let mut slots = [const { MaybeUninit::uninit() }; limits::HEADERS];
                let Ok(Some(head)) = head::parse(&head, &mut slots) else {
                    unreachable!("it parsed before")
                };
                self.answer(
                    &Request {
                        body: &upload.body,
                        ..head.request
                    },
                    head.terms,
                )
            }
            Err(refusal) => self.refuse(refusal, &head),
        }
    }

    #[inline(always)]
    fn answer(&mut self, request: &Request<'_>, terms: Terms) -> Option<Step> {
        let response = self.context.handler.handle(request);
        match response.delay {
            Duration::ZERO => self.reply(response, terms),
            delay => self.stop(State::Held(response, terms), Step::Sleep(delay)),
        }
    }

    #[inline(always)]
    fn reply(&mut self, mut response: Response, mut terms: Terms) -> Option<Step> {
        if self.context.draining {
            terms.persistence = Persistence::Close;
        }
        let length = match &mut response.body {
            Body::Fixed(body) => body.len() as u64,
            Body::Memory(body) => body.len() as u64,
            Body::Repeated { length, .. } => *length,
            Body::File(path) => {
                let step = Step::Open(mem::take(path));
                return self.stop(State::Held(response, terms), step);
            }
        };
        if put_head(self.out, &response, length, terms, self.context.date) {
            match response.body {
                Body::Fixed(body) => self.out.put_fixed(body),
                Body::Memory(body) => self.out.put_body(body),
                Body::Repeated { block, .. } => return self.repeat(block, length, terms),
                Body::File(_) => {}
            }
        }
        self.finish(terms, length)
    }

    fn repeat(&mut self, block: &'static [u8], left: u64, terms: Terms) -> Option<Step> {
        let length = left.min(block.len() as u64);
        self.out.put_fixed(&block[..length as usize]);
        match left - length {
            0 => self.finish(terms, length),
            left => self.stop(State::Repeating { block, left, terms }, Step::Resume),
        }
    }

    #[inline(never)]
    fn opened(&mut self, response: Response, terms: Terms, size: io::Result<u64>) -> Option<Step> {
        use io::ErrorKind::{InvalidFilename, NotADirectory, NotFound, PermissionDenied};
        match size {
            Ok(size) if size == 0 || terms.head_only => {
                put_head(self.out, &response, size, terms, self.context.date);
                self.finish(terms, 0)
            }
            Ok(size) => self.stop(
                State::File {
                    response,
                    terms,
                    offset: 0,
                    size,
                },
                read_file(0, size),
            ),
            Err(error)
                if matches!(
                    error.kind(),
                    NotFound | NotADirectory | InvalidFilename | PermissionDenied
                ) =>
            {
                self.reply(
                    Response::error(404, "no such readable file under --root"),
                    terms,
                )
            }
            Err(error) => self.reply(
                Response::error(503, format_args!("cannot open the file: {error}")),
                terms,
            ),
        }
    }

    #[inline(always)]
    fn finish(&mut self, terms: Terms, length: u64) -> Option<Step> {
        if terms.persistence != Persistence::Close {
            None
        } else if self.input.is_empty() && length <= PROMPT_REPLY && !self.context.draining {
            // The client said that this was its last request, and has kept its word so far.
            Some(Step::Close)
        } else {
            self.linger(Step::Linger)
        }
    }

    #[cold]
    fn refuse(&mut self, Refusal(status, reason): Refusal, request: &[u8]) -> Option<Step> {
        let terms = Terms {
            head_only: request.starts_with(b"HEAD "),
            persistence: Persistence::Close,
        };
        self.reply(Response::error(status, reason), terms);
        self.linger(Step::Linger)
    }

    fn linger(&mut self, step: Step) -> Option<Step> {
        self.input = &[];
        self.stop(State::Lingering, step)
    }

    fn stop(&mut self, state: State, step: Step) -> Option<Step> {
        self.state = state;
        Some(step)
    }
}

fn read_file(offset: u64, size: u64) -> Step {
    Step::ReadFile {
        offset,
        length: (size - offset).min(FILE_CHUNK) as usize,
    }
}
