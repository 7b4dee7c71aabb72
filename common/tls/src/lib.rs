//! TLS as bytes in and bytes out, on `rustls`. Nothing here touches a socket.
//!
//! An [`Acceptor`] or a [`Connector`] makes a [`Channel`] for each connection. A build without the
//! feature `tls` has the same types, and says why none can be made.
//!
//! This crate serves ioduel's own crates. Its items may change in any release.
#![forbid(unsafe_code)]

mod types;

pub use types::{CertificateError, Identity, Negotiated, Offer, Trust};

cfg_select! {
    all(feature = "tls", any(target_arch = "x86_64", target_arch = "aarch64")) => {
        mod acceptor;
        mod channel;
        mod connector;
        mod explain;
        mod identity;
        mod pem_files;
        mod provider;
        mod sessions;
        mod verifier;

        pub use acceptor::Acceptor;
        pub use channel::Channel;
        pub use connector::Connector;
        pub use provider::check_available;
    }
    _ => {
        mod absent;

        pub use absent::{Acceptor, Channel, Connector, check_available};
    }
}
