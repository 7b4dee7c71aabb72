//! The server's side of a handshake.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{Error, ServerConfig, ServerConnection};

use crate::channel::{ALPN, Channel};
use crate::provider::provider;

/// Speaks TLS 1.3 and 1.2. Its tickets are good in every process that is forked from this one.
pub struct Acceptor(Arc<ServerConfig>);

impl Acceptor {
    /// Both are PEM. The server's own certificate comes first.
    pub fn new(certificates: &[u8], key: &[u8]) -> Result<Self> {
        let builder = ServerConfig::builder_with_provider(provider(false)?.into());
        let chain = read_certificates(certificates)?;
        let key = PrivateKeyDer::from_pem_slice(unmarked(key)).map_err(|error| match error {
            pem::Error::NoItemsFound => {
                anyhow!("the key's file holds no private key as PEM, or only an encrypted one")
            }
            error => anyhow!("the key's PEM is malformed: {error}"),
        })?;
        let config = (builder.with_safe_default_protocol_versions()?.with_no_client_auth())
            .with_single_cert(chain, key);
        let mut config = config.map_err(|error| match error {
            Error::InconsistentKeys(_) => anyhow!("the key does not match the first certificate"),
            Error::General(_) => {
                anyhow!("the key is none of RSA from 2048 bits, P-256, P-384 and Ed25519 ({error})")
            }
            error => anyhow!("the certificate cannot be used: {error}"),
        })?;
        config.alpn_protocols = vec![ALPN.to_vec(), b"http/1.0".to_vec()];
        config.ticketer = rustls_graviola::Ticketer::new()?;
        // It refuses a ticket longer than any that it made, and a forked process has made none.
        config.ticketer.encrypt(&[0; 1024]);
        config.send_tls13_tickets = 1;
        ServerConnection::new(Arc::new(config.clone())).context("TLS cannot start")?;
        Ok(Self(Arc::new(config)))
    }

    pub fn accept(&self) -> Channel {
        let connection = ServerConnection::new(Arc::clone(&self.0));
        Channel::new(connection.expect("one was made at the start").into())
    }
}

pub(crate) fn read_certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    let all = CertificateDer::pem_slice_iter(unmarked(pem)).collect::<Result<Vec<_>, _>>();
    let all = all.map_err(|error| anyhow!("the certificate's PEM is malformed: {error}"))?;
    ensure!(!all.is_empty(), "the certificate's file holds no certificate as PEM");
    Ok(all)
}

/// With a byte-order mark before it, the first section would pass for text and be skipped.
fn unmarked(pem: &[u8]) -> &[u8] {
    pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem)
}
