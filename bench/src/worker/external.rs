//! Finding out that somebody else's server has started, and whether it is the process that we ran.

use std::io::ErrorKind;
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use anyhow::{Result, ensure};
use ioduel_load::Request;
use ioduel_sys::{proc, tree};
use ioduel_tls::Offer;
use serde::{Deserialize, Serialize};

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
            !self.needs_success || (200..300).contains(&status),
            "{} gets status {status}",
            request.path
        );
        Ok(())
    }
}

/// Whether a process below `root` holds the socket that listens on `port`. `None` if one that may
/// hold it is closed to us.
pub fn listens_below(root: u32, port: u16) -> Option<bool> {
    let sockets = [
        proc::read("/proc/net/tcp")?,
        proc::read("/proc/net/tcp6").unwrap_or_default(),
    ];
    let port = format!(":{port:04X}");
    // The columns are the slot, the local and the remote address, the state, five more, and the inode.
    let listener = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, "0A", _, _, _, _, _, inode, ..] if local.ends_with(&port) => {
            Some(format!("socket:[{inode}]"))
        }
        _ => None,
    };
    let listeners: Vec<_> = sockets.join("\n").lines().filter_map(listener).collect();
    let mut answer = Some(false);
    for pid in tree::descendants(root) {
        let holds = std::fs::read_dir(format!("/proc/{pid}/fd")).and_then(|entries| {
            for entry in entries {
                match entry?.path().read_link() {
                    Ok(target)
                        if listeners
                            .iter()
                            .any(|name| target.as_os_str() == name.as_str()) =>
                    {
                        return Ok(true);
                    }
                    Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                    _ => {}
                }
            }
            Ok(false)
        });
        match holds {
            Ok(true) => return Some(true),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => answer = None,
            _ => {}
        }
    }
    answer
}
