//! The built-in application.

mod blocks;
mod broker;
mod upstream;

use std::ffi::OsStr;
use std::hint::black_box;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};
use std::sync::LazyLock;
use std::time::Duration;

use crate::handler::{Body, Handler, Response};
use crate::head::decimal;
use crate::limits;
use crate::request::Request;

const INDEX: &str = "\
GET  /plaintext       Hello, World!
GET  /json            the same as JSON, serialised for each request
GET  /bytes/N         N bytes from memory
POST /echo            the request's body
GET  /work/MICROS     a short reply after about that much computation
GET  /sleep/MILLIS    a short reply after a wait on the model's timer
GET  /api?work=MICROS&sleep=MILLIS&bytes=N    the three together
GET  /api?calls=N&delay=MICROS    with N calls at once to the --upstream, each taking that long
GET  /files/PATH      a file under --root
GET  /blocks?size=S&at=A,B    S bytes at each offset of --data, all read at once
GET  /blocks?size=S&count=N   the same at N random offsets; says how many bytes it read
POST /append?sync=data|none    appends the body to the log in --log-dir, and says where
GET  /events          server-sent events, until you leave
POST /publish         sends the body to every subscriber; with ?sync=data it is appended first
ANY  /proxy/PATH      the --upstream's reply to the same request for /PATH
";

const BINARY: &str = "application/octet-stream";

/// The routes that every comparison uses unless you bring a handler of your own.
pub struct Routes;

impl Handler for Routes {
    fn handle(&self, request: &Request<'_>) -> Response {
        route(request)
    }
}

/// A known path, before its method is checked.
enum Route<'a> {
    Index,
    Plaintext,
    Json,
    Echo,
    Api,
    Blocks,
    Append,
    Events,
    Publish,
    /// `/NAME/AMOUNT`, which is short for `/api?NAME=AMOUNT`.
    Amount(&'a str, &'a str),
    File(&'a str),
}

#[inline(always)]
fn route(request: &Request<'_>) -> Response {
    if !matches!(
        request.method,
        "GET" | "HEAD" | "POST" | "PUT" | "DELETE" | "OPTIONS" | "PATCH" | "TRACE"
    ) && (request.method == "CONNECT" || !request.path.starts_with("/proxy/"))
    {
        return Response::error(501, "this method is not known");
    }
    let route = match request.path {
        "/plaintext" => Route::Plaintext,
        "/json" => Route::Json,
        "/echo" => Route::Echo,
        "/api" => Route::Api,
        "/blocks" => Route::Blocks,
        "/append" => Route::Append,
        "/events" => Route::Events,
        "/publish" => Route::Publish,
        "/" => Route::Index,
        "*" => return Response::text(""),
        path => match path[1..].split_once('/') {
            Some((name @ ("bytes" | "work" | "sleep"), amount)) => Route::Amount(name, amount),
            Some(("files", file)) => Route::File(file),
            Some(("proxy", _)) => return upstream::proxy(request, &path["/proxy".len()..]),
            _ => return Response::error(404, "no such route; GET / lists them"),
        },
    };
    let (allow, allowed) = match route {
        Route::Echo | Route::Append | Route::Publish => ("POST", request.method == "POST"),
        _ => ("GET, HEAD", matches!(request.method, "GET" | "HEAD")),
    };
    if !allowed {
        return Response::error(405, format_args!("this route takes {allow}"))
            .header("Allow", allow);
    }
    if let Some(status) = failed_precondition(request) {
        return Response::error(status, "If-Match or If-None-Match does not hold");
    }
    let outcome = match route {
        Route::Index => return Response::text(INDEX),
        Route::Plaintext => return Response::text("Hello, World!"),
        Route::Json => json(),
        Route::Echo => return Response::new(BINARY, request.owned_body()),
        Route::Api => api(request
            .query
            .split('&')
            .filter(|pair| !pair.is_empty())
            .map(key_and_value)),
        Route::Amount(name, amount) => api([(name, amount)].into_iter()),
        Route::File(path) => file(path),
        Route::Blocks => blocks::read(request.query),
        Route::Append => broker::append(request),
        Route::Events => return Response::events(),
        Route::Publish => broker::publish(request),
    };
    outcome.unwrap_or_else(|refusal| refusal)
}

/// No reply has an entity tag, so only `*` can match one (RFC 9110, section 13.1).
#[inline(always)]
fn failed_precondition(request: &Request<'_>) -> Option<u16> {
    if request.header("if-match").is_some_and(|tags| tags != b"*") {
        return Some(412);
    }
    let exists = request
        .header("if-none-match")
        .is_some_and(|tags| tags == b"*");
    exists.then(|| if request.method == "POST" { 412 } else { 304 })
}

