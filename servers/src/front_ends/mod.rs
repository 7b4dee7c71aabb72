//! A front-end is a `start` that builds its runtime, and an implementation of `Runtime` that
//! describes it. All have the same functions in the same order, so two can be read side by side.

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
