//! A private network for one test. The test's thread is the host `head`, and holds the bridge.

use std::fs::{self, File};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread;

use rustix::thread::UnshareFlags;

use crate::run::{self, MARK, Run, shell};
use crate::support;

pub const PROGRAMS: [&str; 5] = ["ip", "mount", "nsenter", "setpriv", "unshare"];
pub const HOSTS: [&str; 3] = ["server", "load1", "load2"];

/// Moves this thread into namespaces of its own, where root's home is the run's folder.
pub fn isolate(run: &Run) {
    run::unshare(UnshareFlags::NEWNET | UnshareFlags::NEWUTS);
    rustix::system::sethostname(b"head").unwrap();
    let folder = run.folder();
    let users = format!("root:*:0:0::{folder}:/bin/sh\nsshd:*:100:65534::/run/sshd:/bin/false\n");
    let hosts =
        "127.0.0.1 localhost\n192.0.2.1 head\n192.0.2.2 server\n192.0.2.3 load1\n192.0.2.4 load2\n";
    for (name, text) in [
        ("passwd", &*users),
        ("shadow", "root:*:::::::\n"),
        ("hosts", hosts),
    ] {
        fs::write(run.path(name), text).unwrap();
        shell(&format!("mount --bind '{folder}/{name}' /etc/{name}"));
    }
    shell(
        "mount -t tmpfs -o mode=755 none /run
         mkdir /run/sshd /run/munge
         ip link set lo up
         ip link add bridge0 type bridge
         ip address add 192.0.2.1/24 dev bridge0
         ip link set bridge0 up",
    );
}

/// The first process of a PID namespace, so that all that it started ends with it.
pub struct Daemon {
    child: Child,
    log: PathBuf,
}

impl Daemon {
    /// `command` may start with more options for `unshare`.
    pub fn start(run: &Run, name: &str, command: &[&str]) -> Daemon {
        let log = run.path(&format!("{name}.log"));
        let output = File::create(&log).unwrap();
        let child = Command::new("setpriv")
            .args("--pdeathsig KILL unshare --pid --kill-child --mount-proc".split(' '))
            .args(command)
            .current_dir(run.folder())
            .stdin(Stdio::null())
            .stdout(output.try_clone().unwrap())
            .stderr(output)
            .spawn();
        let child = child.unwrap();
        Daemon { child, log }
    }

    pub fn network(&self) -> PathBuf {
        fs::read_link(format!("/proc/{}/ns/net", self.child.id())).unwrap()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("{}", fs::read_to_string(&self.log).unwrap_or_default());
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Each of [`HOSTS`] with an `sshd`, and with `bin/ioduel` on its `PATH`.
///
/// They can be reached only with the port, key and known hosts in the user's `.ssh`.
pub fn ssh_hosts(run: &Run) -> [Daemon; 3] {
    isolate(run);
    let folder = run.folder();
    shell(&format!(
        "cd '{folder}'
         mkdir .ssh bin
         ln -s '{}' bin/ioduel
         for key in host user; do ssh-keygen -q -t ed25519 -N '' -f $key.key; done
         cp user.key.pub .ssh/authorized_keys
         echo \"[server]:2222,[load1]:2222,[load2]:2222 $(cat host.key.pub)\" > .ssh/known_hosts
         printf 'Port 2222\nIdentityFile ~/user.key\nBatchMode yes\n' > .ssh/config
         chmod 600 .ssh/config",
        crate::support::ioduel_path()
    ));
    let config = format!(
        "Port 2222\nHostKey {folder}/host.key\nPidFile none\nStrictModes no\n\
         PasswordAuthentication no\nSetEnv {MARK}={folder} PATH={folder}/bin:/usr/bin:/bin\n"
    );
    fs::write(run.path("sshd_config"), config).unwrap();
    let sshd = support::program("sshd").unwrap();
    let command = ["--net", sshd.to_str().unwrap(), "-De", "-f", "sshd_config"];
    let ours = fs::read_link("/proc/thread-self/ns/net").unwrap();
    [0, 1, 2].map(|index| {
        let (name, address) = (HOSTS[index], format!("192.0.2.{}", index + 2));
        let daemon = Daemon::start(run, name, &command);
        support::wait_until("the host has its own network", || daemon.network() != ours);
        let pid = daemon.child.id();
        shell(&format!(
            "ip link add {name} type veth peer name eth0 netns {pid}
             ip link set {name} master bridge0 up
             nsenter -t {pid} -n sh -ec \
                 'ip address add {address}/24 dev eth0; ip link set eth0 up; ip link set lo up'"
        ));
        support::wait_until("sshd listens", || {
            TcpStream::connect((&*address, 2222)).is_ok()
        });
        daemon
    })
}
