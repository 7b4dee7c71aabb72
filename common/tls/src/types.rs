//! The settings and outcomes of a handshake. They exist in a build without TLS too.

use serde::{Deserialize, Serialize};

/// A certificate and its private key, as PEM.
pub struct Identity {
    pub certificate: String,
    pub key: String,
}

/// A client's settings: what it offers in each handshake, and whom it trusts.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Offer {
    /// The name or address that the server's certificate must have. A name is also sent as SNI.
    pub name: String,
    pub trust: Trust,
    /// Whether a new connection resumes an earlier session, where there is one.
    pub resume: bool,
    /// Whether to offer only AES-128-GCM, so that servers with different preferences do the same work.
    pub one_cipher: bool,
}

/// Which certificates a client accepts.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub enum Trust {
    /// Certificates that chain to one of the system's roots.
    System,
    /// The certificates in this PEM text, and any that chain to one of them.
    Only(String),
    /// Any certificate, unchecked.
    Anyone,
}

/// What the two sides of a handshake agreed on.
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
pub struct CertificateError(pub String);

impl std::fmt::Display for CertificateError {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}
