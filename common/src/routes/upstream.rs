//! The routes that call the upstream.

use futures_util::future::try_join_all;

use crate::call::{Call, CallError};
use crate::handler::Response;
use crate::io::UNNAMED_UPSTREAM;
use crate::request::Request;

#[inline(never)]
pub(super) fn proxy(request: &Request<'_>, path: &str) -> Response {
    let call = Call::forward(request, path);
    Response::later(|io| async move { io.http(UNNAMED_UPSTREAM, call).await.map_err(explain) })
}

/// Gives `response` once `count` calls, made at once, have succeeded.
pub(super) fn call_first(count: u64, delay_micros: u64, response: Response) -> Response {
    Response::later(move |io| async move {
        let path = format!("/sleep/{delay_micros}us");
        let call = async || {
            let reply = io.http(UNNAMED_UPSTREAM, Call::get(&path)).await;
            match reply.map_err(explain)?.status {
                200..300 => Ok(()),
                status => Err(Response::error(
                    502,
                    format_args!("the upstream answered {path} with status {status}"),
                )),
            }
        };
        let calls = try_join_all((0..count).map(|_| call())).await;
        calls.map(|_| response)
    })
}

fn explain(error: CallError) -> Response {
    match error {
        CallError::NoSuchUpstream(_) => {
            Response::error(404, "this route needs an --upstream HOST:PORT")
        }
        error => error.into(),
    }
}
