//! An HTTP request to an upstream.

use bytes::Bytes;

use crate::framing::put_length;
use crate::headers::{self, Headers, is_named};
use crate::output::Output;
use crate::request::Request;

/// An HTTP request for [`Io::http`](crate::Io::http). Unless it sets `Host`, that is the
/// upstream's address as it was given.
///
/// A method, target or header that HTTP does not allow, such as one with a line end, makes the call
/// fail with [`CallError::Invalid`](crate::CallError::Invalid).
#[derive(Clone, Debug)]
pub struct Call {
    /// The method and the target.
    line: Vec<u8>,
    headers: Headers,
    /// Whether the method gives meaning to a body, so that even an empty one gets a
    /// `Content-Length`.
    takes_body: bool,
    /// The `Via` line of a forwarded request, and otherwise empty.
    via: &'static [u8],
    body: Bytes,
}

impl Call {
    /// `target` is a path with any query, percent-encoded.
    pub fn new(method: &str, target: &str) -> Self {
        Self::with(method, target, "", Headers::default())
    }

    /// A `GET`.
    pub fn get(target: &str) -> Self {
        Self::new("GET", target)
    }

    /// `request` as a proxy passes it on: for `path`, with the same method, query, body and
    /// end-to-end headers, and a `Via`.
    pub fn forward(request: &Request<'_>, path: &str) -> Self {
        // The body is here already, so there is nothing left to expect.
        let keep = |name: &str| !is_named(name, "host") && !is_named(name, "expect");
        let headers = Headers::passed_on(request.headers, keep);
        Self {
            // It names the version in which the request was received (RFC 9110, section 7.6.3).
            via: if request.is_http11 {
                b"\r\nVia: 1.1 ioduel"
            } else {
                b"\r\nVia: 1.0 ioduel"
            },
            body: request.owned_body(),
            ..Self::with(request.method, path, request.query, headers)
        }
    }

    /// Adds a header. `Content-Length` and the headers of the connection are left out.
    #[must_use]
    pub fn header(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.headers.add(name, value.as_ref());
        self
    }

    /// Sets the body.
    #[must_use]
    pub fn body(mut self, body: impl Into<Bytes>) -> Self {
        self.body = body.into();
        self
    }

    fn with(method: &str, path: &str, query: &str, mut headers: Headers) -> Self {
        let is_plain = |text: &str| text.bytes().all(|byte| byte > b' ' && byte != 0x7f);
        if !headers::is_token(method.as_bytes()) || method == "CONNECT" {
            headers.fault = Some("its method is malformed, or CONNECT");
        } else if !path.starts_with('/') || !is_plain(path) || !is_plain(query) {
            headers.fault = Some("its target must start with /, and hold no space or line end");
        }
        let mark = if query.is_empty() { "" } else { "?" };
        Self {
            line: [method, " ", path, mark, query].concat().into_bytes(),
            headers,
            takes_body: matches!(method, "POST" | "PUT" | "PATCH"),
            via: b"",
            body: Bytes::new(),
        }
    }

    pub(super) fn fault(&self) -> Option<&'static str> {
        self.headers.fault
    }

    pub(super) fn is_head(&self) -> bool {
        self.line.starts_with(b"HEAD ")
    }

    /// Whether sending it twice has the effect of sending it once (RFC 9110, section 9.2.2).
    pub(super) fn is_idempotent(&self) -> bool {
        self.is_safe() || self.has_method(&["PUT ", "DELETE "])
    }

    pub(super) fn is_safe(&self) -> bool {
        self.has_method(&["GET ", "HEAD ", "OPTIONS ", "TRACE "])
    }

    fn has_method(&self, methods: &[&str]) -> bool {
        methods
            .iter()
            .any(|method| self.line.starts_with(method.as_bytes()))
    }

    pub(super) fn put(&self, authority: &str, out: &mut Output) {
        out.put(&self.line);
        out.put(b" HTTP/1.1");
        if !self.headers.present.host {
            out.put(b"\r\nHost: ");
            out.put(authority.as_bytes());
        }
        out.put(self.headers.lines());
        out.put(self.via);
        if self.takes_body || !self.body.is_empty() {
            put_length(out, self.body.len() as u64);
        }
        out.put(b"\r\n\r\n");
        if !self.body.is_empty() {
            out.put_body(self.body.clone());
        }
    }
}
