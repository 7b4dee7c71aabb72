//! A request's head: its limits, and the meaning that `httparse` leaves to its caller.

use std::mem::MaybeUninit;

use httparse::Header;

use crate::framing::{Persistence, ReplyMode};
use crate::request::Request;
use crate::{headers, limits};

/// The status and reason with which a malformed or oversized message is rejected. Its connection
/// is closed afterwards, since the next message's start cannot be found.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Refusal(pub u16, pub &'static str);

pub(crate) const BODY_TOO_LARGE: Refusal = Refusal(413, "the body is larger than 16 MiB");
const NOT_CHUNKED: Refusal = Refusal(400, "chunked must be the last transfer coding");
const TARGET_TOO_LONG: Refusal = Refusal(414, "the target is longer than 8 KiB");

/// The longest target with a method and a version around it.
const REQUEST_LINE: usize = limits::TARGET + 32;

/// Room on the stack for the headers that `httparse` finds.
pub(crate) type Slots<'a> = [MaybeUninit<Header<'a>>; limits::HEADERS];

/// How the end of a message's body is found.
#[derive(Clone, Copy)]
pub(crate) enum Framing {
    Length(usize),
    Chunked,
}

/// A parsed request head.
pub(crate) struct Head<'a> {
    /// The request, without its body.
    pub request: Request<'a>,
    /// The bytes of input that the head takes.
    pub length: usize,
    pub framing: Framing,
    pub mode: ReplyMode,
    pub expects_continue: bool,
}

/// Whether parsing `input` again can tell more than it did when it was `seen` bytes long.
/// `httparse` starts over each time, which would make a dripped head cost quadratic time.
#[inline]
pub(crate) fn worth_parsing(input: &[u8], seen: usize) -> bool {
    let crossed = |limit| seen < limit && limit <= input.len();
    seen < 1024 || crossed(REQUEST_LINE) || crossed(limits::HEAD) || input[seen..].contains(&b'\n')
}

/// Parses the head at the start of `input`; `None` if it is unfinished. `is_secure` says whether
/// the connection has TLS.
#[inline(always)]
pub(crate) fn parse<'h, 'a: 'h>(
    input: &'a [u8],
    slots: &'h mut Slots<'a>,
    is_secure: bool,
) -> Result<Option<Head<'h>>, Refusal> {
    // Looking no further than the limit gives the same answer however the input was split.
    let (limit, too_long) = match input.get(..REQUEST_LINE) {
        Some(line) if !line.contains(&b'\n') => (REQUEST_LINE, TARGET_TOO_LONG),
        _ => (limits::HEAD, Refusal(431, "the head is larger than 16 KiB")),
    };
    let mut parsed = httparse::Request::new(&mut []);
    let status = parsed
        .parse_with_uninit_headers(&input[..input.len().min(limit)], slots)
        .map_err(explain)?;
    let (httparse::Status::Complete(length), Some(method), Some(target)) =
        (status, parsed.method, parsed.path)
    else {
        return if input.len() >= limit {
            Err(too_long)
        } else {
            Ok(None)
        };
    };
    if target.len() > limits::TARGET {
        return Err(TARGET_TOO_LONG);
    }
    let is_http11 = parsed.version == Some(1);
    let mut fields = Fields::default();
    for header in parsed.headers.iter() {
        fields.read(header)?;
    }
    if is_http11 && !fields.host {
        return Err(Refusal(400, "an HTTP/1.1 request needs a Host header"));
    }
    let persistence = match (fields.close, is_http11, fields.keep_alive) {
        (false, true, _) => Persistence::KeepAlive,
        (false, false, true) => Persistence::ConfirmKeepAlive,
        _ => Persistence::Close,
    };
    let (path, query) = split_target(method, target, is_secure)?;
    Ok(Some(Head {
        request: Request {
            method,
            path,
            query,
            body: &[],
            collected: None,
            headers: parsed.headers,
            is_http11,
        },
        length,
        framing: fields.framing(is_http11)?,
        mode: ReplyMode {
            head_only: method == "HEAD",
            persistence,
            takes_chunks: is_http11,
        },
        expects_continue: is_http11 && fields.expects_continue,
    }))
}

#[cold]
fn explain(error: httparse::Error) -> Refusal {
    use httparse::Error::{
        HeaderName, HeaderValue, NewLine, Status, Token, TooManyHeaders, Version,
    };
    match error {
        HeaderName => Refusal(
            400,
            "a header name is malformed, or a header line is folded",
        ),
        HeaderValue => Refusal(400, "a header value holds a control byte"),
        NewLine => Refusal(400, "a line does not end in CRLF"),
        Status | Token => Refusal(400, "the request line is not METHOD TARGET HTTP/1.x"),
        TooManyHeaders => Refusal(431, "the request has more than 100 headers"),
        Version => Refusal(505, "only HTTP/1.1 and HTTP/1.0 are served"),
    }
}

