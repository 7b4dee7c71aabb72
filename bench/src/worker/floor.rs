//! A bare responder: it answers each request with the same bytes, and uses none of the servers' code.
//! Its latency is what the machine and the load generator alone cost.

use std::collections::HashMap;
use std::env;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsRawFd;

use anyhow::Result;
use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::process::{Resource, getrlimit, setrlimit};
use socket2::{Domain, Socket, Type};

const REPLY: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Length: 13\r\n\r\nHello, World!";

/// Serves until it is killed. Like any external, it is told where by its environment.
pub fn run() -> Result<()> {
    let address = SocketAddr::new(env::var("HOST")?.parse()?, env::var("PORT")?.parse()?);
    let workers: usize = env::var("WORKERS")?.parse()?;
    let listeners = (0..workers).map(|_| listen(address));
    let mut listeners = listeners.collect::<Result<Vec<_>>>()?;
    let mut descriptors = getrlimit(Resource::Nofile);
    descriptors.current = descriptors.maximum;
    setrlimit(Resource::Nofile, descriptors)?;
    for listener in listeners.split_off(1) {
        std::thread::spawn(move || serve(&listener));
    }
    serve(&listeners[0])
}

fn listen(address: SocketAddr) -> Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_port(true)?;
    // Accepted sockets inherit this.
    socket.set_tcp_nodelay(true)?;
    socket.bind(&address.into())?;
    socket.listen(i32::MAX)?;
    Ok(socket.into())
}

fn serve(listener: &TcpListener) -> Result<()> {
    let poller = epoll::create(CreateFlags::CLOEXEC)?;
    let key = |descriptor: i32| EventData::new_u64(descriptor as u64);
    epoll::add(&poller, listener, key(listener.as_raw_fd()), EventFlags::IN)?;
    let (mut clients, mut events) = (HashMap::new(), Vec::with_capacity(256));
    let mut input = [0; 4096];
    loop {
        rustix::io::retry_on_intr(|| epoll::wait(&poller, spare_capacity(&mut events), None))?;
        for descriptor in events.drain(..).map(|event| event.data.u64() as i32) {
            if let Some(client) = clients.get_mut(&descriptor) {
                if answer(client, &mut input).is_none() {
                    clients.remove(&descriptor);
                }
            } else if let Ok((stream, _)) = listener.accept() {
                epoll::add(&poller, &stream, key(stream.as_raw_fd()), EventFlags::IN)?;
                clients.insert(stream.as_raw_fd(), (stream, 0));
            }
        }
    }
}

/// Answers each request that has ended with an empty line. `line` counts the bytes of the current
/// line. Returns `None` if the client has left.
fn answer((stream, line): &mut (TcpStream, usize), input: &mut [u8]) -> Option<()> {
    let length = stream.read(input).ok().filter(|&length| length > 0)?;
    let mut requests = 0;
    for &byte in &input[..length] {
        requests += usize::from(byte == b'\n' && *line == 1);
        *line = if byte == b'\n' { 0 } else { *line + 1 };
    }
    stream.write_all(&REPLY.repeat(requests)).ok()
}
