//! The loop of every async runtime, and of the blocking models too. It awaits each of a session's
//! operations on a front-end's [`Stream`].
#![expect(
    async_fn_in_trait,
    reason = "each runtime decides whether its futures are `Send`"
)]

mod links;
mod log;
mod traits;

use std::future::poll_fn;
use std::io;
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::pin::{Pin, pin};
use std::time::Instant;

use futures_lite::future::or;
use rustix::net::Shutdown;

pub use self::links::{Errand, errands};
pub use self::log::keep_log;
pub use self::traits::{Connect, File, NoFile, Reader, Stream, Writer};
use crate::deadline::Deadline;
use crate::hub::Hub;
use crate::listen;
use crate::session::{Done, Op, Session, Streak};

/// Serves one connection to its end.
#[expect(
    clippy::manual_async_fn,
    reason = "an `async fn` would store the stream twice in every task"
)]
pub fn serve<S: Stream>(hub: &'static Hub, mut stream: S) -> impl Future<Output = ()> {
    async move {
        // SAFETY: locals drop before the captured `stream` does, and so before the socket closes.
        let mut session = Session::new(hub, unsafe { Deadline::swept(stream.socket()) });
        let (mut file, mut streak) = (None, Streak::default());
        loop {
            let op = session.poll_op().expect("nothing is left in flight");
            streak.count(&op);
            // The rare futures are boxed, so that they do not swell every connection's task.
            match op {
                Op::Receive { most } => {
                    let received = |data: &[u8]| session.complete(Done::Received(Ok(data)));
                    let read = ending_streak(pin!(stream.read(most, received)), &mut streak).await;
                    if let Err(error) = read {
                        session.complete(Done::Received(Err(error)));
                    }
                }
                Op::Send(out) => {
                    let (count, out) = ending_streak(pin!(stream.write(out)), &mut streak).await;
                    session.complete(Done::Sent(out, count));
                }
                Op::Sleep(duration) => {
                    Box::pin(S::sleep(duration)).await;
                    session.complete(Done::Slept);
                }
                Op::Wait if hub.blocks => session.block(),
                Op::Wait => {
                    let (ear, alarm) = session.awaited();
                    let rung = poll_fn(|context| ear.poll(context));
                    match alarm.map(|alarm| alarm.saturating_duration_since(Instant::now())) {
                        None => ending_streak(pin!(rung), &mut streak).await,
                        Some(left) => Box::pin(or(rung, S::sleep(left))).await,
                    }
                }
                Op::HoldFile(opened) => {
                    file = opened.map(|opened| Box::new(S::File::adopt(opened)))
                }
                Op::ReadFile { offset, length } => {
                    let held = file.as_deref().expect("a file is held");
                    let read = |chunk: &[u8]| session.complete(Done::FileRead(Ok(chunk)));
                    if let Err(error) = Box::pin(held.read(offset, length, read)).await {
                        session.complete(Done::FileRead(Err(error)));
                    }
                }
                Op::SendFile(mut transfer) => {
                    let result = ending_streak(
                        Box::pin(stream.send_file(&mut transfer)).as_mut(),
                        &mut streak,
                    )
                    .await;
                    session.complete(Done::FileSent(transfer, result));
                }
                Op::Shutdown => {
                    let result = rustix::net::shutdown(stream.socket(), Shutdown::Write);
                    session.complete(Done::ShutDown(result.map_err(Into::into)));
                }
                Op::Close => return,
            }
            if streak.is_long() {
                streak = Streak::default();
                Box::pin(S::yield_now()).await;
            }
        }
    }
}

/// Awaits `future`. If that suspends, the other connections have had their turn.
#[inline]
fn ending_streak<F: Future>(
    mut future: Pin<&mut F>,
    streak: &mut Streak,
) -> impl Future<Output = F::Output> {
    poll_fn(move |context| {
        let poll = future.as_mut().poll(context);
        if poll.is_pending() {
            *streak = Streak::default();
        }
        poll
    })
}

/// What an accept loop does about an error.
pub async fn back_off<S: Stream>(error: io::Error) {
    if let Some(pause) = listen::pause_after(&error) {
        S::sleep(pause).await;
    }
}

/// For a runtime whose tasks may be woken only from their own thread. Call it there, and spawn the
/// future: other threads then write to a socket, which `adopt` hands to the runtime.
pub fn relay_wakes<R: Reader, A: FnOnce(TcpStream) -> io::Result<R>>(
    hub: &'static Hub,
    adopt: A,
) -> io::Result<impl Future<Output = ()> + use<R, A>> {
    // It is a Unix socket, which takes the same calls, so a front-end needs no second type.
    let mut reader = adopt(OwnedFd::from(hub.door.open()?).into())?;
    Ok(async move {
        loop {
            let knocked = reader.read(64, |_| hub.door.answer()).await;
            knocked.expect("the other end stays open");
        }
    })
}
