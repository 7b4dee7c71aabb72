use std::borrow::Cow;

use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::{Request, Response, header, http};
use hyper_util::rt::TokioIo;
use tokio::net::TcpSocket;

async fn answer(request: Request<Incoming>) -> http::Result<Response<Full<Bytes>>> {
    let response =
        Response::builder().header(header::SERVER, http::HeaderValue::from_static("hyper"));
    let Some((content_type, body)) = ioduel_peers::route(request.uri().path()) else {
        return response.status(404).body(Full::default());
    };
    let body = match body {
        Cow::Borrowed(body) => Bytes::from_static(body),
        Cow::Owned(body) => body.into(),
    };
    response
        .header(
            header::CONTENT_TYPE,
            http::HeaderValue::from_static(content_type),
        )
        .body(Full::new(body))
}

fn main() -> std::io::Result<()> {
    // This gathers pipelined replies into one write by copying them, which large ones would pay for.
    let pipelined = std::env::args().any(|argument| argument == "--pipeline-flush");
    tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .build()?
        .block_on(async {
            let socket = TcpSocket::new_v4()?;
            socket.set_reuseaddr(true)?;
            socket.set_nodelay(true)?;
            socket.bind(
                ioduel_peers::address()
                    .parse()
                    .map_err(std::io::Error::other)?,
            )?;
            let listener = socket.listen(65535)?;
            loop {
                let Ok((stream, _)) = listener.accept().await else {
                    continue;
                };
                let service = hyper::service::service_fn(answer);
                tokio::spawn(
                    http1::Builder::new()
                        .pipeline_flush(pipelined)
                        .serve_connection(TokioIo::new(stream), service),
                );
            }
        })
}
