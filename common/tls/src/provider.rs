//! The cryptography, and the order in which it is preferred.

use anyhow::{Result, ensure};
use rustls::crypto::CryptoProvider;
use rustls_graviola::{kx, suites};

/// Fails, naming the cause, if this CPU lacks instructions that the cryptography needs. Any use of
/// the cryptography would panic then.
pub fn check_available() -> Result<()> {
    let needs = if cfg!(target_arch = "x86_64") { "AES-NI, PCLMULQDQ, BMI1, ADX and AVX2" } else { "Arm's cryptographic extensions" };
    ensure!(
        graviola::util::is_cpu_supported(),
        "TLS is unavailable: it needs a CPU with {needs}; in a virtual machine, pass the host's CPU type through"
    );
    Ok(())
}

/// Its groups are X25519, for which usual clients send a key at once, and P-256, which RFC 8446
/// requires. Of these two a rustls server takes the client's first. It would prefer P-384 or a
/// post-quantum group to both, at the cost of a second round trip, so those are left out.
pub(crate) fn provider(one_cipher: bool) -> Result<CryptoProvider> {
    check_available()?;
    let mut provider = rustls_graviola::default_provider();
    provider.kx_groups = vec![&kx::X25519, &kx::P256];
    if one_cipher {
        provider.cipher_suites = vec![
            suites::TLS13_AES_128_GCM_SHA256,
            suites::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
            suites::TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
        ];
    }
    Ok(provider)
}
