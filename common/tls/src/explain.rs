//! Says in plain words why a handshake or a record failed.

use anyhow::anyhow;
use rustls::{AlertDescription as Alert, CertificateError as Flaw, Error, InvalidMessage};

use crate::types::CertificateError;

const ADD_NAME: &str = "make one with `openssl req -addext subjectAltName=DNS:NAME`";

#[cold]
pub(crate) fn explain(error: Error) -> anyhow::Error {
    let cause = match &error {
        Error::InvalidCertificate(flaw) => {
            let message = format!("the server's certificate {}", describe(flaw));
            return anyhow!(CertificateError(message));
        }
        Error::InvalidMessage(InvalidMessage::InvalidContentType) => {
            return anyhow!("what came is not TLS; for plain HTTP, use http://");
        }
        Error::AlertReceived(Alert::CertificateRequired | Alert::BadCertificate) => {
            "the server wants a client certificate, which ioduel cannot send"
        }
        Error::AlertReceived(Alert::UnrecognisedName) => {
            "the server has no certificate for this name; `load --server-name` sets the name"
        }
        Error::AlertReceived(Alert::NoApplicationProtocol) => {
            "the server does not offer HTTP/1.1, and ioduel has no HTTP/2"
        }
        Error::AlertReceived(Alert::ProtocolVersion) => "the server has neither TLS 1.3 nor 1.2",
        Error::AlertReceived(Alert::HandshakeFailure | Alert::InsufficientSecurity) => {
            "the server refused the handshake: it shares no cipher, group or type of key with \
             ioduel, or wants a client certificate or another name"
        }
        Error::PeerIncompatible(_) => "the two sides share no version, cipher or group",
        _ => return anyhow!("TLS failed: {error}"),
    };
    anyhow!("TLS failed: {cause} ({error})")
}

/// Completes the sentence "the server's certificate …".
fn describe(flaw: &Flaw) -> String {
    match flaw {
        Flaw::Expired | Flaw::ExpiredContext { .. } => "has expired".to_owned(),
        Flaw::NotValidYet | Flaw::NotValidYetContext { .. } => "is not valid yet".to_owned(),
        Flaw::NotValidForNameContext { presented, .. } if presented.is_empty() => {
            format!("has no subjectAltName, and its common name alone does not count; {ADD_NAME}")
        }
        Flaw::NotValidForNameContext { expected, presented } => {
            // Each is written as `DnsName("a.test")` or `IpAddress(127.0.0.1)`.
            let names = presented.iter().filter_map(|name| name.split(['(', ')']).nth(1));
            let names = names.map(|name| name.trim_matches('"')).collect::<Vec<_>>();
            format!("is for another name than {}: {}", expected.to_str(), names.join(", "))
        }
        Flaw::UnknownIssuer | Flaw::BadSignature => {
            "is from an unknown issuer, or came without its intermediate certificates".to_owned()
        }
        Flaw::UnsupportedSignatureAlgorithmContext { .. }
        | Flaw::UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => {
            "has a type of key or signature that ioduel cannot check, such as SHA-1".to_owned()
        }
        Flaw::InvalidPurpose | Flaw::InvalidPurposeContext { .. } => {
            "is not for servers: its extended key usage lacks serverAuth".to_owned()
        }
        _ if webpki_cause(flaw) == Some(&webpki::Error::UnsupportedCertVersion) => {
            format!("is of X.509 version 1, which has no subjectAltName to check; {ADD_NAME}")
        }
        _ => format!("is not valid ({flaw})"),
    }
}

/// The verifier's own error, for a flaw that rustls has no name for.
pub(crate) fn webpki_cause(flaw: &Flaw) -> Option<&webpki::Error> {
    match flaw {
        Flaw::Other(other) => other.0.downcast_ref(),
        _ => None,
    }
}
