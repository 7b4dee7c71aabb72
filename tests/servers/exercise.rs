//! Shows that a server still does all its usual work.

use crate::client::{Client, HELLO, echo};
use crate::support::Server;
use crate::{programs, root};

/// The path of a small file, and its bytes; or of a reply from memory, if the model has no files.
pub fn small_file() -> (&'static str, &'static [u8]) {
    if programs::can("files") {
        ("/files/small", root::SMALL)
    } else {
        ("/plaintext", HELLO)
    }
}

/// Takes a new connection through memory, timer and file routes, and a large body each way.
#[track_caller]
pub fn exercise(server: &Server) -> Client {
    let mut client = Client::connect(server);
    let large = &root::LARGE[..1_000_003];
    client.hello();
    assert_eq!(client.get("/sleep/1").status, 200);
    if programs::can("files") {
        client.get("/files/small").is(root::SMALL);
        client.get("/files/1000003").is(large);
    }
    client.send(&echo(large)).reply().is(large);
    client
}
