//! The transitions: from input to requests, and from responses to output.

use std::io;
use std::mem::{self, MaybeUninit};
use std::time::Duration;

use super::step::{Context, Ending, Event, Step};
use crate::body::{Collector, OUT_OF_MEMORY};
use crate::event::no_events;
use crate::failure::UNAVAILABLE;
use crate::framing::{LAST_CHUNK, Persistence, ReplyMode, chunk};
use crate::handler::{Body, Response};
use crate::head::{self, Framing, Refusal};
use crate::later::BodyStream;
use crate::limits;
use crate::memory::Reservation;
use crate::output::{COPY_LIMIT, Output};
use crate::request::Request;
use crate::wire::put_head;

/// The most bytes of a file that one [`Step::ReadFile`] asks for.
const FILE_CHUNK: u64 = 64 * 1024;

/// How far a connection has come with its current request or reply.
pub(super) enum State {
    /// Before a head, of which `seen` bytes were found to be unfinished.
    Head {
        seen: usize,
    },
    /// Collecting the body of the request whose head is `head`.
    Upload {
        head: Vec<u8>,
        upload: Collector,
    },
    /// Waiting for a timer, for the handler, or for a file to open.
    Held(Response, ReplyMode),
    /// Sending `block` again and again, until `left` more bytes are out.
    Repeating {
        block: &'static [u8],
        left: u64,
        mode: ReplyMode,
    },
    File(FileReply),
    Streaming(BodyStream, ReplyMode),
    /// The caller sends a file's content itself, as with `sendfile`.
    Bypassed(ReplyMode),
}

impl Default for State {
    fn default() -> Self {
        Self::Head { seen: 0 }
    }
}

/// A file that is being sent chunk by chunk. The head goes out with the first, in one write.
pub(super) struct FileReply {
    response: Response,
    mode: ReplyMode,
    offset: u64,
    size: u64,
}

/// One run of the state machine over the input at hand. Its methods return the step to stop at, or
/// `None` to take the next request. The usual path is inlined into one function, as moving its
/// values between calls costs a quarter more.
pub(super) struct Pass<'a> {
    pub state: State,
    pub input: &'a [u8],
    pub out: &'a mut Output,
    pub context: &'a Context<'a>,
}

