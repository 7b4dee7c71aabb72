//! Headers that a handler sets, or that are passed on from one message to another.

use httparse::Header;

const BAD_NAME: &str = "a header's name is empty, or holds a character that HTTP does not allow";
pub(crate) const BAD_VALUE: &str = "a header's value holds a line end or another control character";

/// End-to-end headers, ready to be sent.
#[derive(Clone, Debug, Default)]
pub(crate) struct Headers {
    /// The headers as sent: for each, a line end, a name, `: ` and a value.
    lines: Vec<u8>,
    pub present: ExplicitHeaders,
    /// Why a header was rejected, in which case the message must not be sent.
    pub fault: Option<&'static str>,
}

/// Which of the headers that have a default value were set explicitly.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ExplicitHeaders {
    pub host: bool,
    pub server: bool,
    pub date: bool,
    pub content_type: bool,
}

impl Headers {
    /// The headers of `parsed` that a proxy forwards, less those whose name fails `keep`.
    pub fn passed_on(parsed: &[Header<'_>], keep: impl Fn(&str) -> bool) -> Self {
        let kept = || parsed.iter().filter(|header| keep(header.name));
        let length = |header: &Header<'_>| header.name.len() + header.value.len() + 4;
        let mut headers = Self {
            lines: Vec::with_capacity(kept().map(length).sum()),
            ..Self::default()
        };
        let connection = parsed
            .iter()
            .filter(|header| is_named(header.name, "connection"));
        // `Connection` names further hop-by-hop headers. Leaving out its usual value, which is
        // dropped anyway, keeps this list empty and so unallocated.
        let options: Vec<_> = connection
            .flat_map(|header| items(header.value))
            .filter(|option| !option.eq_ignore_ascii_case(b"keep-alive"))
            .collect();
        for Header { name, value } in kept() {
            let named = |option: &&[u8]| option.eq_ignore_ascii_case(name.as_bytes());
            if !options.iter().any(named) {
                headers.push(name, value);
            }
        }
        headers
    }

    /// Checks a header that a handler gave, and adds it or notes why it is invalid.
    pub fn add(&mut self, name: &str, value: &[u8]) {
        if !is_token(name.as_bytes()) {
            self.fault = Some(BAD_NAME);
        } else if !is_value(value) {
            self.fault = Some(BAD_VALUE);
        } else {
            self.push(name, value);
        }
    }

    pub fn extend(&mut self, more: &Self) {
        more.iter().for_each(|(name, value)| self.push(name, value));
        self.fault = self.fault.or(more.fault);
    }

    fn push(&mut self, name: &str, value: &[u8]) {
        if is_hop_by_hop(name) {
            return;
        }
        self.present.host |= is_named(name, "host");
        self.present.server |= is_named(name, "server");
        self.present.date |= is_named(name, "date");
        self.present.content_type |= is_named(name, "content-type");
        self.lines.extend_from_slice(b"\r\n");
        self.lines.extend_from_slice(name.as_bytes());
        self.lines.extend_from_slice(b": ");
        self.lines.extend_from_slice(value);
    }

    pub fn lines(&self) -> &[u8] {
        &self.lines
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.lines.split(|&byte| byte == b'\r').filter_map(|line| {
            let colon = line.iter().position(|&byte| byte == b':')?;
            Some((str::from_utf8(&line[1..colon]).ok()?, &line[colon + 2..]))
        })
    }
}

/// Whether a header speaks of one connection, or of how a message is framed on it (RFC 9110,
/// section 7.6.1). Trailers are not passed on, so neither is their announcement.
#[inline]
fn is_hop_by_hop(name: &str) -> bool {
    let named = |known| is_named(name, known);
    named("connection")
        || named("content-length")
        || named("keep-alive")
        || named("proxy-authenticate")
        || named("proxy-authorization")
        || named("proxy-connection")
        || named("te")
        || named("trailer")
        || named("transfer-encoding")
        || named("upgrade")
}

/// Whether a token is `lowercase`, in any case.
#[inline(always)]
pub(crate) fn is_named(token: &str, lowercase: &str) -> bool {
    // Setting this bit lowers a letter, and turns no other byte of a token into a letter or a dash.
    let pairs = token.bytes().zip(lowercase.bytes());
    token.len() == lowercase.len()
        && pairs.fold(0, |unlike, (ours, wanted)| unlike | (ours | 0x20) ^ wanted) == 0
}

/// The items of a value that is a list.
#[inline]
pub(crate) fn items(value: &[u8]) -> impl Iterator<Item = &[u8]> {
    value.split(|&byte| byte == b',').map(<[u8]>::trim_ascii)
}

pub(crate) fn is_token(text: &[u8]) -> bool {
    let allowed = |byte: &u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(byte);
    !text.is_empty() && text.iter().all(allowed)
}

#[inline]
pub(crate) fn is_value(text: &[u8]) -> bool {
    let forbidden = |byte: u8| byte.is_ascii_control() & (byte != b'\t');
    !text
        .iter()
        .fold(false, |found, &byte| found | forbidden(byte))
}
