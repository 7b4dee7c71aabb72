//! One read buffer per thread, for the runtimes that wait for readiness before they read.

use std::cell::RefCell;

pub(super) fn with<R>(read: impl FnOnce(&mut [u8]) -> R) -> R {
    thread_local!(static SCRATCH: RefCell<Vec<u8>> = RefCell::new(vec![0; crate::buffers::READ_SIZE]));
    SCRATCH.with_borrow_mut(|scratch| read(scratch))
}
