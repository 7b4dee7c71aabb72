//! The transitions: from input to requests, and from responses to output.

use std::io;
use std::mem::{self, MaybeUninit};
use std::time::Duration;

use super::step::{Context, Ending, Event, Step};
use crate::body::Collector;
use crate::event::no_events;
use crate::failure::UNAVAILABLE;
use crate::handler::{Body, Request, Response};
use crate::head::{self, Framing, Refusal};
use crate::later::Pieces;
use crate::limits;
use crate::output::{COPY_LIMIT, Output};
use crate::upload_memory::Claim;
use crate::wire::{LAST_CHUNK, Persistence, Terms, chunk, put_head};

const FILE_CHUNK: u64 = 64 * 1024;

pub(super) enum State {
    /// Before a head, of which `seen` bytes were found to be unfinished.
    Head {
        seen: usize,
    },
    Upload {
        head: Vec<u8>,
        upload: Collector,
    },
    /// Waiting for a timer, for the handler, or for a file to open.
    Held(Response, Terms),
    Repeating {
        block: &'static [u8],
        left: u64,
        terms: Terms,
    },
    File(FileReply),
    Streaming(Pieces, Terms),
    /// The caller sends the body.
    Bypassed(Terms),
}

impl Default for State {
    fn default() -> Self {
        Self::Head { seen: 0 }
    }
}

/// The head goes out with the first chunk, in one write.
pub(super) struct FileReply {
    response: Response,
    terms: Terms,
    offset: u64,
    size: u64,
}

