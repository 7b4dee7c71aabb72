//! A client's TLS, on rustls alone, such that one thread can write while another reads.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, Mutex};

use rustls::SupportedProtocolVersion;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, ClientConnection, DigitallySignedStruct, Error, SignatureScheme};

/// Believes any server, and offers `h2` before `http/1.1`.
pub fn config(versions: &[&'static SupportedProtocolVersion]) -> Arc<ClientConfig> {
    let mut provider = rustls_graviola::default_provider();
    provider.kx_groups = vec![&rustls_graviola::kx::X25519];
    let mut config = ClientConfig::builder_with_provider(provider.into())
        .with_protocol_versions(versions)
        .unwrap()
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Credulous))
        .with_no_client_auth();
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Arc::new(config)
}

pub fn begin(config: &Arc<ClientConfig>) -> ClientConnection {
    let mut tls = ClientConnection::new(config.clone(), "localhost".try_into().unwrap()).unwrap();
    tls.set_buffer_limit(None);
    tls
}

/// A socket, with or without TLS. The handshake is made by the first read or write.
pub struct Transport {
    pub socket: TcpStream,
    pub tls: Option<Mutex<ClientConnection>>,
    /// Encrypted, and not yet taken by the socket. Held while writing.
    unsent: Mutex<Vec<u8>>,
}

impl Transport {
    pub fn new(socket: TcpStream, tls: Option<ClientConnection>) -> Self {
        Self {
            socket,
            tls: tls.map(Mutex::new),
            unsent: Mutex::default(),
        }
    }

    /// With TLS, its own close goes first.
    pub fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        if let (Some(tls), Shutdown::Write) = (&self.tls, how) {
            tls.lock().unwrap().send_close_notify();
            (&*self).flush()?;
        }
        self.socket.shutdown(how)
    }

    pub fn set_nonblocking(&self, nonblocking: bool) -> io::Result<()> {
        self.handshake()?;
        self.socket.set_nonblocking(nonblocking)
    }

    pub fn handshake(&self) -> io::Result<()> {
        if let Some(mut tls) = self.tls.as_ref().map(|tls| tls.lock().unwrap()) {
            while tls.is_handshaking() {
                tls.complete_io(&mut &self.socket)?;
                while !tls.is_handshaking() && tls.wants_write() {
                    tls.write_tls(&mut &self.socket)?;
                }
            }
        }
        Ok(())
    }
}

impl Write for &Transport {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(tls) = &self.tls else {
            return (&self.socket).write(bytes);
        };
        self.handshake()?;
        self.flush()?;
        let count = tls
            .lock()
            .unwrap()
            .writer()
            .write(&bytes[..bytes.len().min(1 << 16)])?;
        match self.flush() {
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => Err(error),
            _ => Ok(count),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        let Some(tls) = &self.tls else { return Ok(()) };
        let mut unsent = self.unsent.lock().unwrap();
        while tls.lock().unwrap().write_tls(&mut *unsent)? > 0 {}
        while !unsent.is_empty() {
            let count = (&self.socket).write(&unsent)?;
            unsent.drain(..count);
        }
        Ok(())
    }
}

/// With TLS, an end that has no `close_notify` before it is an error.
impl Read for &Transport {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(tls) = &self.tls else {
            return (&self.socket).read(buffer);
        };
        self.handshake()?;
        loop {
            match tls.lock().unwrap().reader().read(buffer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                result => return result,
            }
            // Waits without the lock.
            self.socket.peek(&mut [0])?;
            let mut tls = tls.lock().unwrap();
            tls.read_tls(&mut &self.socket)?;
            tls.process_new_packets().map_err(io::Error::other)?;
        }
    }
}

#[derive(Clone)]
pub struct Shared(pub Arc<Transport>);

impl Read for Shared {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&*self.0).read(buffer)
    }
}

#[derive(Debug)]
struct Credulous;

impl ServerCertVerifier for Credulous {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        let provider = rustls_graviola::default_provider();
        provider
            .signature_verification_algorithms
            .supported_schemes()
    }
}
