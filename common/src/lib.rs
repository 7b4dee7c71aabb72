//! The work that every ioduel server shares: HTTP/1.x as a state machine, and the routes.
//!
//! Bytes go in and [`Step`]s come out. Nothing here touches a socket, a file or a clock.
#![forbid(unsafe_code)]

mod body;
mod connection;
mod handler;
mod head;
pub mod limits;
mod output;
mod routes;
mod wire;

#[doc(hidden)]
pub use connection::{Connection, Context, Event, Step, Waiting};
pub use handler::{Handler, Request, Response};
#[doc(hidden)]
pub use output::Output;
pub use routes::Routes;
