//! Compares Linux's I/O models on one HTTP handler, under one load.
//!
//! This is the `ioduel` program as a library, so that it can run on a handler of your own:
//!
//! ```no_run
//! use ioduel::{Request, Response};
//!
//! fn hello(request: &Request<'_>) -> Response {
//!     Response::new("text/plain", format!("Hello, {}", request.path))
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     ioduel::main(&hello)
//! }
//! ```
//!
//! A handler that calls other servers, sleeps or blocks returns [`Response::later`].

mod cli;
mod models;
mod run;
mod scenario;
mod system;
mod worker;

pub use cli::main;
pub use ioduel_common::{Call, CallError, Handler, Io, Reply, Request, Response, Routes};
