//! What the two sides of a handshake bring, and what they agree on.

use serde::{Deserialize, Serialize};

/// A certificate and its private key, as PEM.
pub struct Identity {
    pub certificate: String,
    pub key: String,
}

/// What a client asks of its handshakes.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Offer {
    /// The server's name, or its address. A name is sent as SNI.
    pub name: String,
    pub trust: Trust,
    /// Resume a session where there is one.
    pub resume: bool,
    /// Offer only AES-128-GCM, so that a server's own preference cannot set it apart.
    pub one_cipher: bool,
}

/// Which certificates a client accepts.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub enum Trust {
    /// Those that the system's roots vouch for.
    System,
    /// Those in this PEM text, and those that they vouch for.
    Only(String),
    Anyone,
}

/// The outcome of a handshake.
#[derive(Clone, Debug, PartialEq)]
pub struct Negotiated {
    pub version: String,
    pub group: String,
    pub cipher: String,
    /// The type of the server's key.
    pub key: String,
}

/// The error of a client that does not accept the server's certificate.
#[derive(Debug)]
pub struct Disbelief(pub String);

impl std::fmt::Display for Disbelief {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}
