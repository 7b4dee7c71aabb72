//! The work that every ioduel server shares: HTTP/1.x as a state machine, and the routes.
//!
//! An application implements [`Handler`]. A server drives [`protocol::Protocol`]. Nothing here
//! touches a socket, a file or a clock.
#![forbid(unsafe_code)]

mod body;
mod handler;
mod head;
pub mod limits;
mod output;
pub mod protocol;
mod routes;
mod upload_memory;
mod wire;

pub use handler::{Handler, Request, Response};
pub use routes::Routes;
