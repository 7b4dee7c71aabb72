//! Waking a connection from outside its own I/O, from any thread and on every model.

mod bell;
mod door;

pub(crate) use self::bell::{Bell, Ear, has_woken_keys, take_woken_keys};
pub(crate) use self::door::Door;
