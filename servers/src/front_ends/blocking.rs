//! `threads` and `prefork`: the kernel's scheduler does all the waiting.

use std::{io, thread};

use ioduel_servers_core::front_end::{Worker, run_blocking_worker};

pub(crate) fn start_threads(worker: Worker) -> io::Result<()> {
    run_blocking_worker(worker, |connection| {
        let thread = thread::Builder::new()
            .name("connection".to_owned())
            .stack_size(256 * 1024);
        thread.spawn(|| connection.serve()).map(drop)
    })
}

pub(crate) fn start_prefork(worker: Worker) -> io::Result<()> {
    run_blocking_worker(worker, |connection| {
        connection.serve();
        Ok(())
    })
}