impl Pass<'_> {
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.input.is_empty() && matches!(self.state, State::Head { .. })
    }

    /// Takes requests until one has to wait.
    #[inline(never)]
    pub fn requests(&mut self) -> Step {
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
    pub fn proceed(&mut self, event: Event<'_>) -> Option<Step> {
        match (mem::take(&mut self.state), event) {
            (state @ State::Head { .. }, Event::Data(_) | Event::Resume) => {
                self.state = state;
                None
            }
            (State::Head { .. }, Event::Eof) if self.input.trim_ascii().is_empty() => {
                self.end(Ending::HungUp)
            }
            // A fault in a long unfinished line has not been looked for yet.
            (State::Head { .. }, Event::Eof) => match self.request() {
                Err(refusal) => self.refuse(refusal, self.input),
                Ok(_) => self.end(Ending::CutShort),
            },
            (State::Upload { .. }, Event::Eof) => self.end(Ending::CutShort),
            (State::Upload { head, upload }, Event::Data(_) | Event::Resume) => {
                self.upload(head, upload)
            }
            (State::Held(response, mode), Event::Resume) => self.answer(response, mode),
            (State::Held(response, mode), Event::Opened(size)) => self.opened(response, mode, size),
            (State::Repeating { block, left, mode }, Event::Resume) => {
                self.repeat(block, left, mode)
            }
            (State::File(file), Event::Resume) => self.read_file(file),
            (State::File(file), Event::FileData(chunk)) => self.file_data(file, chunk),
            (State::File(file), Event::FileBypassed) => {
                put_head(
                    self.out,
                    &file.response,
                    file.size,
                    file.mode,
                    self.context.date,
                );
                self.stop(State::Bypassed(file.mode), Step::Resume)
            }
            (State::Bypassed(mode), Event::Resume) => self.finish(mode),
            (State::Streaming(pieces, mode), Event::Resume) => self.stream(pieces, mode),
            (_, event) => panic!("{event:?} is not an outcome of the last step"),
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
            head::parse(input, &mut slots, self.context.is_secure)?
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
            let request = Request {
                body,
                ..head.request
            };
            return Ok(self.answer(self.context.handler.handle(&request), head.mode));
        }
        self.input = rest;
        Ok(self.upload(
            head_bytes.to_vec(),
            Collector::new(head.framing, Some(Reservation::new(self.context.uploads))),
        ))
    }

    #[inline(never)]
    fn upload(&mut self, head: Vec<u8>, mut upload: Collector) -> Option<Step> {
        match upload.feed(&mut self.input) {
            Ok(false) => self.stop(State::Upload { head, upload }, Step::Read),
            Ok(true) => {
                let mut slots = [const { MaybeUninit::uninit() }; limits::HEADERS];
                let Ok(Some(head)) = head::parse(&head, &mut slots, self.context.is_secure) else {
                    unreachable!("it parsed before")
                };
                let body = bytes::Bytes::from(upload.body);
                let mut response = self.context.handler.handle(&Request {
                    body: &body,
                    collected: Some(&body),
                    ..head.request
                });
                // The reservation lasts until the reply is sent: otherwise clients that never read
                // their echoes would hold memory without bound.
                match (&mut response.body, upload.reservation) {
                    (Body::Memory(reply), Some(reservation)) if reply.len() > COPY_LIMIT => {
                        *reply = reservation.attach_to(mem::take(reply));
                    }
                    (Body::Later(later), reservation) => later.hold(reservation),
                    _ => {}
                }
                self.answer(response, head.mode)
            }
            Err(refusal) => self.refuse(refusal, &head),
        }
    }

    #[inline(always)]
    fn answer(&mut self, mut response: Response, mode: ReplyMode) -> Option<Step> {
        if let Some(reason) = response.headers.as_ref().and_then(|headers| headers.fault) {
            response = Response::error(500, reason);
        }
        match mem::take(&mut response.delay) {
            Duration::ZERO => self.reply(response, mode),
            delay => self.stop(State::Held(response, mode), Step::Sleep(delay)),
        }
    }

    #[inline(always)]
    fn reply(&mut self, mut response: Response, mut mode: ReplyMode) -> Option<Step> {
        if self.context.draining {
            mode.persistence = Persistence::Close;
        }
        let length = match &mut response.body {
            Body::Fixed(body) => body.len() as u64,
            Body::Memory(body) => body.len() as u64,
            Body::Repeated { length, .. } => *length,
            Body::HeadOnly(_) => 0,
            Body::Later(_) => return self.stop(State::Held(response, mode), Step::AwaitHandler),
            Body::Stream(_) | Body::Events => return self.start_stream(response, mode),
            Body::File(path) => {
                let step = Step::Open(mem::take(path));
                return self.stop(State::Held(response, mode), step);
            }
        };
        if put_head(self.out, &response, length, mode, self.context.date) {
            match response.body {
                Body::Fixed(body) => self.out.put_fixed(body),
                Body::Memory(body) => self.out.put_body(body),
                Body::Repeated { block, .. } => return self.repeat(block, length, mode),
                _ => {}
            }
        }
        self.finish(mode)
    }

    #[inline(never)]
    fn start_stream(&mut self, mut response: Response, mut mode: ReplyMode) -> Option<Step> {
        let is_events = matches!(response.body, Body::Events);
        if is_events && !self.context.has_events {
            return self.reply(no_events().into(), mode);
        }
        if (is_events || !mode.takes_chunks) && !mode.head_only {
            mode.persistence = Persistence::Close;
        }
        // `put_head` has a fast path for responses without headers, which knows nothing of chunks.
        response.headers.get_or_insert_default();
        let has_body = put_head(self.out, &response, u64::MAX, mode, self.context.date);
        match response.body {
            _ if !has_body => self.finish(mode),
            Body::Stream(pieces) => self.stop(State::Streaming(pieces, mode), Step::AwaitHandler),
            _ => {
                self.input = &[];
                let chunked = mode.takes_chunks;
                self.stop(State::default(), Step::Subscribe { chunked })
            }
        }
    }

    fn stream(&mut self, mut pieces: BodyStream, mode: ReplyMode) -> Option<Step> {
        match pieces.take() {
            // An empty chunk would end the body.
            Some(piece) if piece.is_empty() => {}
            Some(piece) if mode.takes_chunks => self.out.put_body(chunk(&piece)),
            Some(piece) => self.out.put_body(piece),
            None => {
                self.out
                    .put(if mode.takes_chunks { LAST_CHUNK } else { b"" });
                return self.finish(mode);
            }
        }
        self.stop(State::Streaming(pieces, mode), Step::AwaitHandler)
    }

    fn repeat(&mut self, block: &'static [u8], left: u64, mode: ReplyMode) -> Option<Step> {
        let length = left.min(block.len() as u64);
        self.out.put_fixed(&block[..length as usize]);
        match left - length {
            0 => self.finish(mode),
            left => self.stop(State::Repeating { block, left, mode }, Step::Resume),
        }
    }

    #[inline(never)]
    fn opened(
        &mut self,
        response: Response,
        mode: ReplyMode,
        size: io::Result<u64>,
    ) -> Option<Step> {
        use io::ErrorKind::{InvalidFilename, NotADirectory, NotFound, PermissionDenied};
        match size {
            Ok(size) if size == 0 || mode.head_only => {
                put_head(self.out, &response, size, mode, self.context.date);
                self.finish(mode)
            }
            Ok(size) => self.read_file(FileReply {
                response,
                mode,
                offset: 0,
                size,
            }),
            Err(error)
                if matches!(
                    error.kind(),
                    NotFound | NotADirectory | InvalidFilename | PermissionDenied
                ) =>
            {
                self.reply(
                    Response::error(404, "no such readable file under --root"),
                    mode,
                )
            }
            Err(error) => self.reply(file_error(503, "open", &error), mode),
        }
    }

    fn read_file(&mut self, file: FileReply) -> Option<Step> {
        let step = Step::ReadFile {
            offset: file.offset,
            length: (file.size - file.offset).min(FILE_CHUNK) as usize,
        };
        self.stop(State::File(file), step)
    }

    fn file_data(&mut self, mut file: FileReply, chunk: io::Result<&[u8]>) -> Option<Step> {
        let chunk = match chunk {
            Err(error) if file.offset == 0 => {
                return self.reply(file_error(500, "read", &error), file.mode);
            }
            Err(_) => return self.end(Ending::FileUnreadable),
            Ok([]) => return self.end(Ending::FileShrank),
            Ok(chunk) => chunk,
        };
        if file.offset == 0 {
            let date = self.context.date;
            put_head(self.out, &file.response, file.size, file.mode, date);
        }
        self.out.put(chunk);
        file.offset += chunk.len() as u64;
        if file.offset < file.size {
            self.stop(State::File(file), Step::Resume)
        } else {
            self.finish(file.mode)
        }
    }

    #[inline(always)]
    fn finish(&mut self, mode: ReplyMode) -> Option<Step> {
        if mode.persistence != Persistence::Close {
            None
        } else if self.input.is_empty() && !self.context.draining {
            self.end(Ending::AsAsked)
        } else {
            self.end(Ending::Early)
        }
    }

    #[cold]
    fn refuse(&mut self, refusal: Refusal, request: &[u8]) -> Option<Step> {
        let mode = ReplyMode {
            head_only: request.starts_with(b"HEAD "),
            persistence: Persistence::Close,
            takes_chunks: false,
        };
        self.reply(Response::error(refusal.0, refusal.1), mode);
        self.end(match refusal {
            OUT_OF_MEMORY => Ending::OutOfMemory,
            _ => Ending::Refused,
        })
    }

    fn end(&mut self, ending: Ending) -> Option<Step> {
        self.input = &[];
        self.stop(State::default(), Step::End(ending))
    }

    fn stop(&mut self, state: State, step: Step) -> Option<Step> {
        self.state = state;
        Some(step)
    }
}

/// The reply when `action` on a file has failed. An `Unsupported` error that is not the kernel's
/// means that the model has no file I/O.
fn file_error(status: u16, action: &str, error: &io::Error) -> Response {
    if error.kind() == io::ErrorKind::Unsupported && error.raw_os_error().is_none() {
        Response::error(501, format_args!("{UNAVAILABLE}this model has no file I/O"))
    } else {
        Response::error(status, format_args!("cannot {action} the file: {error}"))
    }
}
