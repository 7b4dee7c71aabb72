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
//! To put a runtime of your own in the table, see [`front_end`] and [`main_with`].

mod cli;
mod models;
mod run;
mod scenario;
mod system;
mod worker;

pub use cli::{main, main_with};
pub use ioduel_common::{
    Call, CallError, Durability, Failure, Handler, Io, Position, Reply, Request, Response, Routes,
};
pub use ioduel_servers::front_end;
