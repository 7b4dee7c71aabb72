//! The application on hyper alone, which axum is built on.

use std::io;
use std::net::TcpListener;

use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, http};
use hyper_util::rt::TokioIo;

use crate::application::{GREETING, HELLO};

async fn answer(request: Request<Incoming>) -> http::Result<Response<Full<Bytes>>> {
    let (content_type, body) = match request.uri().path() {
        "/plaintext" => ("text/plain; charset=utf-8", Bytes::from(HELLO)),
        "/json" => (
            "application/json",
            serde_json::to_vec(&GREETING)
                .expect("it has only a string")
                .into(),
        ),
        _ => return Response::builder().status(404).body(Full::default()),
    };
    Response::builder()
        .header(CONTENT_TYPE, HeaderValue::from_static(content_type))
        .body(Full::new(body))
}

pub fn serve(listener: TcpListener) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    runtime.block_on(async {
        let listener = tokio::net::TcpListener::from_std(listener)?;
        loop {
            let stream = TokioIo::new(listener.accept().await?.0);
            tokio::spawn(http1::Builder::new().serve_connection(stream, service_fn(answer)));
        }
    })
}
