//! Other people's servers, on a loopback address of their own.

use std::fs;
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use ioduel_test_process::{program, tethered, wait_until};
use socket2::{Domain, Socket, Type};
use tempfile::TempDir;

/// An address that no other test uses, so that its port stays free until a server takes it.
pub fn unused_address() -> SocketAddr {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let [.., high, low] = TAKEN.fetch_add(1, Ordering::Relaxed).to_be_bytes();
    let host = SocketAddr::from(([127, 255, high, low], 0));
    // It never listens, as a child that another test is forking may hold it a little longer.
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.set_reuse_address(true).unwrap();
    socket.bind(&host.into()).unwrap();
    socket.local_addr().unwrap().as_socket().unwrap()
}

/// For a server that must be found by name. The port lies below those that the kernel hands out.
fn unused_on_localhost() -> SocketAddr {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let port =
        || 20_000 + (std::process::id() * 50 + TAKEN.fetch_add(1, Ordering::Relaxed)) % 10_000;
    let mut addresses =
        std::iter::repeat_with(|| SocketAddr::from(([127, 0, 0, 1], port() as u16)));
    addresses
        .find(|address| TcpStream::connect(address).is_err())
        .unwrap()
}

/// Dropping it kills it.
pub struct Daemon {
    pub address: SocketAddr,
    /// Its working folder.
    pub folder: TempDir,
    child: Child,
}

impl Daemon {
    /// `http` goes in that block of its configuration, and `server` in the one inside.
    pub fn nginx(root: &Path, http: &str, server: &str) -> Self {
        Self::nginx_at(unused_address(), "", root, http, server)
    }

    pub fn secure_nginx(root: &Path, http: &str, server: &str) -> Self {
        Self::nginx_at(unused_on_localhost(), "ssl", root, http, server)
    }

    pub fn secure_h2o(root: &str, certificate: &str, key: &str) -> Self {
        let (address, folder) = (unused_on_localhost(), tempfile::tempdir().unwrap());
        let (host, port) = (address.ip(), address.port());
        let user = if rustix::process::geteuid().is_root() {
            "user: root"
        } else {
            ""
        };
        let config = format!(
            "{user}\nnum-threads: 1\nhosts: {{ default: {{ paths: {{ /: {{ file.dir: {root:?} }} }} }} }}\n\
             listen: {{ host: {host}, port: {port}, ssl: {{ certificate-file: {certificate:?}, \
             key-file: {key:?}, ocsp-update-interval: 0, neverbleed: OFF }} }}\n"
        );
        fs::write(folder.path().join("config"), config).unwrap();
        Self::start("h2o", &["-c", "config"], address, folder)
    }

    fn nginx_at(address: SocketAddr, manner: &str, root: &Path, http: &str, server: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|module| format!("{module}_temp_path {module};"))
            .concat();
        let config = format!(
            "daemon off; master_process off; pid pid; error_log stderr crit; events {{}}
             http {{ {temporary} {http} server {{ listen {address} {manner}; root {root:?}; {server} }} }}"
        );
        fs::write(folder.path().join("config"), config).unwrap();
        let prefix = folder.path().to_str().unwrap().to_owned();
        Self::start("nginx", &["-p", &prefix, "-c", "config"], address, folder)
    }

    /// `openssl s_server`, which answers any request with a page about the handshake.
    pub fn openssl(certificate: &str, key: &str, flags: &str) -> Self {
        let address = unused_address();
        let accept = address.to_string();
        let mut all = vec!["s_server", "-www", "-quiet", "-accept", &accept];
        all.extend(["-cert", certificate, "-key", key]);
        all.extend(flags.split_whitespace());
        Self::start("openssl", &all, address, tempfile::tempdir().unwrap())
    }

    pub fn redis() -> Self {
        let address = unused_address();
        let (host, port) = (address.ip().to_string(), address.port().to_string());
        let flags = ["--bind", &host, "--port", &port, "--save", ""];
        Self::start(
            "redis-server",
            &flags,
            address,
            tempfile::tempdir().unwrap(),
        )
    }

    fn start(name: &str, flags: &[&str], address: SocketAddr, folder: TempDir) -> Self {
        let mut command = tethered(program(name).unwrap());
        command
            .args(flags)
            .current_dir(&folder)
            .stdout(Stdio::null());
        let daemon = Self {
            address,
            child: command.spawn().unwrap(),
            folder,
        };
        wait_until("it listens", || TcpStream::connect(address).is_ok());
        daemon
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