/// One call's work. Its methods return the step to stop at, or `None` to take the next request.
/// The usual path is inlined into one function, as moving its values between calls costs a quarter more.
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
            (State::Held(response, terms), Event::Resume) => self.answer(response, terms),
            (State::Held(response, terms), Event::Opened(size)) => {
                self.opened(response, terms, size)
            }
            (State::Repeating { block, left, terms }, Event::Resume) => {
                self.repeat(block, left, terms)
            }
            (State::File(file), Event::Resume) => self.read_file(file),
            (State::File(file), Event::FileData(chunk)) => self.file_data(file, chunk),
            (State::File(file), Event::FileBypassed) => {
                put_head(
                    self.out,
                    &file.response,
                    file.size,
                    file.terms,
                    self.context.date,
                );
                self.stop(State::Bypassed(file.terms), Step::Resume)
            }
            (State::Bypassed(terms), Event::Resume) => self.finish(terms),
            (State::Streaming(pieces, terms), Event::Resume) => self.stream(pieces, terms),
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
            let request = Request {
                body,
                ..head.request
            };
            return Ok(self.answer(self.context.handler.handle(&request), head.terms));
        }
        self.input = rest;
        Ok(self.upload(
            head_bytes.to_vec(),
            Collector::new(head.framing, Some(Claim::new(self.context.uploads))),
        ))
    }

    #[inline(never)]
    fn upload(&mut self, head: Vec<u8>, mut upload: Collector) -> Option<Step> {
        match upload.feed(&mut self.input) {
            Ok(false) => self.stop(State::Upload { head, upload }, Step::Read),
            Ok(true) => {
                let mut slots = [const { MaybeUninit::uninit() }; limits::HEADERS];
                let Ok(Some(head)) = head::parse(&head, &mut slots) else {
                    unreachable!("it parsed before")
                };
                let mut response = self.context.handler.handle(&Request {
                    body: &upload.body,
                    ..head.request
                });
                // Or clients that never read their echoes would hold memory without bound.
                match (&mut response.body, upload.claim) {
                    (Body::Memory(reply), Some(claim)) if reply.len() > COPY_LIMIT => {
                        *reply = claim.attach_to(mem::take(reply));
                    }
                    (Body::Later(later), claim) => later.hold(claim),
                    _ => {}
                }
                self.answer(response, head.terms)
            }
            Err(refusal) => self.refuse(refusal, &head),
        }
    }

    #[inline(always)]
    fn answer(&mut self, mut response: Response, terms: Terms) -> Option<Step> {
        if let Some(reason) = response.headers.as_ref().and_then(|headers| headers.fault) {
            response = Response::error(500, reason);
        }
        match mem::take(&mut response.delay) {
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
            Body::Withheld(_) => 0,
            Body::Later(_) => return self.stop(State::Held(response, terms), Step::AwaitHandler),
            Body::Stream(_) | Body::Events => return self.start_stream(response, terms),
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
                _ => {}
            }
        }
        self.finish(terms)
    }

    #[inline(never)]
    fn start_stream(&mut self, mut response: Response, mut terms: Terms) -> Option<Step> {
        let is_events = matches!(response.body, Body::Events);
        if is_events && !self.context.has_events {
            return self.reply(no_events().into(), terms);
        }
        if (is_events || !terms.takes_chunks) && !terms.head_only {
            terms.persistence = Persistence::Close;
        }
        // With headers, a head takes the path that knows of chunks.
        response.headers.get_or_insert_default();
        let has_body = put_head(self.out, &response, u64::MAX, terms, self.context.date);
        match response.body {
            _ if !has_body => self.finish(terms),
            Body::Stream(pieces) => self.stop(State::Streaming(pieces, terms), Step::AwaitHandler),
            _ => {
                self.input = &[];
                let chunked = terms.takes_chunks;
                self.stop(State::default(), Step::Subscribe { chunked })
            }
        }
    }

    fn stream(&mut self, mut pieces: Pieces, terms: Terms) -> Option<Step> {
        match pieces.take() {
            // An empty chunk would end the body.
            Some(piece) if piece.is_empty() => {}
            Some(piece) if terms.takes_chunks => self.out.put_body(chunk(&piece)),
            Some(piece) => self.out.put_body(piece),
            None => {
                self.out
                    .put(if terms.takes_chunks { LAST_CHUNK } else { b"" });
                return self.finish(terms);
            }
        }
        self.stop(State::Streaming(pieces, terms), Step::AwaitHandler)
    }

    fn repeat(&mut self, block: &'static [u8], left: u64, terms: Terms) -> Option<Step> {
        let length = left.min(block.len() as u64);
        self.out.put_fixed(&block[..length as usize]);
        match left - length {
            0 => self.finish(terms),
            left => self.stop(State::Repeating { block, left, terms }, Step::Resume),
        }
    }

    #[inline(never)]
    fn opened(&mut self, response: Response, terms: Terms, size: io::Result<u64>) -> Option<Step> {
        use io::ErrorKind::{InvalidFilename, NotADirectory, NotFound, PermissionDenied};
        match size {
            Ok(size) if size == 0 || terms.head_only => {
                put_head(self.out, &response, size, terms, self.context.date);
                self.finish(terms)
            }
            Ok(size) => self.read_file(FileReply {
                response,
                terms,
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
                    terms,
                )
            }
            Err(error) if error.kind() == io::ErrorKind::Unsupported => {
                let reason = format_args!("{UNAVAILABLE}this model has no file I/O");
                self.reply(Response::error(501, reason), terms)
            }
            Err(error) => self.reply(
                Response::error(503, format_args!("cannot open the file: {error}")),
                terms,
            ),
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
                let reason = format_args!("cannot read the file: {error}");
                return self.reply(Response::error(500, reason), file.terms);
            }
            Err(_) => return self.end(Ending::FileUnreadable),
            Ok([]) => return self.end(Ending::FileShrank),
            Ok(chunk) => chunk,
        };
        if file.offset == 0 {
            let date = self.context.date;
            put_head(self.out, &file.response, file.size, file.terms, date);
        }
        self.out.put(chunk);
        file.offset += chunk.len() as u64;
        if file.offset < file.size {
            self.stop(State::File(file), Step::Resume)
        } else {
            self.finish(file.terms)
        }
    }

    #[inline(always)]
    fn finish(&mut self, terms: Terms) -> Option<Step> {
        if terms.persistence != Persistence::Close {
            None
        } else if self.input.is_empty() && !self.context.draining {
            self.end(Ending::AsAsked)
        } else {
            self.end(Ending::Early)
        }
    }

    #[cold]
    fn refuse(&mut self, Refusal(status, reason): Refusal, request: &[u8]) -> Option<Step> {
        let terms = Terms {
            head_only: request.starts_with(b"HEAD "),
            persistence: Persistence::Close,
            takes_chunks: false,
        };
        self.reply(Response::error(status, reason), terms);
        self.end(Ending::Refused)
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
