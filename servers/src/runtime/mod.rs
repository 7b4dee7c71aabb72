//! The one connection loop of every async runtime, and of the blocking models too.
//!
//! A front-end is an implementation of [`Stream`], and a `start` that builds the runtime and
//! accepts. They have the same functions in the same order: lay two side by side.

#[cfg(feature = "compio")]
pub(crate) mod compio;
#[cfg(feature = "glommio")]
pub(crate) mod glommio;
#[cfg(feature = "monoio")]
pub(crate) mod monoio;
#[cfg(any(feature = "tokio", feature = "glommio"))]
mod scratch;
#[cfg(feature = "tokio")]
pub(crate) mod tokio;
#[cfg(feature = "tokio-uring")]
pub(crate) mod tokio_uring;

use std::fs::File;
use std::future::poll_fn;
use std::io;
use std::os::fd::{BorrowedFd, RawFd};
use std::pin::pin;
use std::time::Duration;

use crate::buffers::Out;
use crate::listen;
use crate::server::Server;
use crate::session::{Next, Session};
use crate::watch::Watch;

/// Steps that a connection may take without waiting, before it lets the others run.
const BUDGET: u32 = 16;

pub(crate) trait Stream {
    type File;

    fn socket(&self) -> RawFd;
    /// Lends the bytes of one read to `consume`, so that the runtime may choose where they lie.
    async fn read<R>(&mut self, consume: impl FnOnce(&[u8]) -> R) -> io::Result<R>;
    /// One write, of as much as the socket takes.
    async fn write(&mut self, out: Out) -> (io::Result<usize>, Out);
    fn adopt(file: File) -> io::Result<Self::File>;
    async fn read_file<R>(
        file: &Self::File,
        offset: u64,
        length: usize,
        consume: impl FnOnce(&[u8]) -> R,
    ) -> io::Result<R>;
    async fn sleep(duration: Duration);
    /// Lets other connections' I/O and timers run.
    async fn yield_now();
}

/// Serves one connection. An error concerns that peer alone, so it is the caller's to drop.
pub(crate) async fn serve<S: Stream>(server: &'static Server, mut stream: S) -> io::Result<()> {
    // Locals drop before `stream` does: the watch ends before the socket closes.
    let mut session = Session::new(server, Watch::swept(stream.socket()));
    let (mut file, mut steps) = (None, 0);
    loop {
        let mut output = match session.next {
            Next::Read => {
                let mut read = pin!(stream.read(|data| session.received(data)));
                poll_fn(|context| {
                    let poll = read.as_mut().poll(context);
                    if poll.is_pending() {
                        steps = 0;
                    }
                    poll
                })
                .await?
            }
            Next::Resume => session.resume(),
            // The rare futures are boxed, so that they do not swell every connection's task.
            Next::Sleep(duration) => {
                Box::pin(S::sleep(duration)).await;
                session.resume()
            }
            Next::ReadFile { offset, length } => {
                if let Some(opened) = session.file.take() {
                    file = Some(Box::new(S::adopt(opened)?));
                }
                let open = file.take().ok_or(io::ErrorKind::NotFound)?;
                let output = Box::pin(S::read_file(&open, offset, length, |chunk| {
                    session.file_data(Ok(chunk))
                }))
                .await?;
                file = session.connection.needs_file().then_some(open);
                output
            }
            Next::Linger => {
                // SAFETY: `stream` keeps its socket open.
                let socket = unsafe { BorrowedFd::borrow_raw(stream.socket()) };
                rustix::net::shutdown(socket, rustix::net::Shutdown::Write)?;
                session.lingering();
                None
            }
            Next::Close => return Ok(()),
        };
        while let Some(out) = output {
            let (count, out) = stream.write(out).await;
            output = session.sent(out, count?);
        }
        steps += 1;
        if steps == BUDGET {
            steps = 0;
            Box::pin(S::yield_now()).await;
        }
    }
}

/// What an accept loop does about an error.
pub(crate) async fn back_off<S: Stream>(error: io::Error) {
    if let Some(pause) = listen::pause_after(&error) {
        S::sleep(pause).await;
    }
}
