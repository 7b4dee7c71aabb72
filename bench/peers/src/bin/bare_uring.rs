//! The least that an io_uring server can do for `/plaintext`: parse, and send fixed bytes. It sets
//! its ring up as the `uring` model does.

use std::io;
use std::os::fd::AsRawFd;

use io_uring::types::{Fd, Fixed};
use io_uring::{IoUring, opcode, squeue};
use ioduel_peers::bare;
use ioduel_peers::buffers::Buffers;

/// Any other operation's tag is the slot of the socket that it receives from.
const ACCEPT: u64 = u64::MAX;
const IGNORED: u64 = u64::MAX - 1;

fn main() -> io::Result<()> {
    let listener = bare::listen()?;
    let mut ring = IoUring::builder()
        .setup_single_issuer()
        .setup_defer_taskrun()
        .build(4096)?;
    ring.submitter().register_files_sparse(1000)?;
    let mut buffers = Buffers::register(&ring)?;
    let (mut submitter, mut submissions, mut completions) = ring.split();
    submitter.register_ring_fd()?;
    let mut push = |entry: Option<squeue::Entry>| match entry {
        // SAFETY: an operation refers to no memory but the buffers and the static reply.
        Some(entry) => unsafe { submissions.push(&entry) }.expect("room in the ring"),
        None => submissions.sync(),
    };
    let accept = opcode::AcceptMulti::new(Fd(listener.as_raw_fd())).allocate_file_index(true);
    push(Some(accept.build().user_data(ACCEPT)));
    loop {
        push(None);
        completions.sync();
        let _ = submitter.submit_and_wait(1);
        completions.sync();
        for done in &mut completions {
            let entry = match (done.user_data(), done.result()) {
                (IGNORED, _) => continue,
                (ACCEPT, ..0) => return Err(io::Error::from_raw_os_error(-done.result())),
                (ACCEPT, slot) => opcode::RecvMulti::new(Fixed(slot as u32), 0)
                    .build()
                    .user_data(slot as u64),
                (slot, _) => match (Fixed(slot as u32), buffers.read(&done, bare::reply)) {
                    (socket, Some(reply)) => {
                        opcode::Send::new(socket, reply.as_ptr(), reply.len() as u32).build()
                    }
                    (socket, None) => opcode::Close::new(socket).build(),
                }
                // A success posts no completion, and so does not end the next wait.
                .flags(squeue::Flags::SKIP_SUCCESS)
                .user_data(IGNORED),
            };
            push(Some(entry));
        }
    }
}
