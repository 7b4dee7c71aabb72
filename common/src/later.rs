//! A handler's future, from before it starts until it gives a response; and a stream of its own.

use std::mem;
use std::pin::Pin;
use std::sync::{Mutex, PoisonError};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_lite::{Stream, StreamExt};
use futures_util::FutureExt;

use crate::io::Io;
use crate::memory::Reservation;

/// A handler's future, once it has been started.
type Running<T> = Pin<Box<dyn Future<Output = T> + Send>>;

/// The future of a [`Response::later`](crate::Response::later). The mutex is never locked: it only keeps a [`Response`](crate::Response)
/// `Sync`.
pub(crate) struct Later<T>(Mutex<Stage<T>>);

/// Whether a handler's future has been created yet. That needs an [`Io`], which the first poll
/// brings.
#[derive(Default)]
enum Stage<T> {
    Unstarted(Box<dyn FnOnce(Io) -> Running<T> + Send>),
    Running(Running<T>),
    /// Stands in while a method has moved the real stage out.
    #[default]
    Starting,
}

impl<T: 'static> Later<T> {
    pub fn new<F>(start: impl FnOnce(Io) -> F + Send + 'static) -> Self
    where
        F: Future<Output: Into<T>> + Send + 'static,
    {
        let start = |io| -> Running<T> { Box::pin(start(io).map(Into::into)) };
        Self(Mutex::new(Stage::Unstarted(Box::new(start))))
    }

    /// Keeps a request body's reservation until the response is there, as the future may have a copy.
    pub fn hold(&mut self, reservation: Option<Reservation>) {
        if let Stage::Unstarted(start) = mem::take(self.stage()) {
            *self = Self::new(move |io| start(io).inspect(move |_| drop(reservation)));
        }
    }

    pub fn poll(&mut self, io: impl FnOnce() -> Io, context: &mut Context<'_>) -> Poll<T> {
        let mut running = match mem::take(self.stage()) {
            Stage::Unstarted(start) => start(io()),
            Stage::Running(running) => running,
            Stage::Starting => unreachable!("every poll puts a stage back"),
        };
        let poll = running.as_mut().poll(context);
        *self.stage() = Stage::Running(running);
        poll
    }

    fn stage(&mut self) -> &mut Stage<T> {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The stream of a [`Response::stream`](crate::Response::stream). As with [`Later`], the mutex is never locked.
pub(crate) struct BodyStream(Box<Mutex<Source>>);

/// A handler's stream of body pieces, with the piece that waits to be sent.
struct Source {
    stream: Pin<Box<dyn Stream<Item = Bytes> + Send>>,
    /// The piece that the last poll gave, or `None` if the stream has ended.
    next: Option<Bytes>,
}

impl BodyStream {
    pub fn new(stream: impl Stream<Item: Into<Bytes>> + Send + 'static) -> Self {
        let stream = Box::pin(stream.map(Into::into));
        Self(Box::new(Mutex::new(Source { stream, next: None })))
    }

    pub fn poll(&mut self, context: &mut Context<'_>) -> Poll<()> {
        let source = self.source();
        source.next = ready!(source.stream.as_mut().poll_next(context));
        Poll::Ready(())
    }

    pub fn take(&mut self) -> Option<Bytes> {
        self.source().next.take()
    }

    fn source(&mut self) -> &mut Source {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}
