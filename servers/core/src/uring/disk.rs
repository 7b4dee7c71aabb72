//! The ring's requests on files: the log's writes and syncs, and the splices of a transfer.

use std::io;
use std::os::fd::AsRawFd;

use io_uring::opcode;
use io_uring::types::{Fd, Fixed, FsyncFlags};
use ioduel_sys::ring::Ticket;

use super::ops::{Held, Ops, Socket};
use crate::files::{Splice, Transfer};
use crate::log::Commit;

/// A commit, and once its write has ended, that write's count.
pub(super) type Committing = (Commit, Option<usize>);

impl Ops {
    pub fn commit(&mut self, commit: Commit) {
        let (file, write) = (Fd(commit.lane().1.as_raw_fd()), commit.write());
        let entry = opcode::Write::new(file, write.bytes.as_ptr(), write.bytes.len() as u32);
        let entry = entry.offset(write.offset).build();
        // SAFETY: it points to the commit's bytes.
        unsafe { self.hold(entry, 0, Held::Commit(Box::new((commit, None)))) };
    }

    /// Takes the completion of a commit's write, or of its sync.
    pub(super) fn committed(&mut self, mut held: Box<Committing>, result: io::Result<usize>) {
        let written = match (held.1, result) {
            (None, Ok(count)) if held.0.write().sync => {
                held.1 = Some(count);
                let sync =
                    opcode::Fsync::new(Fd(held.0.lane().1.as_raw_fd())).flags(FsyncFlags::DATASYNC);
                // SAFETY: it points to nothing.
                unsafe { self.hold(sync.build(), 0, Held::Commit(held)) };
                return;
            }
            (Some(count), synced) => synced.map(|_| count),
            (None, written) => written,
        };
        if let Some(unfinished) = held.0.complete(written) {
            self.commit(unfinished);
        }
    }

    /// The next step of a transfer that splices. The kernel gives each splice to a helper thread.
    pub fn transfer(&mut self, key: usize, socket: &Socket, transfer: Box<Transfer>) -> Ticket {
        let is_direct = self.features().direct_slots.is_some();
        let entry = match transfer
            .next_splice()
            .expect("this model offers only splice")
        {
            Splice::Head(head) => opcode::Send::new(Fd(socket.0), head.as_ptr(), head.len() as u32)
                .flags(libc::MSG_NOSIGNAL | libc::MSG_MORE)
                .build()
                .flags(self.on_socket),
            Splice::Fill {
                file,
                offset,
                pipe,
                length,
            } => opcode::Splice::new(
                Fd(file.as_raw_fd()),
                offset as i64,
                Fd(pipe.as_raw_fd()),
                -1,
                length,
            )
            .build(),
            Splice::Drain { pipe, length } if is_direct => {
                opcode::Splice::new(Fd(pipe.as_raw_fd()), -1, Fixed(socket.0 as u32), -1, length)
                    .build()
            }
            Splice::Drain { pipe, length } => {
                opcode::Splice::new(Fd(pipe.as_raw_fd()), -1, Fd(socket.0), -1, length).build()
            }
        };
        // SAFETY: it points to nothing but the transfer's head.
        unsafe { self.hold(entry, key, Held::Transfer(transfer)) }
    }
}
