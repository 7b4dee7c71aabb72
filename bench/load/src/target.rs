//! A URL, read the way curl reads it.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use ioduel_sys::units::Usage;
use percent_encoding::percent_decode_str;
use url::{Position, Url};

use super::require;

/// The URL of a server that is running.
pub struct Target(Url);

impl Target {
    pub fn parse(text: &str) -> Result<Target> {
        let has_scheme = text
            .split_once("://")
            .is_some_and(|(scheme, _)| !scheme.contains(['/', '?', '#']));
        let url = Url::parse(&format!(
            "{}{text}",
            if has_scheme { "" } else { "http://" }
        ))
        .map_err(|error| {
            let advice = match error {
                url::ParseError::IdnaError => {
                    "; write the host's name in ASCII, as in xn--bcher-kva.example"
                }
                _ => "",
            };
            // What stands before an `@` or after a `?` may be a credential.
            let text = text
                .rsplit('@')
                .next()
                .and_then(|rest| rest.split('?').next());
            let text = text.unwrap_or_default();
            Usage(format!("{text:?} is not a URL: {error}{advice}"))
        })?;
        require!(
            ["http", "https"].contains(&url.scheme()),
            "{}:// is not supported: use an http:// or https:// URL",
            url.scheme()
        );
        require!(url.port() != Some(0), "nothing listens on port 0");
        Ok(Target(url))
    }

    /// The value of the `Host` header.
    pub fn host(&self) -> &str {
        &self.0[Position::BeforeHost..Position::AfterPort]
    }

    pub fn is_https(&self) -> bool {
        self.0.scheme() == "https"
    }

    /// The host's name or address, with no port and no brackets.
    pub fn name(&self) -> &str {
        self.0
            .host_str()
            .unwrap_or_default()
            .trim_matches(['[', ']'])
    }

    /// The path with its query, and without any fragment.
    pub fn path(&self) -> &str {
        &self.0[Position::BeforePath..Position::AfterQuery]
    }

    /// The header that stands for `user:password@`.
    pub fn authorization(&self) -> Option<String> {
        let (user, password) = (self.0.username(), self.0.password());
        (!user.is_empty() || password.is_some()).then(|| {
            let pair = format!("{user}:{}", password.unwrap_or_default());
            let pair: Vec<u8> = percent_decode_str(&pair).collect();
            format!("Authorization: Basic {}", BASE64_STANDARD.encode(pair))
        })
    }

    /// The addresses to try, in order.
    pub fn addresses(&self) -> Result<Vec<SocketAddr>> {
        let port = self.0.port_or_known_default().unwrap_or(80);
        // Both loopbacks, whatever the hosts file says (RFC 6761, 6.3).
        if self
            .0
            .domain()
            .is_some_and(|name| name.rsplit('.').next() == Some("localhost"))
        {
            return Ok(vec![
                ([127, 0, 0, 1], port).into(),
                (std::net::Ipv6Addr::LOCALHOST, port).into(),
            ]);
        }
        self.0
            .socket_addrs(|| None)
            .with_context(|| format!("cannot resolve {}", self.host()))
    }
}