fn json() -> Result<Response, Response> {
    #[derive(serde::Serialize)]
    struct Greeting {
        message: &'static str,
    }
    let body = serde_json::to_vec(black_box(&Greeting {
        message: "Hello, World!",
    }));
    Ok(Response::new(
        "application/json",
        body.map_err(|error| Response::error(500, error))?,
    ))
}

fn key_and_value(pair: &str) -> (&str, &str) {
    pair.split_once('=').unwrap_or((pair, ""))
}

fn api<'a>(amounts: impl Iterator<Item = (&'a str, &'a str)>) -> Result<Response, Response> {
    let (mut work, mut sleep, mut bytes) = (None, None, None);
    let (mut calls, mut call_delay) = (0, 0);
    for (name, text) in amounts {
        match name {
            "work" => work = Some(amount(name, text, limits::WORK_MICROS)?),
            "sleep" => sleep = Some(delay(text)?),
            "bytes" => bytes = Some(amount(name, text, limits::BYTES)?),
            "calls" => calls = amount(name, text, limits::CALLS)?,
            "delay" => call_delay = amount(name, text, limits::SLEEP_MILLIS * 1000)?,
            // A misspelt key would otherwise measure an empty endpoint.
            _ => {
                return Err(Response::error(
                    400,
                    "/api takes only work, sleep, bytes, calls and delay",
                ));
            }
        }
    }
    compute(work.unwrap_or(0));
    let response = match bytes {
        Some(length) => Response::with(
            BINARY,
            Body::Repeated {
                block: &BLOCK,
                length,
            },
        ),
        None => Response::text("done\n"),
    };
    let response = response.after(sleep.unwrap_or_default());
    Ok(match calls {
        0 => response,
        _ => upstream::call_first(calls, call_delay, response),
    })
}

fn amount(name: &str, text: &str, limit: u64) -> Result<u64, Response> {
    let amount = decimal(text.as_bytes()).filter(|&amount| amount <= limit);
    amount.ok_or_else(|| {
        let reason = format_args!("{name} must be a whole number from 0 to {limit}");
        Response::error(400, reason)
    })
}

/// `200us`, `5ms`, or bare milliseconds.
fn delay(text: &str) -> Result<Duration, Response> {
    Ok(match text.strip_suffix("us") {
        Some(micros) => {
            Duration::from_micros(amount("sleep in us", micros, limits::SLEEP_MILLIS * 1000)?)
        }
        None => {
            let millis = text.strip_suffix("ms").unwrap_or(text);
            Duration::from_millis(amount("sleep", millis, limits::SLEEP_MILLIS)?)
        }
    })
}

/// One step of a computation in which each step needs the last, so that no CPU can overlap them.
/// It takes five cycles on current CPUs.
#[inline]
fn scramble(state: u64) -> u64 {
    (state ^ (state >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9)
}

fn compute(micros: u64) {
    const STEPS_PER_MICROSECOND: u64 = 600;
    black_box((0..micros * STEPS_PER_MICROSECOND).fold(black_box(1), |state, _| scramble(state)));
}

/// The content of `/bytes/N`: letters with no short period, so that a misplaced slice shows.
static BLOCK: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let states = std::iter::successors(Some(1), |&state| Some(scramble(state)));
    states
        .map(|state| b'a' + (state >> 60) as u8)
        .take(1 << 20)
        .collect()
});

fn file(encoded: &str) -> Result<Response, Response> {
    let is_escape = |rest: &str| {
        rest.as_bytes()
            .get(..2)
            .is_some_and(|hex| hex.iter().all(u8::is_ascii_hexdigit))
    };
    if !encoded.split('%').skip(1).all(is_escape) {
        return Err(Response::error(
            400,
            "a % in the path is not followed by two hex digits",
        ));
    }
    let decoded: Vec<u8> = percent_encoding::percent_decode_str(encoded).collect();
    let path = Path::new(OsStr::from_bytes(&decoded));
    if decoded.contains(&0)
        || path
            .components()
            .any(|part| matches!(part, Component::RootDir | Component::ParentDir))
    {
        return Err(Response::error(
            400,
            "the path must stay under the root: no .., leading / or NUL",
        ));
    }
    let content_type = match path.extension().and_then(OsStr::to_str) {
        Some("html") => "text/html",
        Some("txt") => "text/plain",
        Some("json") => "application/json",
        _ => BINARY,
    };
    Ok(Response::with(content_type, Body::File(path.to_owned())))
}
