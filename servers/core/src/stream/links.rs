//! Connections to upstreams, each a task of its own on the front-end's runtime.

use std::future::poll_fn;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::pin::{Pin, pin};
use std::sync::Mutex;
use std::task::{Context, Poll};

use futures_lite::future::or;
use rustix::net::Shutdown;

use super::traits::{Connect, Reader, Writer};
use crate::buffers::Out;
use crate::hub::Hub;
use crate::lock;
use crate::session::{Done, Op, Streak};
use crate::upstream::Link;

/// Work of the worker's own, to be run as a task beside its connections.
pub struct Errand(Link);

/// Hands each of the worker's errands to `spawn`, for ever. A model with
/// [`Ability::Calls`](crate::model::Ability::Calls) spawns it once for each worker.
pub async fn errands(hub: &'static Hub, mut spawn: impl FnMut(Errand)) {
    loop {
        poll_fn(|context| hub.ear.poll(context)).await;
        for link in hub.take_new_links() {
            spawn(Errand(link));
        }
    }
}

impl Errand {
    /// Runs it to its end.
    pub async fn run<S: Connect>(self) {
        let mut link = self.0;
        let address = link.upstream().address;
        let connected = async { Some(S::connect(address).await) };
        let given_up = poll_fn(|context| {
            while link.needs_socket() {
                std::task::ready!(link.ear.poll(context));
            }
            Poll::Ready(None)
        });
        let Some(connected) = Box::pin(or(given_up, connected)).await else {
            return;
        };
        let without_delay = |stream: S| {
            rustix::net::sockopt::set_tcp_nodelay(stream.socket(), true)?;
            Ok(stream)
        };
        match connected.and_then(without_delay) {
            Ok(stream) => carry_calls(Mutex::new(link), stream).await,
            Err(error) => link.fail_to_connect(error),
        }
    }
}

/// The mutex is never contended. A read lends its bytes to the link from inside its own future.
async fn carry_calls<S: Connect>(link: Mutex<Link>, stream: S) {
    let (link, socket) = (&link, stream.socket().as_raw_fd());
    let (reader, writer) = stream.split();
    let read = |mut reader: S::Reader, most| async move {
        let received = |bytes: &[u8]| lock(link).complete(Done::Received(Ok(bytes)));
        if let Err(error) = reader.read(most, received).await {
            lock(link).complete(Done::Received(Err(error)));
        }
        reader
    };
    let write = |mut writer: S::Writer, out: Out| async move {
        let (count, out) = writer.write(out).await;
        lock(link).complete(Done::Sent(out, count));
        writer
    };
    // Each half is either here, or in its future.
    let (mut reader, mut reading) = (Some(reader), pin!(None));
    let (mut writer, mut writing) = (Some(writer), pin!(None));
    let mut is_closing = false;
    while !is_closing || reader.is_none() || writer.is_none() {
        let mut streak = Streak::default();
        let turn = poll_fn(|context| {
            // First, so that a close is seen before a new call is started.
            finish(reading.as_mut(), &mut reader, context);
            finish(writing.as_mut(), &mut writer, context);
            while !streak.is_long() {
                let mut held = lock(link);
                let Some(op) = held.poll_op() else {
                    if is_closing && reader.is_some() && writer.is_some() {
                        break;
                    } else if held.ear.poll(context).is_ready() {
                        continue;
                    }
                    streak = Streak::default();
                    return Poll::Pending;
                };
                drop(held);
                streak.count(&op);
                match op {
                    Op::Receive { most } => {
                        reading.set(reader.take().map(|reader| read(reader, most)));
                        finish(reading.as_mut(), &mut reader, context);
                    }
                    Op::Send(out) => {
                        writing.set(writer.take().map(|writer| write(writer, out)));
                        finish(writing.as_mut(), &mut writer, context);
                    }
                    _ => {
                        is_closing = true;
                        // SAFETY: both halves are alive, and keep the socket open.
                        let socket = unsafe { BorrowedFd::borrow_raw(socket) };
                        // Some runtimes never cancel an operation that is dropped. This ends them.
                        let _ = rustix::net::shutdown(socket, Shutdown::Both);
                    }
                }
            }
            Poll::Ready(())
        });
        turn.await;
        if !is_closing {
            Box::pin(S::yield_now()).await;
        }
    }
}

/// Polls the future, if there is one, and moves its output to `half`.
#[inline]
fn finish<F: Future>(
    mut future: Pin<&mut Option<F>>,
    half: &mut Option<F::Output>,
    context: &mut Context<'_>,
) {
    if let Some(Poll::Ready(output)) = future.as_mut().as_pin_mut().map(|f| f.poll(context)) {
        future.set(None);
        *half = Some(output);
    }
}
