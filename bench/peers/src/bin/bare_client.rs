//! The least that an io_uring client can do: `bare_client ADDRESS` asks for `/plaintext` on 256
//! connections for a second, and prints the rate. It times nothing, and expects one reply a read.

use std::mem::MaybeUninit;
use std::net::TcpStream;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};
use std::{env, io};

use io_uring::types::Fixed;
use io_uring::{IoUring, opcode, squeue};
use ioduel_peers::buffers::Buffers;

const CONNECTIONS: u32 = 256;
/// A receive's tag is its socket's slot.
const SENT: u64 = u64::MAX;

fn is_ok(input: &[u8]) -> Option<()> {
    let (mut headers, mut reply) = (
        [MaybeUninit::uninit(); 64],
        httparse::Response::new(&mut []),
    );
    let parser = httparse::ParserConfig::default();
    let status = parser.parse_response_with_uninit_headers(&mut reply, input, &mut headers);
    (status.ok()?.is_complete() && reply.code == Some(200)).then_some(())
}

fn main() -> io::Result<()> {
    let address = env::args().nth(1).expect("an address is given");
    let request = format!("GET /plaintext HTTP/1.1\r\nHost: {address}\r\n\r\n").leak();
    let connect = |_| TcpStream::connect(&address).and_then(|s| s.set_nodelay(true).map(|()| s));
    let sockets = (0..CONNECTIONS)
        .map(connect)
        .collect::<io::Result<Vec<_>>>()?;
    let mut ring = IoUring::builder()
        .setup_single_issuer()
        .setup_defer_taskrun()
        .build(4096)?;
    let numbers: Vec<_> = sockets.iter().map(AsRawFd::as_raw_fd).collect();
    ring.submitter().register_files(&numbers)?;
    let mut buffers = Buffers::register(&ring)?;
    let (submitter, mut submissions, mut completions) = ring.split();
    let mut push = |entry: Option<squeue::Entry>| match entry {
        // SAFETY: an operation refers to no memory but the buffers and the leaked request.
        Some(entry) => unsafe { submissions.push(&entry) }.expect("room in the ring"),
        None => submissions.sync(),
    };
    let send = |slot| {
        let send = opcode::Send::new(Fixed(slot), request.as_ptr(), request.len() as u32);
        Some(send.build().user_data(SENT))
    };
    for slot in 0..CONNECTIONS {
        let receive = opcode::RecvMulti::new(Fixed(slot), 0).build();
        push(Some(receive.user_data(slot.into())));
        push(send(slot));
    }
    let (start, mut replies) = (Instant::now(), 0.0);
    while start.elapsed() < Duration::from_secs(1) {
        push(None);
        completions.sync();
        submitter.submit_and_wait(1)?;
        completions.sync();
        for done in (&mut completions).filter(|done| done.user_data() != SENT) {
            buffers
                .read(&done, is_ok)
                .ok_or(io::ErrorKind::InvalidData)?;
            replies += 1.0;
            push(send(done.user_data() as u32));
        }
    }
    println!("{}", replies / start.elapsed().as_secs_f64());
    Ok(())
}
