//! The client's side of a handshake.

use std::sync::Arc;

use anyhow::{Context, Result};
use rustls::client::Resumption;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection};

use crate::channel::{ALPN, Channel};
use crate::provider::provider;
use crate::types::Offer;
use crate::sessions::SessionStore;
use crate::verifier::Verifier;

/// Makes a client's TLS channels, all to one server.
pub struct Connector {
    config: Arc<ClientConfig>,
    name: ServerName<'static>,
}

impl Connector {
    /// Creates a connector that keeps enough sessions for this many `connections` to resume at
    /// once.
    pub fn new(offer: &Offer, connections: usize) -> Result<Self> {
        let mut provider = provider(offer.one_cipher)?;
        // In TLS 1.2, a server with a key on a curve needs to see that curve offered.
        if !offer.one_cipher {
            provider.kx_groups.push(&rustls_graviola::kx::P384);
        }
        let provider = Arc::new(provider);
        let verifier = Arc::new(Verifier::new(&offer.trust, &provider)?);
        let mut config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(verifier)
            .with_no_client_auth();
        config.alpn_protocols = vec![ALPN.to_vec()];
        config.resumption = if offer.resume { Resumption::store(Arc::new(SessionStore::new(2 * connections))) } else { Resumption::disabled() };
        let name = ServerName::try_from(offer.name.clone());
        Ok(Self {
            config: Arc::new(config),
            name: name.with_context(|| format!("`{}` is neither a host name nor an address, as TLS needs", offer.name))?,
        })
    }

    /// A new channel, whose ClientHello is ready to be flushed.
    pub fn connect(&self) -> Result<Channel> {
        let connection = ClientConnection::new(Arc::clone(&self.config), self.name.clone())?;
        Ok(Channel::new(connection.into()))
    }
}
