//! Decides whether a client accepts the server's certificate.

use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use crate::explain::webpki_cause;
use crate::pem_files;
use crate::types::Trust;

/// Checks a server's certificate as a [`Trust`] setting asks.
#[derive(Debug)]
pub(crate) struct Verifier {
    /// Checks a chain against the roots. `None` accepts any certificate.
    chains: Option<Arc<WebPkiServerVerifier>>,
    roots: Vec<CertificateDer<'static>>,
    /// The first certificate that passed. Checking its chain in every handshake would only slow the load.
    known: OnceLock<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    pub fn new(trust: &Trust, provider: &Arc<CryptoProvider>) -> Result<Self> {
        let roots = match trust {
            Trust::System => Some(rustls_native_certs::load_native_certs().certs),
            Trust::Only(pem) => Some(pem_files::certificates(pem.as_bytes())?),
            Trust::Anyone => None,
        };
        let chains = roots.as_ref().map(|roots| {
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(roots.iter().cloned());
            WebPkiServerVerifier::builder_with_provider(store.into(), Arc::clone(provider)).build()
        });
        Ok(Self {
            chains: (chains.transpose())
                .context("there is no root certificate to trust; give --cacert or --insecure")?,
            roots: roots.unwrap_or_default(),
            known: OnceLock::new(),
            algorithms: provider.signature_verification_algorithms,
        })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let is_new = self.known.get().is_none_or(|known| known != own);
        if let Some(chains) = self.chains.as_ref().filter(|_| is_new) {
            match chains.verify_server_cert(own, intermediates, name, ocsp, now) {
                // As with curl, a certificate that is itself trusted needs no issuer. It may also be
                // marked as an authority, as `openssl req -x509` does. Its dates were checked first.
                Err(error) if lacks_trusted_issuer(&error) && self.roots.contains(own) => {
                    verify_server_name(&ParsedCertificate::try_from(own)?, name)?;
                }
                Err(error) if lacks_trusted_issuer(&error) => {
                    return Err(CertificateError::UnknownIssuer.into());
                }
                verdict => _ = verdict?,
            }
            self.known.get_or_init(|| own.clone().into_owned());
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if self.chains.is_none() {
            return Ok(HandshakeSignatureValid::assertion());
        }
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        // A signature by a key that anyone may have proves nothing. Checking it would only refuse
        // certificates that the parser cannot read, such as those of X.509 version 1.
        if self.chains.is_none() {
            return Ok(HandshakeSignatureValid::assertion());
        }
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn lacks_trusted_issuer(error: &Error) -> bool {
    let Error::InvalidCertificate(flaw) = error else {
        return false;
    };
    *flaw == CertificateError::UnknownIssuer
        || webpki_cause(flaw) == Some(&webpki::Error::CaUsedAsEndEntity)
}
