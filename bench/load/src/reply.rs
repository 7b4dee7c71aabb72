//! Finds where HTTP/1.x replies end (RFC 9112, section 6.3), however their bytes are split.

use std::mem::{self, MaybeUninit};

/// The most that is ever buffered: one head, chunk-size line or trailer line.
pub const MAX_HEAD: usize = 64 << 10;
pub const MAX_HEADERS: usize = 256;

/// A complete final reply.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CompleteReply {
    pub status: u16,
    /// Bytes of content, without chunk framing.
    pub length: u64,
    /// The connection carries no further reply.
    pub closes: bool,
}

/// Why a reply cannot be parsed. After a fault, the start of the next reply cannot be found.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Malformed,
    Oversized,
}

/// Which part of a reply the next byte belongs to. A number is the count of content bytes left.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum State {
    #[default]
    Head,
    Body(u64),
    UntilClose,
    ChunkSize,
    Chunk(u64),
    ChunkEnd,
    Trailer,
    Done,
}

/// An incremental parser of the replies on one connection. It keeps no content.
#[derive(Default)]
pub struct Parser {
    state: State,
    /// The start of an unfinished head or line.
    partial: Vec<u8>,
    reply: CompleteReply,
}

impl Parser {
    /// Consumes `input` up to the end of one reply, or all of it. `content` sees the body.
    #[inline]
    pub fn feed(
        &mut self,
        input: &mut &[u8],
        to_head_request: bool,
        mut content: impl FnMut(&[u8]),
    ) -> Result<Option<CompleteReply>, Fault> {
        while self.state != State::Done && !input.is_empty() {
            match self.state {
                State::Head => self.head(input, to_head_request)?,
                State::ChunkSize | State::ChunkEnd | State::Trailer => self.line(input)?,
                _ => {
                    let count = self.skippable().min(input.len() as u64);
                    content(&input[..count as usize]);
                    *input = &input[count as usize..];
                    self.pass(count);
                }
            }
        }
        Ok(self.finished())
    }

    /// How many of the coming bytes are content, which need not be looked at.
    #[inline]
    pub fn skippable(&self) -> u64 {
        match self.state {
            State::Body(left) | State::Chunk(left) => left,
            State::UntilClose => u64::MAX,
            _ => 0,
        }
    }

    /// Accounts for `count` bytes, at most [`Parser::skippable`], that were discarded unread.
    pub fn skip(&mut self, count: u64) -> Option<CompleteReply> {
        self.pass(count);
        self.finished()
    }

    /// The status of the reply whose body is being read.
    pub fn status(&self) -> Option<u16> {
        (self.state != State::Head).then_some(self.reply.status)
    }

    /// The reply, if an orderly close is what ends it.
    pub fn end_of_stream(&self) -> Option<CompleteReply> {
        (self.state == State::UntilClose).then_some(self.reply)
    }

    #[inline]
    fn pass(&mut self, count: u64) {
        self.reply.length += count;
        self.state = match self.state {
            State::Body(left) if left > count => State::Body(left - count),
            State::Body(_) => State::Done,
            State::Chunk(left) if left > count => State::Chunk(left - count),
            State::Chunk(_) => State::ChunkEnd,
            state => state,
        };
    }

    #[inline]
    fn finished(&mut self) -> Option<CompleteReply> {
        (self.state == State::Done).then(|| {
            self.state = State::Head;
            self.reply
        })
    }

    fn head(&mut self, input: &mut &[u8], to_head_request: bool) -> Result<(), Fault> {
        let held = self.partial.len();
        let fresh = &input[..input.len().min(MAX_HEAD - held)];
        let bytes = if held == 0 {
            fresh
        } else {
            self.partial.extend(fresh);
            &self.partial
        };
        let mut headers = [const { MaybeUninit::uninit() }; MAX_HEADERS];
        let mut head = httparse::Response::new(&mut []);
        let parsed = httparse::ParserConfig::default()
            .allow_obsolete_multiline_headers_in_responses(true)
            .parse_response_with_uninit_headers(&mut head, bytes, &mut headers);
        match parsed {
            Ok(httparse::Status::Complete(length)) => {
                (self.reply, self.state) = framing(&head, to_head_request)?;
                self.partial.clear();
                *input = &input[length - held..];
            }
            Ok(httparse::Status::Partial) if bytes.len() < MAX_HEAD => {
                if held == 0 {
                    self.partial.extend(fresh);
                }
                *input = &[];
            }
            Ok(_) | Err(httparse::Error::TooManyHeaders) => return Err(Fault::Oversized),
            Err(_) => return Err(Fault::Malformed),
        }
        Ok(())
    }

