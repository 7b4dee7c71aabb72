//! Calls on a blocking model. A handler's only call blocks its own thread. Of several at once, each
//! blocks a thread of the pool.

use std::io::{self, IoSlice};
use std::net::TcpStream;
use std::os::fd::AsFd;

use ioduel_common::protocol::Progress;
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendAncillaryBuffer, SendFlags};

use super::pool::{Call, Pool};
use crate::buffers::{self, LARGE_READ, Out};
use crate::deadline::{Deadline, Stamp};

/// Makes the call on this thread, unless it has to queue.
pub(crate) fn call_here(pool: &'static Pool, call: Call) {
    if let Some((call, socket)) = pool.lease_socket(call) {
        carry(pool, call, socket);
    }
}

pub(crate) fn call_elsewhere(pool: &'static Pool, call: Call) {
    delegate(pool, pool.lease_socket(call));
}

fn delegate(pool: &'static Pool, lease: Option<(Call, Option<TcpStream>)>) {
    if let Some((call, socket)) = lease {
        blocking::unblock(move || carry(pool, call, socket)).detach();
    }
}

fn carry(pool: &'static Pool, call: Call, pooled: Option<TcpStream>) {
    let (mut unmade, mut socket) = (Some(call), pooled.filter(is_silent));
    while let Some(mut call) = unmade.take() {
        let is_pooled = socket.is_some();
        match attempt(pool, &mut call, socket.take()) {
            Ok(reusable) => socket = reusable,
            Err(end) => unmade = call.lose_connection(end, is_pooled),
        }
    }
    delegate(pool, pool.return_socket(socket));
}

/// No one watched it while it idled: has the upstream neither closed it nor sent anything?
fn is_silent(socket: &TcpStream) -> bool {
    let peek = rustix::net::recv(socket, &mut [0], RecvFlags::PEEK | RecvFlags::DONTWAIT);
    peek == Err(Errno::AGAIN)
}

/// How a connection ended before its call did: in order, or in an error.
type End = io::Result<()>;

/// Returns the socket if it can be used again.
fn attempt(
    pool: &Pool,
    call: &mut Call,
    pooled: Option<TcpStream>,
) -> Result<Option<TcpStream>, End> {
    let address = pooled.is_none().then_some(pool.upstream.address);
    let socket = match pooled {
        Some(socket) => socket,
        None => pool.upstream.socket(false).map_err(Err)?.into(),
    };
    // SAFETY: it is declared after the socket, and so drops first.
    let mut deadline = unsafe { Deadline::swept(socket.as_fd()) };
    deadline.set(Stamp::new(call.deadline_millis, false));
    if let Some(address) = address {
        rustix::net::connect(&socket, &address).map_err(|errno| Err(errno.into()))?;
    }
    let mut out = buffers::take();
    (call.exchange).put_request(&pool.upstream.authority, &mut out);
    let (mut send_error, mut progress) = (None, Progress::Unfinished);
    while progress == Progress::Unfinished {
        if send_error.is_none() {
            send_error = send_until_reply(&socket, &mut out).err();
        }
        progress = buffers::with_scratch(LARGE_READ, |scratch| {
            match rustix::net::recv(&socket, &mut *scratch, RecvFlags::empty()) {
                Ok((0, _)) => Err(send_error.map_or(Ok(()), |errno| Err(errno.into()))),
                Ok((count, _)) => Ok(call.exchange.receive(&scratch[..count])),
                Err(errno) => Err(Err(send_error.unwrap_or(errno).into())),
            }
        })?;
    }
    let is_reusable = progress == Progress::Reusable && out.is_empty();
    buffers::give_back(out);
    drop(deadline);
    Ok(is_reusable.then_some(socket))
}

/// Sends all, or stops when there is something to read: an upstream may reply before it has read
/// a large request, and then wait for us to read.
fn send_until_reply(socket: &TcpStream, out: &mut Out) -> Result<(), Errno> {
    while !out.is_empty() {
        let (slices, no_control) = (out.slices(), &mut SendAncillaryBuffer::default());
        let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
        match rustix::net::sendmsg(socket, &slices.map(IoSlice::new), no_control, flags) {
            Err(Errno::AGAIN) => {
                let mut both = [PollFd::new(socket, PollFlags::IN | PollFlags::OUT)];
                rustix::io::retry_on_intr(|| rustix::event::poll(&mut both, None))?;
                if both[0].revents() != PollFlags::OUT {
                    break;
                }
            }
            count => out.advance(count?),
        }
    }
    Ok(())
}
