//! Finding out that somebody else's server is ready.

use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use anyhow::{Result, ensure};
use ioduel_load::Request;
use ioduel_tls::Offer;
use serde::{Deserialize, Serialize};

/// The status with which many servers answer until they have started.
const STARTING: u16 = 503;

/// How to tell that an external has started. A port can accept long before the server behind it
/// answers, as a container's does.
#[derive(Deserialize, Serialize)]
pub struct Readiness {
    /// The request that the server must answer; `None` if accepting a connection is enough.
    pub request: Option<Request>,
    /// `Some` if the server is to speak TLS.
    pub tls: Option<Offer>,
    pub needs_success: bool,
    pub timeout: Duration,
}

impl Readiness {
    /// Tries once, and counts any reply. The error says what is still lacking.
    pub fn probe(&self, address: SocketAddr, replies: &mut u64) -> Result<()> {
        let Some(request) = &self.request else {
            return Ok(TcpStream::connect_timeout(&address, self.timeout).map(drop)?);
        };
        let status = ioduel_load::fetch(
            address,
            "localhost",
            self.tls.as_ref(),
            request,
            self.timeout,
        )?
        .status;
        *replies += 1;
        ensure!(
            (200..300).contains(&status) || !self.needs_success && status != STARTING,
            "{} gets status {status}",
            request.path
        );
        Ok(())
    }
}
