//! A front-end is a `start` that builds its runtime and accepts, and implementations of the
//! traits of `front_end`. They have the same functions in the same order: lay two side by side.

pub(crate) mod blocking;
#[cfg(feature = "compio")]
pub(crate) mod compio;
#[cfg(feature = "glommio")]
pub(crate) mod glommio;
#[cfg(feature = "glommio")]
mod glommio_nudge;
#[cfg(feature = "monoio")]
pub(crate) mod monoio;
#[cfg(feature = "smol")]
pub(crate) mod smol;
#[cfg(feature = "tokio")]
pub(crate) mod tokio;
#[cfg(feature = "tokio-uring")]
pub(crate) mod tokio_uring;
