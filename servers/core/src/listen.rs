//! Listeners, and how connections are dealt to workers. The same for every model.

use std::fs::File;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;

use rustix::fs::{MemfdFlags, memfd_create};
use socket2::{Domain, Socket, Type};

use crate::options::{Accept, DeferAccept};
use crate::server::Server;

/// One handle for each worker: to a socket of its own, or to the one that all share.
pub(crate) fn listeners(
    server: &Server,
    address: SocketAddr,
    backlog: u32,
) -> io::Result<Vec<TcpListener>> {
    let bound = |address: SocketAddr, reuse_port: bool| {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        socket.set_reuse_address(true)?;
        socket.set_reuse_port(reuse_port)?;
        socket.bind(&address.into())?;
        io::Result::Ok(socket)
    };
    let listen = |socket: Socket| {
        // Accepted sockets inherit this, so no model needs a system call for it per connection.
        socket.set_tcp_nodelay(true)?;
        // Accepted sockets inherit this too. It ends a connection whose peer has vanished with sent
        // bytes unacknowledged.
        let patience = (2 * server.idle_millis).clamp(2000, i32::MAX as u64);
        socket.set_tcp_user_timeout(Some(Duration::from_millis(patience)))?;
        if server.options.is(DeferAccept::On) {
            defer_accept(&socket, server.idle_millis.div_ceil(1000) as libc::c_int)?;
        }
        socket.listen(backlog as i32)?;
        io::Result::Ok(TcpListener::from(socket))
    };
    // The first bind lacks SO_REUSEPORT, so that it fails beside a stale server instead of sharing its load.
    let first = bound(address, false)?;
    if server.workers == 1 || server.shares_listener() {
        let shared = listen(first)?;
        return (0..server.workers).map(|_| shared.try_clone()).collect();
    }
    let address = first.local_addr()?.as_socket().unwrap_or(address);
    (0..server.workers)
        .map(|_| listen(bound(address, true)?))
        .collect()
}

/// Refuses new connections, and fails every accept that is waiting, whatever it waits in.
pub(crate) fn stop(listeners: &[TcpListener]) {
    for listener in listeners {
        let _ = rustix::net::shutdown(listener, rustix::net::Shutdown::Read);
    }
}

fn defer_accept(socket: &Socket, seconds: libc::c_int) -> io::Result<()> {
    let (value, size) = (
        (&raw const seconds).cast(),
        size_of_val(&seconds) as libc::socklen_t,
    );
    // SAFETY: `value` points to an int that outlives the call.
    let result = unsafe {
        libc::setsockopt(
            socket.as_raw_fd(),
            libc::IPPROTO_TCP,
            libc::TCP_DEFER_ACCEPT,
            value,
            size,
        )
    };
    if result == 0 {
        Ok(())
    } else {
        Err(io::Error::last_os_error())
    }
}

/// How long to stop accepting after `error`. Out of descriptors, accept fails at once and leaves
/// the connection queued, so retrying at once would spin.
pub(crate) fn pause_after(server: &Server, error: &io::Error) -> Option<Duration> {
    use io::ErrorKind::{ConnectionAborted, Interrupted, WouldBlock};
    server.counters.note_shortage(error);
    (!matches!(error.kind(), ConnectionAborted | Interrupted | WouldBlock)).then_some(ACCEPT_PAUSE)
}

pub(crate) const ACCEPT_PAUSE: Duration = Duration::from_millis(10);

/// With `accept=lock`, each worker's own handle to one file. `flock` on it excludes threads and
/// processes alike.
pub(crate) fn accept_locks(server: &Server) -> io::Result<Vec<Option<File>>> {
    let shared = server
        .options
        .is(Accept::Lock)
        .then(|| memfd_create("accept-lock", MemfdFlags::CLOEXEC))
        .transpose()?;
    let reopen = |shared: &OwnedFd| File::open(format!("/proc/self/fd/{}", shared.as_raw_fd()));
    (0..server.workers)
        .map(|_| shared.as_ref().map(reopen).transpose())
        .collect()
}
