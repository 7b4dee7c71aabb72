//! Reads one HTTP reply, however its bytes are split.

use std::mem::{self, MaybeUninit};

use bytes::Bytes;

use super::reply::Reply;
use crate::body::Collector;
use crate::head::{self, BODY_TOO_LARGE, Fields, Framing, Refusal};
use crate::headers::{Headers, is_named};
use crate::limits;

/// A body of up to this size is read without a reservation, as a connection's own buffers are.
pub(super) const SMALL_BODY: usize = 64 * 1024;

/// A reply, and whether its connection can carry another request.
type ParsedReply = (Reply, bool);

/// The parser of one reply: first its head, then its body.
pub(super) enum Reader {
    /// What has come of a head that is unfinished.
    Head(Vec<u8>),
    Body(ParsedReply, PartialBody),
}

/// The part of a reply's body that has arrived. The variant says how the body's end is found.
pub(super) enum PartialBody {
    Length(Vec<u8>, usize),
    Chunked(Collector),
    UntilClose(Vec<u8>),
}

impl Default for Reader {
    fn default() -> Self {
        Self::Head(Vec::new())
    }
}

impl Reader {
    /// Takes the reply's bytes from the front of `input`.
    pub fn feed(
        &mut self,
        input: &mut &[u8],
        is_head: bool,
    ) -> Result<Option<ParsedReply>, Refusal> {
        while let Self::Head(kept) = self {
            let seen = kept.len();
            if seen > 0 {
                kept.extend_from_slice(&input[..input.len().min(limits::HEAD)]);
            }
            let bytes = if seen > 0 { &kept[..] } else { *input };
            let parsed = if head::worth_parsing(bytes, seen) {
                parse(bytes, is_head)?
            } else {
                None
            };
            let Some((length, next)) = parsed else {
                if seen == 0 {
                    kept.extend_from_slice(input);
                }
                *input = &[];
                return Ok(None);
            };
            (*input, *self) = (&input[length - seen..], next);
        }
        let Self::Body(whole, rest) = self else {
            unreachable!("the head is over")
        };
        let body = match rest {
            PartialBody::Length(body, length) => {
                let wanted = (*length - body.len()).min(input.len());
                body.extend_from_slice(input.split_off(..wanted).unwrap_or_default());
                (body.len() == *length).then_some(body)
            }
            PartialBody::Chunked(chunks) => chunks.feed(input)?.then_some(&mut chunks.body),
            PartialBody::UntilClose(body) if body.len() + input.len() > limits::BODY => {
                return Err(BODY_TOO_LARGE);
            }
            PartialBody::UntilClose(body) => {
                body.extend_from_slice(mem::take(input));
                None
            }
        };
        let Some(body) = body else { return Ok(None) };
        whole.0.body = into_bytes(mem::take(body));
        let Self::Body(whole, _) = mem::take(self) else {
            unreachable!("it was a body")
        };
        Ok(Some(whole))
    }

    /// Once the head is over: the body so far, and its full length if the head gave that.
    pub fn body(&mut self) -> Option<(&mut Vec<u8>, Option<usize>)> {
        match self {
            Self::Head(_) => None,
            Self::Body(_, PartialBody::Length(body, length)) => Some((body, Some(*length))),
            Self::Body(
                _,
                PartialBody::Chunked(Collector { body, .. }) | PartialBody::UntilClose(body),
            ) => Some((body, None)),
        }
    }

    /// The reply, if the end of the connection is its end.
    pub fn finish(&mut self) -> Result<Option<Reply>, Refusal> {
        match mem::take(self) {
            // A fault in a long unfinished line has not been looked for yet.
            Self::Head(kept) => parse(&kept, false).map(|_| None),
            Self::Body((reply, _), PartialBody::UntilClose(body)) => {
                let body = into_bytes(body);
                Ok(Some(Reply { body, ..reply }))
            }
            Self::Body(..) => Ok(None),
        }
    }
}

/// Converts a finished body. One of unknown length has grown by doubling, so a large one is shrunk:
/// it must not keep more memory than is reserved for it.
pub(super) fn into_bytes(mut body: Vec<u8>) -> Bytes {
    if body.len() > SMALL_BODY {
        body.shrink_to_fit();
    }
    body.into()
}

/// The length of the head at the start of `bytes`, and what follows it; `None` if it is unfinished.
fn parse(bytes: &[u8], is_head: bool) -> Result<Option<(usize, Reader)>, Refusal> {
    let mut slots = [const { MaybeUninit::uninit() }; limits::HEADERS];
    let mut parsed = httparse::Response::new(&mut []);
    let within_limit = &bytes[..bytes.len().min(limits::HEAD)];
    let progress = httparse::ParserConfig::default()
        // A proxy must remove such spaces, and not refuse the reply (RFC 9112, section 5.1).
        .allow_spaces_after_header_name_in_responses(true)
        .parse_response_with_uninit_headers(&mut parsed, within_limit, &mut slots)
        .map_err(|error| match error {
            httparse::Error::TooManyHeaders => Refusal(502, "the reply has more than 100 headers"),
            _ => Refusal(502, "the reply is not HTTP/1.x"),
        })?;
    let (httparse::Status::Complete(length), Some(status)) = (progress, parsed.code) else {
        return if bytes.len() < limits::HEAD {
            Ok(None)
        } else {
            Err(Refusal(502, "the reply's head is larger than 16 KiB"))
        };
    };
    match status {
        100 | 102..200 => return Ok(Some((length, Reader::default()))),
        200..600 => {}
        _ => {
            return Err(Refusal(
                502,
                "the reply's status is 101, or not from 100 to 599",
            ));
        }
    }
    let mut fields = Fields::default();
    for header in parsed.headers.iter() {
        if !is_named(header.name, "host") && !is_named(header.name, "expect") {
            fields.read(header)?;
        }
    }
    let is_http11 = parsed.version == Some(1);
    let rest = if is_head || matches!(status, 204 | 304) {
        PartialBody::Length(Vec::new(), 0)
    } else if fields.length.is_none() && !fields.encoded {
        PartialBody::UntilClose(Vec::new())
    } else {
        match fields.framing(is_http11)? {
            Framing::Length(length) => {
                PartialBody::Length(Vec::with_capacity(length.min(SMALL_BODY)), length)
            }
            Framing::Chunked => PartialBody::Chunked(Collector::new(Framing::Chunked, None)),
        }
    };
    let reply = Reply {
        status,
        body: Default::default(),
        headers: Box::new(Headers::passed_on(parsed.headers, |_| true)),
        head_only_length: is_head.then_some(fields.length),
    };
    let persists = !fields.close && (is_http11 || fields.keep_alive);
    Ok(Some((length, Reader::Body((reply, persists), rest))))
}

#[cfg(test)]
mod tests {
    use super::Reader;

    #[test]
    fn a_fault_late_in_a_dripped_head_is_named_at_its_end() {
        let head = [b"HTTP/1.1 200 OK\r\nA: ", &[b'a'; 2000][..], b"\0"].concat();
        let mut reader = Reader::default();
        for mut byte in head.chunks(1) {
            assert!(matches!(reader.feed(&mut byte, false), Ok(None)));
        }
        let reason = reader.finish().err().map(|refusal| refusal.1);
        assert_eq!(reason, Some("the reply is not HTTP/1.x"));
    }
}
