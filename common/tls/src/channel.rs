//! One connection's TLS, of either side.

use std::io::{self, BufRead, IoSlice, Write};

use anyhow::Result;
use rustls::pki_types::{CertificateDer, alg_id};
use rustls::{Connection, HandshakeKind};

use crate::explain::explain;
use crate::pem_files;
use crate::types::Negotiated;

pub(crate) const ALPN: &[u8] = b"http/1.1";
/// Five full records, so that a head and a body of 64 KiB go out in one write.
const MAX_SEND: usize = 5 * 16 * 1024;

/// The TLS state of one connection. After any call it may have bytes to send, which
/// [`Channel::flush`] hands over.
pub struct Channel(Connection);

impl Channel {
    pub(crate) fn new(mut connection: Connection) -> Self {
        connection.set_buffer_limit(None);
        Self(connection)
    }

    /// Decrypts received bytes, and passes the plain text to `plain`. Returns whether the peer has
    /// sent `close_notify`. An error is final, and says its cause in plain words.
    #[inline]
    pub fn receive(&mut self, mut input: &[u8], mut plain: impl FnMut(&[u8])) -> Result<bool> {
        while !input.is_empty() {
            self.0.read_tls(&mut input)?;
            let state = self.0.process_new_packets().map_err(explain)?;
            let (mut left, mut reader) = (state.plaintext_bytes_to_read(), self.0.reader());
            while left > 0 {
                let chunk = reader.fill_buf()?;
                let length = chunk.len();
                plain(chunk);
                reader.consume(length);
                left -= length;
            }
            if state.peer_has_closed() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Encrypts the start of these bytes, and returns how many that was.
    #[inline]
    pub fn send(&mut self, [first, second]: [&[u8]; 2]) -> usize {
        let first = &first[..first.len().min(MAX_SEND)];
        let second = &second[..second.len().min(MAX_SEND - first.len())];
        // It fails only on a channel that is broken, whose peer would read nothing more.
        let _ = match second {
            [] => self.0.writer().write(first),
            _ => (self.0.writer()).write_vectored(&[first, second].map(IoSlice::new)),
        };
        first.len() + second.len()
    }

    /// Queues `close_notify`. A second call does nothing.
    pub fn close(&mut self) {
        self.0.send_close_notify();
    }

    /// Passes all the bytes that are waiting to be sent to `wire`.
    #[inline]
    pub fn flush(&mut self, wire: impl FnMut(&[u8])) {
        let mut wire = CallbackWriter(wire);
        while self.0.wants_write() && self.0.write_tls(&mut wire).is_ok() {}
    }

    #[inline]
    pub fn wants_flush(&self) -> bool {
        self.0.wants_write()
    }

    #[inline]
    pub fn is_handshaking(&self) -> bool {
        self.0.is_handshaking()
    }

    pub fn is_resumed(&self) -> bool {
        self.0.handshake_kind() == Some(HandshakeKind::Resumed)
    }

    /// What the handshake agreed on. Only a client knows it, and only after a full handshake.
    pub fn negotiated(&self) -> Option<Negotiated> {
        let version = self.0.protocol_version()?.as_str()?;
        Some(Negotiated {
            version: version.replace("TLSv1_", "1."),
            group: self.0.negotiated_key_exchange_group()?.name().as_str()?.to_owned(),
            cipher: self.0.negotiated_cipher_suite()?.suite().as_str()?.to_owned(),
            key: key_type(self.0.peer_certificates()?.first()?)?,
        })
    }
}

/// Passes whatever is written to a closure.
struct CallbackWriter<F>(F);

impl<F: FnMut(&[u8])> Write for CallbackWriter<F> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (self.0)(bytes);
        Ok(bytes.len())
    }

    #[inline]
    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        slices.iter().map(|slice| self.write(slice)).sum()
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn key_type(certificate: &CertificateDer<'_>) -> Option<String> {
    let key = pem_files::public_key(certificate)?;
    let is = |algorithm: &[u8]| key.windows(algorithm.len()).any(|part| part == algorithm);
    let known = [
        (alg_id::ECDSA_P256, "ECDSA P-256".to_owned()),
        (alg_id::ECDSA_P384, "ECDSA P-384".to_owned()),
        (alg_id::ED25519, "Ed25519".to_owned()),
        // An RSA key is its modulus and about 38 bytes more.
        (alg_id::RSA_ENCRYPTION, format!("RSA {}", key.len() / 64 * 512)),
    ];
    let found = known.into_iter().find(|(algorithm, _)| is(algorithm));
    Some(found.map_or("unknown".to_owned(), |(_, name)| name))
}

