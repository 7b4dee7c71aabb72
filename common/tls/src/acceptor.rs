//! The server's side of a handshake.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ServerConfig, ServerConnection};

use crate::channel::{ALPN, Channel};
use crate::pem_files;
use crate::provider::provider;

/// Makes a server's TLS channels, for TLS 1.3 and 1.2. The session tickets that it issues are good in
/// every process that is forked from this one.
pub struct Acceptor(Arc<ServerConfig>);

impl Acceptor {
    /// Both arguments are the contents of PEM files, and may be those of one file.
    pub fn new(certificates: &[u8], key: &[u8]) -> Result<Self> {
        let provider = provider(false)?;
        let identity = certified_key(&provider, certificates, key)?;
        let mut config = ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(identity)));
        config.alpn_protocols = vec![ALPN.to_vec(), b"http/1.0".to_vec()];
        config.ticketer = rustls_graviola::Ticketer::new()?;
        // The ticketer refuses a ticket longer than any that it has made, and a forked process has
        // made none. So make a long one before any fork.
        config.ticketer.encrypt(&[0; 1024]);
        config.send_tls13_tickets = 1;
        ServerConnection::new(Arc::new(config.clone())).context("TLS cannot start")?;
        Ok(Self(Arc::new(config)))
    }

    pub fn accept(&self) -> Channel {
        let connection = ServerConnection::new(Arc::clone(&self.0));
        Channel::new(connection.expect("`new` has made a connection from this configuration").into())
    }
}

/// Puts the certificate that belongs to the key first, as TLS requires, wherever it is in the file.
fn certified_key(provider: &CryptoProvider, certificates: &[u8], key: &[u8]) -> Result<CertifiedKey> {
    let mut chain = pem_files::certificates(certificates)?;
    let key = provider.key_provider.load_private_key(pem_files::private_key(key)?);
    let key = key.map_err(|_| {
        anyhow!("the key is damaged, or is none of RSA from 2048 bits, P-256, P-384 and Ed25519")
    })?;
    let is_for_key = |certificate: &CertificateDer<'_>| pem_files::public_key(certificate) == key.public_key();
    let own = chain.iter().position(is_for_key);
    chain[..=own.context("the key does not match any certificate in the file")?].rotate_right(1);
    Ok(CertifiedKey::new(chain, key))
}
