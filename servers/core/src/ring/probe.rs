//! What this kernel's io_uring can do. Each feature is tried on a small ring of its own, since a
//! distribution's kernel may have a feature's opcode without the feature, or the reverse.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::ptr::null_mut;
use std::time::Duration;

use io_uring::squeue::{Entry, Flags};
use io_uring::types::{DestinationSlot, Fd, Fixed};
use io_uring::{Builder, IoUring, opcode};
use ioduel_sys::ring::{BUFFER_GROUP, Completion, Immediate, Ring};
use socket2::{Domain, SockAddr, Socket, Type};

pub(crate) const MEMLOCK_REMEDY: &str =
    "rings count as locked memory: raise `ulimit -l`, or use fewer workers";

/// Why io_uring cannot be used at all, with the remedy. Some runtimes panic or exit on finding out.
pub(crate) fn obstacle() -> Option<String> {
    match IoUring::new(2) {
        Err(error) => Some(explain(&error)),
        Ok(ring) => (!ring.params().is_feature_fast_poll()).then(|| {
            "this kernel's io_uring cannot wait on sockets; it needs Linux 5.8 or later".to_owned()
        }),
    }
}

pub(crate) fn explain(error: &io::Error) -> String {
    let disabled = std::fs::read_to_string("/proc/sys/kernel/io_uring_disabled")
        .is_ok_and(|value| value.trim() != "0");
    let remedy = match error.raw_os_error() {
        Some(libc::ENOMEM) => MEMLOCK_REMEDY,
        Some(libc::EMFILE | libc::ENFILE) => "raise `ulimit -n`",
        _ if disabled => "run `sysctl kernel.io_uring_disabled=0`",
        _ => {
            "a seccomp filter or the kernel's build forbids it; in Docker, use a seccomp profile that allows io_uring_setup, io_uring_enter and io_uring_register"
        }
    };
    format!("io_uring is blocked: {error}; {remedy}")
}

/// Whether a ring can be built with these flags.
pub(crate) fn flags(builder: &Builder) -> io::Result<bool> {
    known(builder.build(2).map(|_| true))
}

pub(crate) fn multishot_poll() -> io::Result<bool> {
    let (socket, _peer) = Socket::pair(Domain::UNIX, Type::STREAM, None)?;
    let poll = opcode::PollAdd::new(Fd(socket.as_raw_fd()), libc::POLLOUT as u32).multi(true);
    // SAFETY: a poll points to nothing.
    attempt(|ring| Ok(unsafe { run(ring, poll.build()) }?.has_more()))
}

pub(crate) fn multishot_accept() -> io::Result<bool> {
    let (listener, _clients) = listener_with_clients()?;
    attempt(|ring| {
        let accept = opcode::AcceptMulti::new(Fd(listener.as_raw_fd())).flags(libc::SOCK_CLOEXEC);
        // SAFETY: this accept points to nothing.
        let first = unsafe { run(ring, accept.build()) }?;
        let repeats = first.has_more();
        for accepted in [Some(first), repeats.then(|| wait(ring)).transpose()?]
            .into_iter()
            .flatten()
        {
            // SAFETY: the descriptor is new, and no one else has seen it.
            drop(unsafe { OwnedFd::from_raw_fd(accepted.result) });
        }
        Ok(repeats)
    })
}

/// Whether a receive gets a provided buffer.
pub(crate) fn provided_buffers() -> io::Result<bool> {
    receives(false, |socket| {
        let once = opcode::Recv::new(socket, null_mut(), 0).buf_group(BUFFER_GROUP);
        once.build().flags(Flags::BUFFER_SELECT)
    })
}

/// Whether a receive can go on until it has taken `most` bytes, or without end if that is 0.
pub(crate) fn multishot_receive(most: u32) -> io::Result<bool> {
    receives(true, |socket| {
        opcode::RecvMulti::new(socket, BUFFER_GROUP)
            .total_len(most)
            .build()
    })
}

