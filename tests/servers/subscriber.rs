//! A client of `/events`.

use std::io::BufRead;

use crate::client::{Client, get};
use crate::support::Server;

pub struct Subscriber {
    pub client: Client,
    unread: String,
}

impl Subscriber {
    pub fn join(server: &Server) -> Subscriber {
        Self::on(Client::connect(server))
    }

    pub fn on(mut client: Client) -> Subscriber {
        let head = client.send(&get("/events")).head();
        assert_eq!(head.header("Content-Type"), Some("text/event-stream"));
        assert_eq!(head.header("Transfer-Encoding"), Some("chunked"));
        let unread = String::new();
        Subscriber { client, unread }
    }

    /// An event or a comment, as it was sent.
    pub fn block(&mut self) -> String {
        while !self.unread.contains("\n\n") {
            let chunk = chunk(&mut self.client);
            assert!(!chunk.is_empty(), "the stream has ended");
            self.unread += str::from_utf8(&chunk).unwrap();
        }
        self.unread
            .drain(..self.unread.find("\n\n").unwrap() + 2)
            .collect()
    }

    pub fn event(&mut self) -> String {
        let blocks = std::iter::repeat_with(|| self.block());
        blocks
            .into_iter()
            .find(|block| !block.starts_with(':'))
            .unwrap()
    }
}

/// The next chunk of a reply; empty at its end.
#[track_caller]
pub fn chunk(client: &mut Client) -> Vec<u8> {
    let mut size = String::new();
    client.0.read_line(&mut size).unwrap();
    let bytes = client.read(usize::from_str_radix(size.trim_end(), 16).expect("a chunk's size"));
    assert_eq!(client.read(2), b"\r\n");
    bytes
}
