//! What the servers' suite and the soak share: a raw client, a view of a server through /proc, and
//! files to serve.

#![cfg(feature = "testing")]

pub mod client;
pub mod observe;
pub mod root;
pub mod secure;
pub mod subscriber;

use ioduel_test_process as support;
