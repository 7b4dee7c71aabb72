//! The work that every ioduel server shares: HTTP/1.x as a state machine, and the routes.
//!
//! An application implements [`Handler`]. A server drives [`protocol::Protocol`]. Nothing here
//! touches a socket, a file or a clock.
#![forbid(unsafe_code)]

mod body;
mod call;
mod conversions;
mod event;
mod failure;
mod framing;
mod handler;
mod head;
mod headers;
mod io;
mod later;
pub mod limits;
mod memory;
mod mirror;
mod output;
pub mod protocol;
mod request;
mod routes;
mod specimen;
mod wire;

pub use call::{Call, CallError, Reply};
pub use failure::Failure;
pub use handler::{Handler, Response};
pub use io::{Durability, Io, Position};
pub use request::Request;
pub use routes::Routes;
