//! The least that a server on tokio can do for `/plaintext`, written as tokio's tutorial would.

use std::io;

use ioduel_peers::bare;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

async fn serve(mut stream: TcpStream) -> io::Result<()> {
    let mut input = vec![0; 1024];
    loop {
        let count = stream.read(&mut input).await?;
        let Some(reply) = bare::reply(&input[..count]) else {
            return Ok(());
        };
        stream.write_all(reply).await?;
    }
}

fn main() -> io::Result<()> {
    let listener = bare::listen()?;
    listener.set_nonblocking(true)?;
    // What `#[tokio::main]` builds on one core.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()?;
    runtime.block_on(async {
        let listener = TcpListener::from_std(listener)?;
        loop {
            tokio::spawn(serve(listener.accept().await?.0));
        }
    })
}
