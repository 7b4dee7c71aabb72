//! A self-signed certificate, made on the spot.

use anyhow::{Result, anyhow};
use graviola::hashing::Sha256;
use graviola::signing::ecdsa::{P256, SigningKey};
use rcgen::{CertificateParams, DnType, PublicKeyData, SerialNumber, SignatureAlgorithm};

use crate::provider::check_available;
use crate::types::Identity;

/// A P-256 key pair, in the form in which `rcgen` can sign with it.
struct Key {
    private: SigningKey<P256>,
    public: [u8; 65],
}

impl PublicKeyData for Key {
    fn der_bytes(&self) -> &[u8] {
        &self.public
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        &rcgen::PKCS_ECDSA_P256_SHA256
    }
}

impl rcgen::SigningKey for Key {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        let mut buffer = [0; 128];
        let signature = self.private.sign_asn1::<Sha256>(&[message], &mut buffer);
        Ok(signature.map_err(|_| rcgen::Error::RemoteKeyError)?.to_vec())
    }
}

impl Identity {
    /// A new P-256 key, and a certificate for these host names and addresses.
    pub fn generate(names: &[String]) -> Result<Self> {
        check_available()?;
        let failed = |error| anyhow!("cannot make a key: {error:?}");
        let private = SigningKey::<P256>::generate().map_err(failed)?;
        let public = private.private_key.public_key_uncompressed();
        let der = private.to_pkcs8_der(&mut [0; 256]).map_err(failed)?.to_vec();
        let mut parameters = CertificateParams::new(names)?;
        parameters.serial_number = Some(SerialNumber::from_slice(&public[1..17]));
        (parameters.distinguished_name).push(DnType::CommonName, "ioduel");
        Ok(Self {
            certificate: parameters.self_signed(&Key { private, public })?.pem(),
            key: pem::encode(&pem::Pem::new("PRIVATE KEY", der)),
        })
    }
}
