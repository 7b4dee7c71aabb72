//! The handler that the black-box suite runs on a model: the routes, and under `/specimen/` one for
//! each thing that a handler of one's own may do.

use std::future::pending;
use std::thread;
use std::time::Duration;

use futures_lite::future::{block_on, or, yield_now, zip};
use futures_lite::{StreamExt, stream};

use crate::call::{Call, CallError};
use crate::handler::{Handler, Response, TEXT};
use crate::io::{Durability, Io};
use crate::request::Request;
use crate::routes::Routes;

const SHORT: Duration = Duration::from_millis(20);

/// A sample handler for tests, which uses every part of the handler's API. Some of its routes panic
/// on purpose.
pub struct Specimen;

impl Handler for Specimen {
    fn handle(&self, request: &Request<'_>) -> Response {
        let http = |call| Response::later(|io| async move { io.http("web", call).await });
        match request.path.strip_prefix("/specimen").unwrap_or_default() {
            "/waits" => Response::later(waits),
            "/both" => Response::later(both),
            "/impatient" => Response::later(impatient),
            "/web" => http(Call::get("/")),
            "/stream" => Response::later(|io| async { count_down(io) }),
            "/silent" => {
                let first = stream::once("begun");
                Response::stream(TEXT, first.chain(stream::pending()))
            }
            "/never" => Response::later(|_| pending::<Response>()),
            "/keep" => Response::later(keep),
            "/announce" => Response::later(announce),
            "/read" => Response::later(read),
            "/panic" => text(final_message()),
            "/panic-later" => Response::later(|io| async move {
                io.sleep(SHORT).await;
                text(final_message())
            }),
            "/panic-blocking" => {
                Response::later(|io| async move { text(io.blocking(final_message).await) })
            }
            "/headers" => {
                let echo = |response: Response, (name, value)| response.header(name, value);
                request
                    .headers()
                    .fold(Response::later(|_| async { text("listed") }), echo)
            }
            "/bad/value" => text("").header("A", "b\r\nInjected: 1"),
            "/bad/name" => text("").header("A: b\r\nInjected", "1"),
            "/bad/type" => Response::new("a/b\nInjected: 1", ""),
            "/bad/call-value" => http(Call::get("/").header("A", "b\nInjected: 1")),
            "/bad/call-path" => http(Call::get("/ HTTP/1.1\r\nInjected: 1\r\nA:")),
            "/bad/call-host" => http(Call::get("http://elsewhere/")),
            "/bad/call-method" => http(Call::new("GET / HTTP/1.1\r\n\r\nGET", "/")),
            "/bad/upstream" => {
                Response::later(|io| async move { io.http("none", Call::get("/")).await })
            }
            _ => Routes.handle(request),
        }
    }
}

fn text(body: impl Into<String>) -> Response {
    Response::new(TEXT, body.into())
}

fn final_message() -> String {
    panic!("the handler's panic message")
}

async fn waits(io: Io) -> Response {
    zip(io.sleep(SHORT), io.sleep(2 * SHORT)).await;
    or(io.sleep(Duration::MAX), io.sleep(SHORT)).await;
    for _ in 0..100 {
        yield_now().await;
    }
    let worker = thread::current().id();
    let (sender, receiver) = futures_channel::oneshot::channel();
    let own_thread = io.clone();
    thread::spawn(move || {
        block_on(own_thread.sleep(SHORT));
        sender.send("thread")
    });
    let elsewhere = io.blocking(move || thread::current().id() != worker);
    let (elsewhere, word) = zip(elsewhere, receiver).await;
    text(format!("{elsewhere} {}", word.unwrap_or("nothing")))
}

async fn both(io: Io) -> Result<Response, CallError> {
    let line = |bytes: &[u8]| match bytes {
        [b'!', ..] => Err("it shouts"),
        _ => Ok(bytes
            .iter()
            .position(|&byte| byte == b'\n')
            .map(|end| end + 1)),
    };
    let page = io.http(
        "web",
        Call::new("POST", "/page").header("Host", "site").body("hi"),
    );
    let (value, page) = zip(io.call("lines", "key\n", line), page).await;
    let (value, page) = (value?, page?);
    let body = [&value[..], page.header("x-a").unwrap_or(b"?"), &page.body].concat();
    Ok(Response::new(TEXT, body))
}

async fn impatient(io: Io) -> Response {
    let reply = async { io.http("web", Call::get("/slow")).await.into() };
    let timer = async {
        io.sleep(10 * SHORT).await;
        text("gave up")
    };
    or(reply, timer).await
}

/// Streams 30,000 threes, 20,000 twos, 10,000 ones and an empty piece, each after a sleep.
fn count_down(io: Io) -> Response {
    let next = |(io, left): (Io, u8)| async move {
        io.sleep(SHORT).await;
        let digit = left.checked_sub(1)?;
        Some((vec![b'0' + digit; usize::from(digit) * 10_000], (io, digit)))
    };
    Response::stream(TEXT, stream::unfold((io, 4), next))
}

/// Replies at once, and goes on using its `Io` from a thread: it sleeps, and then calls `web`.
async fn keep(io: Io) -> Response {
    thread::spawn(move || {
        block_on(async {
            for path in ["/first", "/second"] {
                or(io.sleep(Duration::MAX), io.sleep(SHORT)).await;
                let _ = io.http("web", Call::get(path)).await;
            }
        });
    });
    text("kept")
}

async fn announce(io: Io) -> Result<Response, Response> {
    let position = io.append("noted", Durability::Synced).await?;
    io.publish(format!("{} {}", position.file, position.offset))?;
    Ok(text("announced"))
}

/// Reads two pieces of the data file at once, and replies with the later one first.
async fn read(io: Io) -> Result<Response, Response> {
    let (later, earlier) = zip(io.read_at(8192, 4096), io.read_at(0, 8192)).await;
    Ok(Response::new(TEXT, [later?, earlier?].concat()))
}
