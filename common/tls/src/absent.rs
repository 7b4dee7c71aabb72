//! In place of TLS, in a build that has none. No value of these types can exist.

use anyhow::{Result, bail};

use crate::types::{Identity, Negotiated, Offer};

/// Stands in for the maker of a server's TLS channels.
pub enum Acceptor {}
/// Stands in for the maker of a client's TLS channels.
pub enum Connector {}
/// Stands in for the TLS state of one connection.
pub enum Channel {}

pub fn check_available() -> Result<()> {
    unavailable()
}

fn unavailable<T>() -> Result<T> {
    if cfg!(feature = "tls") {
        bail!("TLS is unavailable: it needs an x86-64 or a 64-bit Arm CPU");
    }
    bail!("TLS is unavailable: this build leaves it out; build with the default features")
}

impl Identity {
    pub fn generate(_names: &[String]) -> Result<Self> {
        unavailable()
    }
}

impl Acceptor {
    pub fn new(_certificates: &[u8], _key: &[u8]) -> Result<Self> {
        unavailable()
    }

    pub fn accept(&self) -> Channel {
        match *self {}
    }
}

impl Connector {
    pub fn new(_offer: &Offer, _connections: usize) -> Result<Self> {
        unavailable()
    }

    pub fn connect(&self) -> Result<Channel> {
        match *self {}
    }
}

impl Channel {
    pub fn receive(&mut self, _input: &[u8], _plain: impl FnMut(&[u8])) -> Result<bool> {
        match *self {}
    }

    pub fn send(&mut self, _plain: [&[u8]; 2]) -> usize {
        match *self {}
    }

    pub fn close(&mut self) {
        match *self {}
    }

    pub fn flush(&mut self, _wire: impl FnMut(&[u8])) {
        match *self {}
    }

    pub fn wants_flush(&self) -> bool {
        match *self {}
    }

    pub fn is_handshaking(&self) -> bool {
        match *self {}
    }

    pub fn is_resumed(&self) -> bool {
        match *self {}
    }

    pub fn negotiated(&self) -> Option<Negotiated> {
        match *self {}
    }
}
