//! The least that an io_uring server can do for `/plaintext`: parse, and send fixed bytes. It sets
//! its ring up as the `uring` model does.

use std::io;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicU16, Ordering::Release};

use io_uring::types::{BufRingEntry, Fd, Fixed};
use io_uring::{IoUring, cqueue, opcode, squeue};
use ioduel_peers::bare;

const BUFFERS: usize = 1024;
const BUFFER_BYTES: usize = 2048;
/// Any other operation's tag is the slot of the socket that it receives from.
const ACCEPT: u64 = u64::MAX;
const IGNORED: u64 = u64::MAX - 1;

#[repr(C, align(4096))]
struct Entries([BufRingEntry; BUFFERS]);

/// The buffers that the kernel receives into. Their memory is never freed.
struct Buffers {
    entries: *mut BufRingEntry,
    memory: *mut u8,
    tail: u16,
}

impl Buffers {
    fn register(ring: &IoUring) -> io::Result<Self> {
        let entries = Box::into_raw(Box::<Entries>::new_zeroed()).cast();
        let memory = vec![0; BUFFERS * BUFFER_BYTES].leak().as_mut_ptr();
        let submitter = ring.submitter();
        // SAFETY: the entries are aligned to a page, and live for ever.
        unsafe { submitter.register_buf_ring_with_flags(entries as u64, BUFFERS as u16, 0, 0)? };
        let mut buffers = Self {
            entries,
            memory,
            tail: 0,
        };
        (0..BUFFERS as u16).for_each(|id| buffers.provide(id));
        Ok(buffers)
    }

    fn address(&self, id: u16) -> *mut u8 {
        self.memory.wrapping_add(usize::from(id) * BUFFER_BYTES)
    }

    fn provide(&mut self, id: u16) {
        // SAFETY: the index is within the entries, and the kernel reads none at or past the tail.
        let entry = unsafe { &mut *self.entries.add(usize::from(self.tail) % BUFFERS) };
        entry.set_addr(self.address(id) as u64);
        entry.set_len(BUFFER_BYTES as u32);
        entry.set_bid(id);
        self.tail = self.tail.wrapping_add(1);
        // SAFETY: the tail lies in the first entry, and only this thread writes it.
        unsafe { AtomicU16::from_ptr(BufRingEntry::tail(self.entries).cast_mut()) }
            .store(self.tail, Release);
    }

    fn reply(&mut self, received: &cqueue::Entry) -> Option<&'static [u8]> {
        let id = cqueue::buffer_select(received.flags())?;
        // SAFETY: the kernel has filled that much of this buffer, which is ours until provided.
        let input = unsafe {
            std::slice::from_raw_parts(self.address(id), received.result().max(0) as usize)
        };
        let reply = bare::reply(input);
        self.provide(id);
        reply
    }
}

fn main() -> io::Result<()> {
    let listener = bare::listen()?;
    let mut ring = IoUring::builder()
        .setup_single_issuer()
        .setup_defer_taskrun()
        .build(4096)?;
    ring.submitter().register_files_sparse(1000)?;
    let mut buffers = Buffers::register(&ring)?;
    let (submitter, mut submissions, mut completions) = ring.split();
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
                (slot, _) => match (Fixed(slot as u32), buffers.reply(&done)) {
                    (socket, Some(reply)) => {
                        opcode::Send::new(socket, reply.as_ptr(), reply.len() as u32).build()
                    }
                    (socket, None) => opcode::Close::new(socket).build(),
                }
                .user_data(IGNORED),
            };
            push(Some(entry));
        }
    }
}
