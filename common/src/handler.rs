//! What an application sees: a request in, a response out.

use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use futures_lite::Stream;

use crate::event::EVENT_STREAM;
use crate::headers::{self, Headers};
use crate::io::Io;
use crate::later::{BodyStream, Later};
use crate::request::Request;

/// An application. It runs on the worker that read the request, so it must not block. To wait,
/// it returns [`Response::later`].
pub trait Handler: Send + Sync {
    /// Answers one complete request. For `HEAD`, answer as for `GET`: the body is left out for you.
    fn handle(&self, request: &Request<'_>) -> Response;
}

impl<F: Fn(&Request<'_>) -> Response + Send + Sync> Handler for F {
    fn handle(&self, request: &Request<'_>) -> Response {
        self(request)
    }
}

/// A status, headers, a body, and perhaps a wait before they are sent.
pub struct Response {
    pub(crate) status: u16,
    /// The value of `Content-Type`, or empty if the response has none.
    pub(crate) content_type: &'static str,
    pub(crate) headers: Option<Box<Headers>>,
    pub(crate) body: Body,
    pub(crate) delay: Duration,
}

/// Where a response's content comes from.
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
    /// An upstream's reply to `HEAD`: no content, but the length that it would have, if known.
    HeadOnly(Option<u64>),
    /// The whole response is still to come.
    Later(Later<Response>),
    Stream(BodyStream),
    /// Every event that is published from now on.
    Events,
}

pub(crate) const TEXT: &str = "text/plain";

impl Response {
    /// A `200 OK` with this body.
    pub fn new(content_type: &'static str, body: impl Into<Bytes>) -> Self {
        if !headers::is_value(content_type.as_bytes()) {
            return Self::error(500, headers::BAD_VALUE);
        }
        Self::with(content_type, Body::Memory(body.into()))
    }

    /// A response that has to wait for something. The future runs on every model, and waits
    /// through its [`Io`]. It gives a `Response`, or a `Result` of one and a
    /// [`CallError`](crate::CallError).
    ///
    /// ```
    /// use ioduel_common::{Call, Request, Response};
    ///
    /// fn stock(request: &Request<'_>) -> Response {
    ///     let call = Call::get(&format!("/stock?{}", request.query));
    ///     Response::later(|io| async move { io.http("warehouse", call).await })
    /// }
    /// ```
    pub fn later<F>(start: impl FnOnce(Io) -> F + Send + 'static) -> Self
    where
        F: Future<Output: Into<Response>> + Send + 'static,
    {
        Self::with("", Body::Later(Later::new(start)))
    }

    /// A `200 OK` whose body is sent piece by piece, as `pieces` gives them. The next is asked for
    /// only when the socket has taken the last. To wait through an [`Io`], make the stream inside
    /// [`Response::later`].
    ///
    /// The stream is dropped when its client leaves, even while it is silent.
    pub fn stream(
        content_type: &'static str,
        pieces: impl Stream<Item: Into<Bytes>> + Send + 'static,
    ) -> Self {
        match Self::new(content_type, "") {
            refusal @ Self { status: 500, .. } => refusal,
            _ => Self::with(content_type, Body::Stream(BodyStream::new(pieces))),
        }
    }

    /// Server-sent events: all that [`Io::publish`] sends from now on, until the client leaves.
    pub fn events() -> Self {
        Self::with(EVENT_STREAM, Body::Events).header("Cache-Control", "no-cache")
    }

    /// Adds a header. A name or value that HTTP does not allow, such as one with a line end, makes
    /// the response a 500. `Content-Length` and the headers of the connection are the server's
    /// own, and are left out.
    #[must_use]
    pub fn header(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        let headers = self.headers.get_or_insert_default();
        headers.add(name, value.as_ref());
        self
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
            headers: None,
            body,
            delay: Duration::ZERO,
        }
    }

    pub(crate) fn text(text: &'static str) -> Self {
        Self::with(TEXT, Body::Fixed(text.as_bytes()))
    }

    pub(crate) fn error(status: u16, reason: impl std::fmt::Display) -> Self {
        Self::with(TEXT, Body::Memory(format!("{reason}\n").into())).status(status)
    }

    /// Takes on the status and headers that were set on the [`Response::later`] that gave it.
    pub(crate) fn inherit(mut self, outer: &mut Self) -> Self {
        if outer.status != 200 {
            self.status = outer.status;
        }
        if let Some(more) = outer.headers.take() {
            self.headers.get_or_insert_default().extend(&more);
        }
        self
    }
}

impl<T: Into<Response>, E: Into<Response>> From<Result<T, E>> for Response {
    fn from(result: Result<T, E>) -> Self {
        result.map_or_else(E::into, T::into)
    }
}
