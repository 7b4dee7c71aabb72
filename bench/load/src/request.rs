//! One kind of request: how it is described, checked and written.

use std::fs::File;
use std::io::Read;
use std::ops::RangeInclusive;

use anyhow::Result;
use ioduel_results::secrets;
use ioduel_sys::units::{Size, Usage};
use serde::{Deserialize, Serialize};

use super::{Flags, require};

const MAX_BODY: u64 = 256 << 20;

/// One kind of request in a workload's mix, with its weight.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Request {
    /// Requests of one group share a latency histogram.
    pub group: String,
    /// The request's share of the mix, relative to the other weights.
    pub weight: f64,
    pub method: String,
    pub path: String,
    /// As curl takes them: `Name: value` sets, `Name:` removes, `Name;` sends it empty.
    pub headers: Vec<String>,
    pub body: Vec<u8>,
    /// A reply with another body length is the error `length`.
    pub expect_length: Option<RangeInclusive<u64>>,
    /// The CRC-32 of the reply's body, for the turns that check bodies.
    pub expect_checksum: Option<u32>,
}

impl Request {
    pub fn from_flags(flags: &Flags, path: &str) -> Result<Request> {
        let body = flags.body.as_deref().map(Request::read_body).transpose()?;
        Ok(Request::new(flags, path, body))
    }

    /// A request for `path`, without any fragment. `body` is what [`Request::read_body`] read for
    /// the flags' `--body`.
    pub fn new(flags: &Flags, path: &str, body: Option<Vec<u8>>) -> Request {
        let path = path.split('#').next().unwrap_or_default();
        let has_readers = flags.subscribers.is_some() && is_publish(path);
        let default_method = if body.is_some() || has_readers {
            "POST"
        } else {
            "GET"
        };
        Request {
            group: path.to_owned(),
            weight: 1.0,
            method: flags.method.as_deref().unwrap_or(default_method).to_owned(),
            path: path.to_owned(),
            headers: flags.header.clone().unwrap_or_default(),
            body: body.unwrap_or_default(),
            expect_length: None,
            expect_checksum: None,
        }
    }

    /// The bytes that `--body TEXT` or `--body @FILE` stands for.
    pub fn read_body(text: &str) -> Result<Vec<u8>, Usage> {
        let Some(name) = text.strip_prefix('@') else {
            return Ok(secrets::reveal(text).into());
        };
        let mut body = Vec::new();
        File::open(name)
            .and_then(|file| file.take(MAX_BODY + 1).read_to_end(&mut body))
            .map_err(|error| Usage(format!("cannot read --body @{name}: {error}")))?;
        Ok(body)
    }

    /// Refuses whatever would make the bytes sent more, or less, than one request.
    pub fn check(&self, host: &str) -> Result<()> {
        let Request { method, path, .. } = self;
        let visible = |text: &str| text.bytes().all(|byte| byte.is_ascii_graphic());
        require!(
            self.weight >= 0.0,
            "the weight of {path:?} must not be negative"
        );
        require!(is_token(method), "{method:?} is not a method");
        require!(
            method != "CONNECT",
            "CONNECT opens a tunnel, which cannot be timed"
        );
        require!(visible(host), "{host:?} is not a host");
        require!(
            (path.starts_with('/') || path == "*") && visible(&secrets::reveal(path)),
            "{path:?} is not a path: start it with /, and percent-encode spaces and the like"
        );
        require!(
            self.body.len() as u64 <= MAX_BODY,
            "the body is larger than the limit of {}",
            Size(MAX_BODY)
        );
        for header in &self.headers {
            require!(
                field(&secrets::reveal(header)).is_some(),
                "the header that starts with {:?} is malformed: write 'Name: value' on one line",
                header.split([':', ' ']).next().unwrap_or_default()
            );
        }
        require!(
            self.values("content-length")
                .all(|length| length.parse() == Ok(self.body.len())),
            "the Content-Length header is not the body's {} bytes: leave it out",
            self.body.len()
        );
        Ok(())
    }

    /// Whether subscribers are to get its body.
    pub(super) fn publishes(&self) -> bool {
        is_publish(&self.path)
    }

    pub(super) fn is_head(&self) -> bool {
        self.method == "HEAD"
    }

    /// Whether it may be sent again when its fate is unknown (RFC 9110, 9.2.2).
    pub(super) fn is_idempotent(&self) -> bool {
        ["GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE"].contains(&self.method.as_str())
    }

    /// Whether its own headers make it the last of a connection.
    pub(super) fn closes(&self) -> bool {
        self.lists("connection", "close")
    }

    /// Whether the headers set or remove `name`.
    pub fn mentions(&self, name: &str) -> bool {
        self.fields()
            .any(|(given, _)| given.eq_ignore_ascii_case(name))
    }

    /// The request on the wire; with `last`, it asks the server to close.
    pub fn encode(&self, host: &str, last: bool) -> Vec<u8> {
        let chunked = self.lists("transfer-encoding", "chunked");
        let has_content =
            !self.body.is_empty() || ["POST", "PUT", "PATCH"].contains(&self.method.as_str());
        let mut head = format!("{} {} HTTP/1.1\r\n", self.method, self.path);
        if !self.mentions("host") {
            head += &format!("Host: {host}\r\n");
        }
        for (name, value) in self.fields() {
            if let Some(value) = value {
                head += &format!("{name}: {value}\r\n");
            }
        }
        if has_content && !chunked && !self.mentions("content-length") {
            head += &format!("Content-Length: {}\r\n", self.body.len());
        }
        if last && !self.closes() {
            head += "Connection: close\r\n";
        }
        let mut head = secrets::reveal(&head) + "\r\n";
        let mut tail = "";
        if chunked {
            head += &format!("{:x}\r\n", self.body.len());
            tail = if self.body.is_empty() {
                "\r\n"
            } else {
                "\r\n0\r\n\r\n"
            };
        }
        [head.as_bytes(), &self.body, tail.as_bytes()].concat()
    }

    fn fields(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        self.headers.iter().filter_map(|header| field(header))
    }

    /// The values of the headers called `name`.
    pub(super) fn values(&self, name: &str) -> impl Iterator<Item = &str> {
        self.fields()
            .filter_map(move |(given, value)| value.filter(|_| given.eq_ignore_ascii_case(name)))
    }

    fn lists(&self, name: &str, token: &str) -> bool {
        self.values(name)
            .flat_map(|value| value.split(','))
            .any(|item| item.trim().eq_ignore_ascii_case(token))
    }
}

/// A header's name, and its value unless it is being removed.
fn field(header: &str) -> Option<(&str, Option<&str>)> {
    let (name, value) = match header.split_once(':') {
        Some((name, value)) => (name, Some(value.trim()).filter(|value| !value.is_empty())),
        None => (header.strip_suffix(';')?, Some("")),
    };
    let one_line = !header
        .bytes()
        .any(|byte| byte.is_ascii_control() && byte != b'\t');
    (is_token(name) && one_line).then_some((name, value))
}

fn is_publish(path: &str) -> bool {
    path.split('?')
        .next()
        .is_some_and(|route| route.ends_with("/publish"))
}

fn is_token(text: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    !text.is_empty() && text.bytes().all(allowed)
}
