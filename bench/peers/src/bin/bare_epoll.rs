//! The least that an epoll server can do for `/plaintext`: parse, and send fixed bytes. It works
//! in phases, as the `epoll` model does.

use std::mem::MaybeUninit;
use std::net::TcpListener;
use std::os::fd::OwnedFd;

use ioduel_peers::bare;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, SocketFlags, accept_with, recv, send};

const LISTENER: u64 = u64::MAX;
const GROUP: usize = 16;

fn main() -> std::io::Result<()> {
    let listener: TcpListener = bare::listen()?;
    listener.set_nonblocking(true)?;
    let set = epoll::create(CreateFlags::empty())?;
    epoll::add(
        &set,
        &listener,
        EventData::new_u64(LISTENER),
        EventFlags::IN,
    )?;
    let mut sockets = slab::Slab::<OwnedFd>::new();
    let (mut events, mut input) = ([MaybeUninit::uninit(); 1024], [0; GROUP * 2048]);
    let (mut requests, mut replies) = (Vec::new(), Vec::new());
    loop {
        let ready = match epoll::wait(&set, &mut events, None) {
            Err(Errno::INTR) => continue,
            ready => ready?.0,
        };
        for group in ready.chunks(GROUP) {
            let mut end = 0;
            for key in group.iter().map(|event| { event.data }.u64()) {
                if key == LISTENER {
                    while let Ok(socket) = accept_with(&listener, SocketFlags::NONBLOCK) {
                        let key = EventData::new_u64(sockets.vacant_key() as u64);
                        epoll::add(&set, &socket, key, EventFlags::IN | EventFlags::ET)?;
                        sockets.insert(socket);
                    }
                    continue;
                }
                let (key, room) = (key as usize, &mut input[end..][..2048]);
                let count = match recv(&sockets[key], room, RecvFlags::empty()) {
                    Err(Errno::AGAIN) => continue,
                    received => received.map_or(0, |(count, _)| count),
                };
                requests.push((key, end..end + count));
                end += count;
            }
            for (key, range) in requests.drain(..) {
                replies.push((key, bare::reply(&input[range])));
            }
            for (key, reply) in replies.drain(..) {
                let socket = &sockets[key];
                if reply.is_none_or(|reply| send(socket, reply, SendFlags::NOSIGNAL).is_err()) {
                    sockets.remove(key);
                }
            }
        }
    }
}
