//! The routes that write to the log, and that publish.

use crate::event::ServerEvent;
use crate::handler::{Response, TEXT};
use crate::io::{Durability, Position};
use crate::request::Request;

fn durability(request: &Request<'_>) -> Result<Option<Durability>, Response> {
    match request.query {
        "" => Ok(None),
        "sync=data" => Ok(Some(Durability::Synced)),
        "sync=none" => Ok(Some(Durability::Written)),
        _ => Err(Response::error(400, "the query is sync=data or sync=none")),
    }
}

/// The reply that says where a record lies.
fn placed(position: Position) -> Response {
    Response::new(TEXT, format!("{} {}\n", position.file, position.offset))
}

pub(super) fn append(request: &Request<'_>) -> Result<Response, Response> {
    let durability = durability(request)?.unwrap_or(Durability::Synced);
    let record = request.owned_body();
    Ok(Response::later(move |io| async move {
        io.append(record, durability).await.map(placed)
    }))
}

pub(super) fn publish(request: &Request<'_>) -> Result<Response, Response> {
    // The event is checked first, so that nothing is appended that could not be published.
    let event = ServerEvent::new(request.body)?;
    let record = durability(request)?.map(|how| (request.owned_body(), how));
    Ok(Response::later(|io| async move {
        io.0.check_events()?;
        let Some((record, durability)) = record else {
            io.0.publish(event);
            return Ok(Response::text("published\n"));
        };
        let appended = io.append_and_publish(record, durability, Some(event));
        appended.await.map(placed)
    }))
}
