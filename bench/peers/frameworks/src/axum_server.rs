//! The application on axum: on tokio, and through cyper-axum on compio.

use std::io;
use std::net::TcpListener;

use axum::routing::get;
use axum::{Json, Router};
use compio::driver::ProactorBuilder;

use crate::application::{GREETING, HELLO};

fn router() -> Router {
    Router::new()
        .route("/plaintext", get(async || HELLO))
        .route("/json", get(async || Json(GREETING)))
}

pub fn serve_on_tokio(listener: TcpListener) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    runtime.block_on(async {
        axum::serve(
            tokio::net::TcpListener::from_std(listener)?,
            router().into_make_service(),
        )
        .await
    })
}

pub fn serve_on_compio(listener: TcpListener) -> io::Result<()> {
    // The ring's flags are those that ntex sets by default, and ioduel's own models too.
    let mut proactor = ProactorBuilder::new();
    proactor
        .single_issuer(true)
        .defer_taskrun(true)
        .taskrun_flag(true);
    let runtime = compio::runtime::Runtime::builder()
        .with_proactor(proactor)
        .build()?;
    runtime.block_on(async {
        cyper_axum::serve(
            compio::net::TcpListener::from_std(listener)?,
            router().into_make_service(),
        )
        .await
    })
}
