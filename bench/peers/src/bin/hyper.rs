use std::borrow::Cow;
use std::sync::Arc;

use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::{Request, Response, header, http};
use hyper_util::rt::TokioIo;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpSocket;
use tokio_rustls::TlsAcceptor;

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

async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin, pipelined: bool) {
    let service = hyper::service::service_fn(answer);
    let mut builder = http1::Builder::new();
    let connection = builder
        .pipeline_flush(pipelined)
        .serve_connection(TokioIo::new(stream), service);
    let _ = connection.await;
}

/// The same rustls, cryptography and tickets as ioduel's own servers have.
fn acceptor() -> Option<TlsAcceptor> {
    let (certificate, key) = (std::env::var_os("CERT")?, std::env::var_os("KEY")?);
    let chain = vec![CertificateDer::from_pem_file(certificate).expect("CERT is PEM")];
    let key = PrivateKeyDer::from_pem_file(key).expect("KEY is PEM");
    let mut provider = rustls_graviola::default_provider();
    provider.kx_groups = vec![&rustls_graviola::kx::X25519];
    let mut config = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .expect("the key matches the certificate");
    config.ticketer = rustls_graviola::Ticketer::new().expect("there is randomness");
    config.send_tls13_tickets = 1;
    Some(Arc::new(config).into())
}

fn main() -> std::io::Result<()> {
    // This gathers pipelined replies into one write by copying them, which large ones would pay for.
    let pipelined = std::env::args().any(|argument| argument == "--pipeline-flush");
    let tls = acceptor();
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
                match &tls {
                    None => tokio::spawn(serve(stream, pipelined)),
                    Some(acceptor) => {
                        let handshake = acceptor.accept(stream);
                        tokio::spawn(async move {
                            if let Ok(stream) = handshake.await {
                                serve(stream, pipelined).await;
                            }
                        })
                    }
                };
            }
        })
}
