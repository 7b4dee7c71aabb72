//! A gateway: `/profile/NAME` reads a key from Redis and calls an HTTP service, both at once.
//!
//!     cargo run --release --example gateway -- serve monoio \
//!         --upstream redis=localhost:6379 --upstream orders=localhost:9000
//!
//!     cargo run --release --example gateway -- compare --path /profile/ada \
//!         --upstream 'redis=redis-server --bind $HOST --port $PORT --save ""' \
//!         --upstream 'orders=./orders-service --port {port}'

use std::process::ExitCode;

use futures_lite::future::try_zip;
use ioduel::{Call, CallError, Io, Request, Response};
use redis_protocol::resp2::decode::decode;
use redis_protocol::resp2::types::OwnedFrame;

fn route(request: &Request<'_>) -> Response {
    let Some(name) = request.path.strip_prefix("/profile/") else {
        return Response::new("text/plain", "try /profile/ada\n").status(404);
    };
    // The request is only borrowed, so what the future needs is copied first.
    let name = name.to_owned();
    let trace = request.header("x-trace").unwrap_or(b"none").to_vec();
    Response::later(|io| profile(io, name, trace))
}

async fn profile(io: Io, name: String, trace: Vec<u8>) -> Result<Response, CallError> {
    let orders = Call::get(&format!("/orders/{name}")).header("X-Trace", &trace);
    let (city, orders) = try_zip(
        redis_get(&io, &format!("city:{name}")),
        io.http("orders", orders),
    )
    .await?;
    if orders.status != 200 {
        return Ok(orders.into());
    }
    let profile = serde_json::json!({
        "name": name,
        "city": city.as_deref().map(String::from_utf8_lossy),
        "orders": String::from_utf8_lossy(&orders.body),
    });
    Ok(Response::new("application/json", profile.to_string()).header("X-Trace", trace))
}

async fn redis_get(io: &Io, key: &str) -> Result<Option<Vec<u8>>, CallError> {
    let command = format!("*2\r\n$3\r\nGET\r\n${}\r\n{key}\r\n", key.len());
    let length = |bytes: &[u8]| decode(bytes).map(|whole| whole.map(|(_, length)| length));
    match decode(&io.call("redis", command, length).await?) {
        Ok(Some((OwnedFrame::BulkString(value), _))) => Ok(Some(value)),
        Ok(Some((OwnedFrame::Null, _))) => Ok(None),
        other => Err(CallError::Failed(format!("Redis answered {other:?}"))),
    }
}

fn main() -> ExitCode {
    ioduel::main(&route)
}