fn receives(goes_on: bool, receive: impl FnOnce(Fd) -> Entry) -> io::Result<bool> {
    let (socket, peer) = Socket::pair(Domain::UNIX, Type::STREAM, None)?;
    rustix::io::write(&peer, b"?")?;
    attempt(|ring| {
        ring.provide_buffers(2, 1)?;
        // SAFETY: both callers' receives take a provided buffer.
        let received = unsafe { run(ring, receive(Fd(socket.as_raw_fd()))) }?;
        Ok(received.filled.as_deref() == Some(b"?") && received.has_more() == goes_on)
    })
}

/// The flags of a send that takes what fits the socket at once, and fails unless that is all.
pub(crate) const IMMEDIATE_SEND: i32 = libc::MSG_DONTWAIT | libc::MSG_WAITALL;

/// Whether such a send says how much it has sent when it fails, as it does on Linux 6.1.
pub(crate) fn immediate_sends() -> io::Result<bool> {
    const LENGTH: i32 = 256 * 1024;
    let (socket, _peer) = Socket::pair(Domain::UNIX, Type::STREAM, None)?;
    socket.set_send_buffer_size(0)?;
    attempt(|ring| {
        let bytes = vec![0; LENGTH as usize];
        let send = opcode::Send::new(Fd(socket.as_raw_fd()), bytes.as_ptr(), LENGTH as u32);
        ring.keep(bytes);
        let operation = Immediate {
            tag: 0,
            result: LENGTH,
            memory: (),
        };
        // SAFETY: the ring keeps the bytes, however long this kernel takes over the send.
        unsafe { ring.push_immediate(send.flags(IMMEDIATE_SEND).build(), operation) };
        ring.enter(0, None)?;
        Ok((ring.next_immediate()).is_some_and(|sent| (1..LENGTH).contains(&sent.result)))
    })
}

/// Some kernels accept into a direct descriptor, but release a closed one only after every older
/// request on the table has ended. One idle connection would then hold back every other's FIN.
pub(crate) fn direct_descriptors() -> io::Result<bool> {
    let (listener, [_, peer]) = &listener_with_clients()?;
    attempt(|ring| {
        ring.submitter().register_files_sparse(2)?;
        let accept = opcode::Accept::new(Fd(listener.as_raw_fd()), null_mut(), null_mut())
            .file_index(Some(DestinationSlot::auto_target()))
            .build();
        // SAFETY: none of these points to memory.
        unsafe {
            let idle = Fixed(run(ring, accept.clone())?.result as u32);
            let closing = Fixed(run(ring, accept)?.result as u32);
            ring.push(opcode::PollAdd::new(idle, libc::POLLIN as u32).build(), 0);
            run(ring, opcode::Close::new(closing).build())?;
        }
        peer.set_read_timeout(Some(Duration::from_millis(100)))?;
        Ok(rustix::io::read(peer, &mut [0]) == Ok(0))
    })
}

/// A local listener with two connections in its queue. The kernel picks its name.
fn listener_with_clients() -> io::Result<(Socket, [Socket; 2])> {
    let socket = || Socket::new(Domain::UNIX, Type::STREAM, None);
    let (listener, clients) = (socket()?, [socket()?, socket()?]);
    listener.bind(&SockAddr::unix("")?)?;
    listener.listen(2)?;
    for client in &clients {
        client.connect(&listener.local_addr()?)?;
    }
    Ok((listener, clients))
}

fn attempt(feature: impl FnOnce(&mut Ring) -> io::Result<bool>) -> io::Result<bool> {
    known(feature(&mut Ring::new(&IoUring::builder(), 2)?))
}

/// Tells a feature that is unknown from a shortage, which must not turn it off.
fn known(result: io::Result<bool>) -> io::Result<bool> {
    result.or_else(|error| match error.raw_os_error() {
        Some(libc::EINVAL | libc::EOPNOTSUPP) => Ok(false),
        _ => Err(error),
    })
}

/// The first completion of an operation that can finish at once.
///
/// # Safety
/// The entry points to no memory.
unsafe fn run(ring: &mut Ring, entry: Entry) -> io::Result<Completion<()>> {
    // SAFETY: the caller vouches for the entry.
    unsafe { ring.push(entry, 0) };
    wait(ring)
}

fn wait(ring: &mut Ring) -> io::Result<Completion<()>> {
    loop {
        match ring.next() {
            Some(completion) => return completion.count().map(|_| completion),
            None => ring.enter(1, None)?,
        }
    }
}