    /// One line of chunk framing.
    fn line(&mut self, input: &mut &[u8]) -> Result<(), Fault> {
        let end = input.iter().position(|&byte| byte == b'\n');
        let fresh;
        (fresh, *input) = input.split_at(end.map_or(input.len(), |end| end + 1));
        if self.partial.len() + fresh.len() > MAX_HEAD {
            return Err(Fault::Oversized);
        }
        self.partial.extend(fresh);
        if end.is_none() {
            return Ok(());
        }
        self.state = match (mem::take(&mut self.state), self.partial.as_slice()) {
            (State::ChunkEnd, b"\r\n") => State::ChunkSize,
            (State::Trailer, b"\r\n" | b"\n") => State::Done,
            (State::Trailer, _) => State::Trailer,
            // httparse alone would read an empty line as size zero.
            (State::ChunkSize, line @ [first, ..]) if first.is_ascii_hexdigit() => {
                match httparse::parse_chunk_size(line) {
                    Ok(httparse::Status::Complete((_, 0))) => State::Trailer,
                    Ok(httparse::Status::Complete((_, size))) => State::Chunk(size),
                    _ => return Err(Fault::Malformed),
                }
            }
            _ => return Err(Fault::Malformed),
        };
        self.partial.clear();
        Ok(())
    }
}

/// What a head says of its body and its connection.
#[inline]
fn framing(
    head: &httparse::Response,
    to_head_request: bool,
) -> Result<(CompleteReply, State), Fault> {
    let (mut length, mut bad_length) = (None, false);
    let mut chunked = None;
    let (mut close, mut keep_alive) = (false, false);
    for header in head.headers.iter() {
        let items = header
            .value
            .split(|&byte| byte == b',')
            .map(<[u8]>::trim_ascii);
        if header.name.eq_ignore_ascii_case("content-length") {
            for item in items.map(decimal) {
                bad_length |= item.is_none() || (length.is_some() && length != item);
                length = item;
            }
        } else if header.name.eq_ignore_ascii_case("transfer-encoding") {
            for item in items.filter(|item| !item.is_empty()) {
                chunked = Some(item.eq_ignore_ascii_case(b"chunked"));
            }
        } else if header.name.eq_ignore_ascii_case("connection") {
            for item in items {
                close |= item.eq_ignore_ascii_case(b"close");
                keep_alive |= item.eq_ignore_ascii_case(b"keep-alive");
            }
        }
    }
    let old = head.version == Some(0);
    let status = head.code.unwrap_or(0);
    let state = match (status, chunked, length) {
        // After 101 the bytes are no longer HTTP.
        (..100 | 101, ..) => return Err(Fault::Malformed),
        (100..200, ..) => State::Head,
        (204 | 304, ..) => State::Done,
        _ if to_head_request => State::Done,
        (_, Some(_), _) if old => return Err(Fault::Malformed),
        (_, Some(true), _) => State::ChunkSize,
        (_, None, _) if bad_length => return Err(Fault::Malformed),
        (_, None, Some(0)) => State::Done,
        (_, None, Some(length)) => State::Body(length),
        _ => State::UntilClose,
    };
    let framed_twice = state == State::ChunkSize && (length.is_some() || bad_length);
    let closes = close || (old && !keep_alive) || framed_twice || state == State::UntilClose;
    Ok((
        CompleteReply {
            status,
            length: 0,
            closes,
        },
        state,
    ))
}

