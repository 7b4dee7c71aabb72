//! Keeps glommio from sleeping for good. If its preemption timer fires between a poll for I/O and
//! the first task, it takes "ran nothing" for "nothing to run". A timer of its own would be armed
//! anew for each sleep, so a thread wakes it instead.

use std::future::poll_fn;
use std::sync::{Arc, OnceLock};
use std::task::{Poll, Waker};
use std::time::Duration;
use std::{io, thread};

const PERIOD: Duration = Duration::from_millis(250);

/// Wraps the main task of the executor that this thread is about to run.
pub(super) fn nudged<T>(task: impl Future<Output = T>) -> io::Result<impl Future<Output = T>> {
    // There is no waker until the task has run once. Until then, a signal ends the sleep.
    signal_hook::flag::register(libc::SIGURG, Arc::default())?;
    let (process, worker) = (
        std::process::id(),
        rustix::thread::gettid().as_raw_nonzero().get(),
    );
    let waker = Arc::new(OnceLock::<Waker>::new());
    let known = Arc::clone(&waker);
    let nudge = move || loop {
        thread::sleep(PERIOD);
        if let Some(waker) = known.get() {
            waker.wake_by_ref();
        } else {
            // SAFETY: the call takes no pointer, and the signal's handler only sets a flag.
            unsafe { libc::syscall(libc::SYS_tgkill, process, worker, libc::SIGURG) };
        }
    };
    thread::Builder::new()
        .name("nudge".to_owned())
        .spawn(nudge)?;
    Ok(async move {
        let own = poll_fn(|context| Poll::Ready(context.waker().clone())).await;
        waker.get_or_init(|| own);
        task.await
    })
}
