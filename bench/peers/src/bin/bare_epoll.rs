//! The least that an epoll server can do for `/plaintext`: parse, and send fixed bytes.

use std::mem::MaybeUninit;
use std::net::TcpListener;
use std::os::fd::OwnedFd;

use ioduel_peers::bare;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, SocketFlags, accept_with, recv, send};

const LISTENER: u64 = u64::MAX;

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
    let (mut events, mut input) = ([MaybeUninit::uninit(); 1024], [0; 4096]);
    loop {
        let ready = match epoll::wait(&set, &mut events, None) {
            Err(Errno::INTR) => continue,
            ready => ready?.0,
        };
        for key in ready.iter().map(|event| { event.data }.u64()) {
            if key == LISTENER {
                while let Ok(socket) = accept_with(&listener, SocketFlags::NONBLOCK) {
                    let key = EventData::new_u64(sockets.vacant_key() as u64);
                    epoll::add(&set, &socket, key, EventFlags::IN | EventFlags::ET)?;
                    sockets.insert(socket);
                }
                continue;
            }
            let socket = &sockets[key as usize];
            let stays = match recv(socket, &mut input, RecvFlags::empty()) {
                Ok((count, _)) => bare::reply(&input[..count])
                    .is_some_and(|reply| send(socket, reply, SendFlags::NOSIGNAL).is_ok()),
                Err(error) => error == Errno::AGAIN,
            };
            if !stays {
                sockets.remove(key as usize);
            }
        }
    }
}