/// The path and the query of a request target, which may be a whole URL (RFC 9112, section 3.2).
#[inline(always)]
fn split_target<'a>(
    method: &str,
    target: &'a str,
    is_secure: bool,
) -> Result<(&'a str, &'a str), Refusal> {
    let marked = any_byte(target.as_bytes(), |byte| byte == b'?');
    let halves = marked.then(|| target.split_once('?')).flatten();
    let (path, query) = halves.unwrap_or((target, ""));
    if path.starts_with('/') || (method, target) == ("OPTIONS", "*") {
        return Ok((path, query));
    }
    if method == "CONNECT" {
        return Err(Refusal(501, "this server is not a proxy"));
    }
    let malformed = Refusal(400, "the target is neither a path nor an http or https URL");
    let (scheme, rest) = path.split_once("://").ok_or(malformed)?;
    let (host, path) = rest
        .find('/')
        .map_or((rest, "/"), |slash| rest.split_at(slash));
    let is_https = scheme.eq_ignore_ascii_case("https");
    let is_known = is_https || scheme.eq_ignore_ascii_case("http");
    if !is_known || host.is_empty() || !is_host(host.as_bytes()) {
        Err(malformed)
    } else if is_https && !is_secure {
        // RFC 9110, section 7.4.
        Err(Refusal(421, "an https URL is served only over TLS"))
    } else {
        Ok((path, query))
    }
}

#[inline]
fn is_host(value: &[u8]) -> bool {
    const ALLOWED: [bool; 256] = {
        let mut allowed = [false; 256];
        let mut byte = 0u8;
        while byte < 128 {
            allowed[byte as usize] = byte.is_ascii_alphanumeric()
                || matches!(
                    byte,
                    b'$'..=b'.' | b'!' | b':' | b';' | b'=' | b'[' | b']' | b'_' | b'~'
                );
            byte += 1;
        }
        allowed
    };
    !any_byte(value, |byte| !ALLOWED[usize::from(byte)])
}

/// `Iterator::any`, eight bytes to a branch. The last eight overlap those before.
#[inline(always)]
fn any_byte(bytes: &[u8], test: impl Fn(u8) -> bool) -> bool {
    let any = |word: &[u8; 8]| word.iter().fold(false, |found, &byte| found | test(byte));
    match bytes.last_chunk() {
        Some(last) => any(last) || bytes.as_chunks().0.iter().any(any),
        None => bytes.iter().any(|&byte| test(byte)),
    }
}

/// Parses a number of digits only, where `str::parse` would take `+5`.
pub(crate) fn decimal(text: &[u8]) -> Option<u64> {
    let digit = |sum: u64, &byte: &u8| {
        sum.checked_mul(10)?
            .checked_add(char::from(byte).to_digit(10)?.into())
    };
    if text.is_empty() {
        None
    } else {
        text.iter().try_fold(0, digit)
    }
}

/// What a message's headers say about its framing and its connection.
#[derive(Default)]
pub(crate) struct Fields {
    host: bool,
    pub close: bool,
    pub keep_alive: bool,
    expects_continue: bool,
    pub length: Option<u64>,
    /// Whether the message has a `Transfer-Encoding` header.
    pub encoded: bool,
    chunked: bool,
    unknown_coding: bool,
}

impl Fields {
    #[inline(always)]
    pub fn read(&mut self, header: &Header<'_>) -> Result<(), Refusal> {
        let named = |name| headers::is_named(header.name, name);
        let items = || headers::items(header.value);
        if named("host") {
            if std::mem::replace(&mut self.host, true) || !is_host(header.value) {
                return Err(Refusal(400, "the Host header is repeated or malformed"));
            }
        } else if named("connection") {
            for option in items() {
                self.close |= option.eq_ignore_ascii_case(b"close");
                self.keep_alive |= option.eq_ignore_ascii_case(b"keep-alive");
            }
        } else if named("content-length") {
            for item in items() {
                let length =
                    decimal(item).ok_or(Refusal(400, "Content-Length is not a number of bytes"))?;
                if self
                    .length
                    .replace(length)
                    .is_some_and(|earlier| earlier != length)
                {
                    return Err(Refusal(400, "the Content-Length values conflict"));
                }
            }
        } else if named("transfer-encoding") {
            self.encoded = true;
            for coding in items().filter(|coding| !coding.is_empty()) {
                if self.chunked {
                    return Err(NOT_CHUNKED);
                }
                self.chunked = coding.eq_ignore_ascii_case(b"chunked");
                self.unknown_coding |= !self.chunked;
            }
        } else if named("expect") {
            self.expects_continue = header.value.eq_ignore_ascii_case(b"100-continue");
            if !self.expects_continue && !header.value.is_empty() {
                return Err(Refusal(417, "the only expectation known is 100-continue"));
            }
        }
        Ok(())
    }

    #[inline(always)]
    pub fn framing(&self, is_http11: bool) -> Result<Framing, Refusal> {
        match self.length {
            None if !self.encoded => Ok(Framing::Length(0)),
            Some(_) if self.encoded => Err(Refusal(
                400,
                "Transfer-Encoding and Content-Length conflict",
            )),
            Some(length) if length > limits::BODY as u64 => Err(BODY_TOO_LARGE),
            Some(length) => Ok(Framing::Length(length as usize)),
            None if !is_http11 => Err(Refusal(400, "HTTP/1.0 has no Transfer-Encoding")),
            // The body's end cannot be found (RFC 9112, section 6.3).
            None if !self.chunked => Err(NOT_CHUNKED),
            None if self.unknown_coding => {
                Err(Refusal(501, "the only transfer coding known is chunked"))
            }
            None => Ok(Framing::Chunked),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::any_byte;

    #[test]
    fn a_byte_is_found_at_every_place_in_every_length() {
        for length in 0..40 {
            for place in 0..=length {
                let bytes: Vec<u8> = (0..length).map(|index| u8::from(index == place)).collect();
                assert_eq!(any_byte(&bytes, |byte| byte == 1), place < length);
            }
        }
    }
}
