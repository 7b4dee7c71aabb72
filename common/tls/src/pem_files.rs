//! Reads certificates and keys from PEM files, however they were joined, indented or annotated.

use anyhow::{Context, Result, bail, ensure};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, SubjectPublicKeyInfoDer};

/// Every certificate in the file, in order. There is at least one.
pub(crate) fn certificates(file: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    let sections = sections(file).context("the certificate's PEM is malformed")?;
    let is_certificate = |section: &&pem::Pem| section.tag() == "CERTIFICATE";
    let found = sections.iter().filter(is_certificate);
    let found: Vec<_> = found.map(|section| section.contents().to_vec().into()).collect();
    ensure!(
        !found.is_empty(),
        "the certificate's file holds no certificate as PEM, which is ASCII text between \
         BEGIN CERTIFICATE and END CERTIFICATE lines; `openssl x509 -in FILE` converts DER, \
         and `openssl pkcs12 -in FILE -nokeys` a .p12 or .pfx"
    );
    Ok(found)
}

/// The first private key in the file.
pub(crate) fn private_key(file: &[u8]) -> Result<PrivateKeyDer<'static>> {
    // The traditional formats mark an encrypted key with a header, and PKCS #8 with its label.
    let text = String::from_utf8_lossy(file);
    ensure!(
        !text.contains("4,ENCRYPTED") && !text.contains("BEGIN ENCRYPTED"),
        "the key is encrypted with a passphrase; `openssl pkey -in FILE -out plain.key` writes a \
         copy that is not"
    );
    let sections = sections(file).context("the key's PEM is malformed")?;
    let is_key = |section: &&pem::Pem| section.tag().ends_with("PRIVATE KEY");
    let key = sections.iter().find(is_key).context(
        "the key's file holds no private key as PEM, which is ASCII text between BEGIN and END \
         lines; `openssl pkey -in FILE` converts DER, .p12 and .pfx",
    )?;
    let der = key.contents().to_vec();
    Ok(match key.tag() {
        "PRIVATE KEY" => PrivateKeyDer::Pkcs8(der.into()),
        "RSA PRIVATE KEY" => PrivateKeyDer::Pkcs1(der.into()),
        "EC PRIVATE KEY" => PrivateKeyDer::Sec1(der.into()),
        label => bail!("the key is in the format `{label}`, and TLS needs PKCS #8, PKCS #1 or SEC 1"),
    })
}

/// Lines are joined first, as the parser would take an empty one for the end of a section's headers.
/// Only an encrypted key has headers, and they are dropped: it may lie beside a certificate.
fn sections(file: &[u8]) -> Result<Vec<pem::Pem>, pem::PemError> {
    let text = String::from_utf8_lossy(file);
    let is_header = |line: &str| line.starts_with("Proc-Type:") || line.starts_with("DEK-Info:");
    let lines = text.lines().filter(|line| !is_header(line));
    pem::parse_many(lines.collect::<String>())
}

/// A certificate's public key. Unlike rustls's parser, this one also reads X.509 version 1.
pub(crate) fn public_key(certificate: &CertificateDer<'_>) -> Option<SubjectPublicKeyInfoDer<'static>> {
    let parsed = webpki::anchor_from_trusted_cert(certificate).ok()?;
    Some(webpki::spki_for_anchor(&parsed))
}
