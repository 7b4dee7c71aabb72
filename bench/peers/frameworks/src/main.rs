//! One small application on several web frameworks, each with one worker.

mod actix_server;
mod application;
mod axum_server;
mod hyper_server;
mod ntex_drivers;
mod ntex_server;

use std::io;

use ntex_drivers::Driver;

fn main() -> io::Result<()> {
    let listener = application::listen()?;
    match std::env::args().nth(1).as_deref() {
        Some("actix-web") => actix_server::serve(listener),
        Some("axum") => axum_server::serve_on_tokio(listener),
        Some("axum-compio") => axum_server::serve_on_compio(listener),
        Some("hyper") => hyper_server::serve(listener),
        Some("ntex-polling") => ntex_server::serve(listener, Driver::Polling),
        Some("ntex-uring") => ntex_server::serve(listener, Driver::IoUring),
        _ => Err(io::Error::other(
            "name one of actix-web, axum, axum-compio, hyper, ntex-polling and ntex-uring",
        )),
    }
}
