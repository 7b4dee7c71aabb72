use std::borrow::Cow;
use std::io;

use may_minihttp::{HttpServer, HttpService, Request, Response};

#[derive(Clone)]
struct Routes;

impl HttpService for Routes {
    fn call(&mut self, request: Request, response: &mut Response) -> io::Result<()> {
        match ioduel_peers::route(request.path()) {
            None => _ = response.status_code(404, "Not Found"),
            Some(("text/plain", _)) => response
                .header("Content-Type: text/plain")
                .body("Hello, World!"),
            Some((_, body)) => {
                response.header("Content-Type: application/octet-stream");
                match body {
                    // The only body that this crate borrows is text, and ioduel's bytes are letters.
                    // SAFETY: `run` saved them from ioduel's `/bytes`, which is ASCII.
                    Cow::Borrowed(body) => response.body(unsafe { str::from_utf8_unchecked(body) }),
                    Cow::Owned(body) => response.body_vec(body),
                }
            }
        }
        Ok(())
    }
}

fn main() -> io::Result<()> {
    may::config().set_workers(1).set_pool_capacity(1000);
    HttpServer(Routes)
        .start(ioduel_peers::address())?
        .join()
        .map_err(|_| io::Error::other("the server panicked"))
}