/// Parses a number of digits only. Unlike `str::parse`, it accepts no sign.
fn decimal(digits: &[u8]) -> Option<u64> {
    let value = digits.iter().try_fold(0u64, |value, &digit| {
        value
            .checked_mul(10)?
            .checked_add(char::from(digit).to_digit(10)?.into())
    });
    value.filter(|_| !digits.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    type Found = Vec<Result<(u16, Vec<u8>, bool), Fault>>;

    fn parse<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> Found {
        let (mut parser, mut body, mut found) = (Parser::default(), Vec::new(), Vec::new());
        let describe = |reply: CompleteReply, body: Vec<u8>| {
            assert_eq!(reply.length, body.len() as u64);
            Ok((reply.status, body, reply.closes))
        };
        for mut input in pieces {
            while !input.is_empty() {
                match parser.feed(&mut input, false, |content| body.extend(content)) {
                    Ok(reply) => {
                        found.extend(reply.map(|reply| describe(reply, mem::take(&mut body))))
                    }
                    Err(fault) => return [found, vec![Err(fault)]].concat(),
                }
            }
        }
        found.extend(parser.end_of_stream().map(|reply| describe(reply, body)));
        found
    }

    /// Parses the stream cut in two at every byte, and a byte at a time.
    fn parse_every_way(stream: &str) -> Found {
        let stream = stream.as_bytes();
        let found = parse(stream.chunks(1));
        for cut in 0..stream.len() {
            assert_eq!(
                parse([&stream[..cut], &stream[cut..]]),
                found,
                "cut at {cut}"
            );
        }
        found
    }

    #[test]
    fn replies_are_found_however_they_are_split() {
        let replies = [
            (
                "1.1 200 OK\r\nContent-Length: 2\r\n\r\nab",
                200,
                "ab",
                false,
            ),
            (
                "1.1 200\ncontent-LENGTH:\t2, 2 \nA: b\n c\n\nab",
                200,
                "ab",
                false,
            ),
            (
                "1.1 103 x\r\n\r\nHTTP/1.1 999 x\r\nContent-Length: 0\r\n\r\n",
                999,
                "",
                false,
            ),
            ("1.1 304 x\r\nContent-Length: 9\r\n\r\n", 304, "", false),
            ("1.1 204 x\r\nConnection: TE, Close\r\n\r\n", 204, "", true),
            ("1.0 200 x\r\nContent-Length: 1\r\n\r\na", 200, "a", true),
            (
                "1.0 200 x\r\nConnection: Keep-Alive\r\nContent-Length: 1\r\n\r\na",
                200,
                "a",
                false,
            ),
            (
                "1.1 200 x\r\nTransfer-Encoding: gzip, chunked\r\n\r\n1;x=y\r\na\r\nA\r\n0123456789\r\n0\r\nT: v\r\n\r\n",
                200,
                "a0123456789",
                false,
            ),
            (
                "1.1 200 x\r\nContent-Length: 9\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
                200,
                "",
                true,
            ),
            (
                "1.1 200 x\r\nTransfer-Encoding: gzip\r\nContent-Length: 1\r\n\r\nabc",
                200,
                "abc",
                true,
            ),
        ];
        let stream = replies.map(|(text, ..)| format!("HTTP/{text}")).concat();
        let expected = replies.map(|(_, status, body, closes)| Ok((status, body.into(), closes)));
        assert_eq!(parse_every_way(&stream), expected);
    }

    #[test]
    fn doubtful_framing_is_malformed() {
        let lengths = [
            "-1",
            "+1",
            "",
            "1x",
            "1, 2",
            "1\r\nContent-Length: 2",
            "18446744073709551616",
        ]
        .map(|length| format!("HTTP/1.1 200 x\r\nContent-Length: {length}\r\n\r\n"));
        let chunks = [
            "\r\n",
            "x\r\n",
            "1\na",
            "1\r\nab\r\n",
            "10000000000000000\r\n",
        ]
        .map(|chunk| format!("HTTP/1.1 200 x\r\nTransfer-Encoding: chunked\r\n\r\n{chunk}"));
        let heads = [
            "2 200 x",
            "1.1 099 x",
            "1.1 101 x",
            "1.0 200 x\r\nTransfer-Encoding: chunked",
        ]
        .map(|head| format!("HTTP/{head}\r\n\r\n"));
        for stream in lengths.iter().chain(&chunks).chain(&heads) {
            assert_eq!(
                parse_every_way(stream),
                [Err(Fault::Malformed)],
                "{stream:?}"
            );
        }
    }

    #[test]
    fn endless_lines_are_not_buffered() {
        let chunked = "HTTP/1.1 200 x\r\nTransfer-Encoding: chunked\r\n\r\n";
        for start in [
            "HTTP/1.1 200 x\r\nA: ",
            &format!("{chunked}1;"),
            &format!("{chunked}0\r\nA: "),
        ] {
            let stream = start.to_owned() + &"a".repeat(MAX_HEAD);
            for piece in [1000, usize::MAX] {
                assert_eq!(
                    parse(stream.as_bytes().chunks(piece)),
                    [Err(Fault::Oversized)]
                );
            }
        }
    }
}
