//! Calls to other servers: HTTP/1.1 as a client, or a handler's own framing.

mod error;
mod exchange;
mod reader;
mod reply;
mod request;

pub use error::CallError;
pub use exchange::{Exchange, Progress};
pub(crate) use exchange::{Framer, Outcome};
pub use reply::Reply;
pub use request::Call;
