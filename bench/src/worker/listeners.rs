//! Which processes listen on which TCP ports, as /proc shows it.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};

use ioduel_sys::proc;

/// Programs that hold a port for another process, whose CPU time is the one that matters.
const FORWARDERS: [&str; 9] = [
    "docker-proxy",
    "rootlesskit",
    "rootlessport",
    "slirp4netns",
    "pasta",
    "conmon",
    "kubectl",
    "ssh",
    "systemd",
];

/// The listening sockets of this network namespace.
pub struct Listeners(Vec<Listener>);

struct Listener {
    address: SocketAddr,
    /// What a descriptor for it links to, such as `socket:[123]`.
    link: String,
}

impl Listeners {
    pub fn read() -> Option<Self> {
        let tables =
            proc::read("/proc/net/tcp")? + "\n" + &proc::read("/proc/net/tcp6").unwrap_or_default();
        Some(Self(tables.lines().filter_map(Listener::parse).collect()))
    }

    /// The addresses that a process listens on. It fails if the process is closed to us.
    pub fn of(&self, pid: u32) -> io::Result<Vec<SocketAddr>> {
        let mut addresses = Vec::new();
        let links = match std::fs::read_dir(format!("/proc/{pid}/fd")) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(addresses),
            links => links?,
        };
        for link in links.flatten().map(|entry| entry.path().read_link()) {
            match link {
                Ok(link) => {
                    let held = self
                        .0
                        .iter()
                        .filter(|listener| link.as_os_str() == listener.link.as_str());
                    addresses.extend(held.map(|listener| listener.address));
                }
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        Ok(addresses)
    }

    /// The processes that accept the connections to `address`, among those that are open to us.
    pub fn serving(&self, address: SocketAddr) -> Vec<u32> {
        // A socket that is bound to the very address wins over one that is bound to any.
        let is_bound_exactly = self.0.iter().any(|listener| listener.address == address);
        let accepts = |own: &SocketAddr| {
            *own == address
                || !is_bound_exactly && own.ip().is_unspecified() && own.port() == address.port()
        };
        let mut pids = proc::ids_in("/proc");
        pids.retain(|&pid| {
            let name = || proc::read(format!("/proc/{pid}/comm")).unwrap_or_default();
            self.of(pid).is_ok_and(|own| own.iter().any(accepts))
                && !FORWARDERS.contains(&name().as_str())
        });
        pids
    }
}

impl Listener {
    /// The columns are the slot, the local and the remote address, the state, five more, and the inode.
    fn parse(line: &str) -> Option<Self> {
        let [_, local, _, "0A", _, _, _, _, _, inode, ..] =
            line.split_whitespace().collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let (ip, port) = local.split_once(':')?;
        let mut bytes = Vec::new();
        for start in (0..ip.len()).step_by(8) {
            bytes.extend(
                u32::from_str_radix(ip.get(start..start + 8)?, 16)
                    .ok()?
                    .to_ne_bytes(),
            );
        }
        let ip = match <[u8; 4]>::try_from(bytes) {
            Ok(bytes) => IpAddr::from(bytes),
            Err(bytes) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?).to_canonical(),
        };
        Some(Self {
            address: SocketAddr::new(ip, u16::from_str_radix(port, 16).ok()?),
            link: format!("socket:[{inode}]"),
        })
    }
}
