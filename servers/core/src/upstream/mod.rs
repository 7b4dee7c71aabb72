//! Calls to other servers: their pools, timeouts and retries, the same for every model.
//!
//! Each pooled connection is a [`Link`], which its worker runs beside the clients' connections and
//! which always has a receive in flight. So a close or a stray byte is seen while it idles, at no
//! cost to a call. A blocking model has no loop to do that, and uses [`blocking`] in its place.

pub(crate) mod blocking;
mod link;
mod pool;
mod settings;

pub(crate) use self::link::Link;
pub(crate) use self::pool::{Call, Pool};
pub(crate) use self::settings::{Upstream, Upstreams};
