//! What an application sees: a request in, a response out.

use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;

/// An application. It runs on the worker that read the request, so it must not block.
pub trait Handler: Send + Sync {
    /// Answers one complete request. For `HEAD`, answer as for `GET`: the body is left out for you.
    fn handle(&self, request: &Request<'_>) -> Response;
}

impl<F: Fn(&Request<'_>) -> Response + Send + Sync> Handler for F {
    fn handle(&self, request: &Request<'_>) -> Response {
        self(request)
    }
}

/// A complete request, borrowed from the bytes that were read.
pub struct Request<'a> {
    pub method: &'a str,
    /// The target up to any `?`, still percent-encoded.
    pub path: &'a str,
    /// The target after the `?`, still percent-encoded.
    pub query: &'a str,
    pub body: &'a [u8],
    pub(crate) headers: &'a [httparse::Header<'a>],
}

impl<'a> Request<'a> {
    /// The value of the first header of this name, in any case.
    #[inline]
    pub fn header(&self, name: &str) -> Option<&'a [u8]> {
        let mut headers = self.headers.iter();
        headers
            .find(|header| header.name.eq_ignore_ascii_case(name))
            .map(|header| header.value)
    }
}

/// A status, a body, and perhaps a wait before they are sent.
pub struct Response {
    pub(crate) status: u16,
    pub(crate) content_type: &'static str,
    pub(crate) allow: Option<&'static str>,
    pub(crate) body: Body,
    pub(crate) delay: Duration,
}

pub(crate) enum Body {
    Fixed(&'static [u8]),
    Memory(Bytes),
    /// This many bytes of `block`, repeated.
    Repeated {
        block: &'static [u8],
        length: u64,
    },
    /// A file, relative to the server's root.
    File(PathBuf),
}

pub(crate) const TEXT: &str = "text/plain";

impl Response {
    /// A `200 OK` with this body.
    pub fn new(content_type: &'static str, body: impl Into<Bytes>) -> Self {
        Self::with(content_type, Body::Memory(body.into()))
    }

    /// Sets the status, from 200 to 599. Any other becomes 500.
    #[must_use]
    pub fn status(mut self, status: u16) -> Self {
        self.status = if (200..600).contains(&status) {
            status
        } else {
            500
        };
        self
    }

    /// Holds the response back on the model's own timer, as a call to a database would.
    #[must_use]
    pub fn after(mut self, delay: Duration) -> Self {
        self.delay = delay;
        self
    }

    pub(crate) fn with(content_type: &'static str, body: Body) -> Self {
        Self {
            status: 200,
            content_type,
            allow: None,
            body,
            delay: Duration::ZERO,
        }
    }

    pub(crate) fn text(text: &'static str) -> Self {
        Self::with(TEXT, Body::Fixed(text.as_bytes()))
    }

    pub(crate) fn error(status: u16, reason: impl std::fmt::Display) -> Self {
        Self::new(TEXT, format!("{reason}\n")).status(status)
    }
}
