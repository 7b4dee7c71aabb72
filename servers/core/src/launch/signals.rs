//! Signals, taken by one thread when it chooses, so that no worker is ever interrupted.

use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::time::Duration;

/// A set of signals that are blocked, and can be waited for.
pub(crate) struct Signals(libc::sigset_t);

impl Signals {
    /// Blocks the signals in this thread, and in all that it starts from now on.
    pub fn block(signals: &[libc::c_int]) -> Self {
        let mut set = MaybeUninit::uninit();
        // SAFETY: `sigemptyset` initialises the set before anything reads it.
        unsafe {
            libc::sigemptyset(set.as_mut_ptr());
            for &signal in signals {
                libc::sigaddset(set.as_mut_ptr(), signal);
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, set.as_ptr(), null_mut());
            Self(set.assume_init())
        }
    }

    pub fn wait(&self, timeout: Duration) -> Option<libc::c_int> {
        let timeout = libc::timespec {
            tv_sec: timeout.as_secs() as _,
            tv_nsec: timeout.subsec_nanos() as _,
        };
        // SAFETY: both pointers are to live values, and the signal's details may be left out.
        let signal = unsafe { libc::sigtimedwait(&self.0, null_mut(), &timeout) };
        (signal > 0).then_some(signal)
    }
}
