//! Calls to other servers: their pools, timeouts and retries, the same for every model.
//!
//! Each pooled connection is a task of its own, which keeps a receive in flight. So a close or a
//! stray byte is seen while it idles, at no cost to a call.

mod call;
mod connection;
mod pool;
mod settings;

pub(crate) use self::call::Call;
pub(crate) use self::connection::submit;
pub(crate) use self::pool::Pool;
pub(crate) use self::settings::{Upstream, Upstreams, new_socket};
