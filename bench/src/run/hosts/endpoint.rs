//! How the load reaches one server.

use std::net::IpAddr;

use ioduel_load::Request;
use ioduel_tls::Offer;

#[derive(Clone, Default)]
pub struct Endpoint {
    /// `None` for the address by which each load host knows the server's host.
    pub ip: Option<IpAddr>,
    pub port: u16,
    pub tls: Option<Offer>,
    /// What a URL or `--setup` adds to each request. These are private.
    pub headers: Vec<String>,
}

impl Endpoint {
    /// The request as this server is to get it.
    pub fn request(&self, request: &Request) -> Request {
        let mut request = request.clone();
        request.headers.extend_from_slice(&self.headers);
        request
    }
}
