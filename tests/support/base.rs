//! What every black-box suite shares: a running server, patience, and hostile surroundings.

#![allow(dead_code, reason = "each suite uses a part of this module")]

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use libtest_mimic::Trial;
use rustix::process::{self, Gid, Pid, Resource, Rlimit, Signal, Uid};
use rustix::thread::CapabilitySet;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};
use tempfile::NamedTempFile;

/// How long anything may take before a test calls it a hang.
pub const PATIENCE: Duration = Duration::from_secs(20);

/// A program that is killed when the thread that started it ends.
pub fn tethered(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    before_exec(&mut command, die_with_parent);
    command
}

/// A server that has printed its ready line. Dropping it kills it.
pub struct Server {
    pub address: SocketAddr,
    pub speaks_tls: bool,
    child: Child,
    stderr: NamedTempFile,
}

impl Server {
    pub fn spawn(command: &mut Command) -> Server {
        Server::try_spawn(command).unwrap_or_else(|(status, words)| {
            panic!("the server did not start ({status}): {words}")
        })
    }

    /// The error is how a server that never became ready ended, and its stderr.
    pub fn try_spawn(command: &mut Command) -> Result<Server, (ExitStatus, String)> {
        let stderr = NamedTempFile::new().unwrap();
        let log = File::options().append(true).open(stderr.path()).unwrap();
        let mut child = command.stdout(Stdio::piped()).stderr(log).spawn().unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            stdout
                .lines()
                .try_for_each(|line| sender.send(line.ok()?).ok())
        });
        let mut server = Server {
            address: ([0; 4], 0).into(),
            speaks_tls: false,
            child,
            stderr,
        };
        let Ok(line) = lines.recv_timeout(PATIENCE) else {
            return Err((server.wait(), server.stderr()));
        };
        let secure = line.strip_prefix("listening on https://");
        let address = secure.or(line.strip_prefix("listening on http://"));
        server.speaks_tls = secure.is_some();
        server.address = address.expect("the ready line").parse().unwrap();
        Ok(server)
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn url(&self, path: &str) -> String {
        let scheme = if self.speaks_tls { "https" } else { "http" };
        format!("{scheme}://{}{path}", self.address)
    }

    /// All that the server has written to stderr so far.
    pub fn stderr(&self) -> String {
        fs::read_to_string(self.stderr.path()).unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        process::kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn wait(&mut self) -> ExitStatus {
        wait_until("the server exits", || {
            self.child.try_wait().unwrap().is_some()
        });
        self.child.wait().unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("server {}: {}", self.pid(), self.stderr().trim_end());
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Refuses io_uring with EPERM, as Docker's default seccomp profile does.
pub fn block_io_uring(command: &mut Command) {
    let calls = [
        libc::SYS_io_uring_setup,
        libc::SYS_io_uring_enter,
        libc::SYS_io_uring_register,
    ];
    filter(command, &calls, SeccompAction::Errno(libc::EPERM as u32));
}

/// Has the kernel take `action` whenever the command, or a child of it, makes one of `calls`.
pub fn filter(command: &mut Command, calls: &[libc::c_long], action: SeccompAction) {
    let rules = calls.iter().map(|&call| (call, Vec::new()));
    apply(command, rules.collect(), action);
}

/// Has the kernel kill the command if it calls `connect` with an IPv4 address.
pub fn forbid_connect(command: &mut Command) {
    let length = size_of::<libc::sockaddr_in>() as u64;
    let is_ipv4 = SeccompCondition::new(2, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, length);
    let rule = SeccompRule::new(vec![is_ipv4.unwrap()]).unwrap();
    apply(
        command,
        [(libc::SYS_connect, vec![rule])].into(),
        SeccompAction::KillProcess,
    );
}

fn apply(command: &mut Command, rules: BTreeMap<i64, Vec<SeccompRule>>, action: SeccompAction) {
    let arch = env::consts::ARCH.try_into().unwrap();
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, action, arch).unwrap();
    let program = BpfProgram::try_from(filter).unwrap();
    before_exec(command, move || {
        seccompiler::apply_filter(&program).map_err(|_| io::Error::last_os_error())
    });
}

/// An ordinary login: 1,024 descriptors (soft), 8 MiB of locked memory, and no root.
///
/// The program starts even from a directory that `nobody` cannot enter, but can then start
/// itself again only as `/proc/self/exe`.
pub fn unprivileged(command: &mut Command) {
    const NOBODY: u32 = 65534;
    let mut descriptors = process::getrlimit(Resource::Nofile);
    descriptors.current = Some(1024);
    limit(command, Resource::Memlock, 8 << 20);
    before_exec(command, move || {
        process::setrlimit(Resource::Nofile, descriptors)?;
        if process::geteuid().is_root() {
            let mut capabilities = rustix::thread::capabilities(None)?;
            rustix::thread::set_keep_capabilities(true)?;
            rustix::thread::set_thread_groups(&[])?;
            rustix::thread::set_thread_gid(Gid::from_raw(NOBODY))?;
            rustix::thread::set_thread_uid(Uid::from_raw(NOBODY))?;
            // Lasts just long enough to find the program: exec clears every capability.
            capabilities.effective = CapabilitySet::DAC_OVERRIDE;
            rustix::thread::set_capabilities(None, capabilities)?;
        }
        // A change of user clears the setting.
        die_with_parent()
    });
}

/// Lowers both the soft and the hard limit to at most `value`.
pub fn limit(command: &mut Command, resource: Resource, value: u64) {
    before_exec(command, move || {
        let hard = process::getrlimit(resource).maximum.unwrap_or(u64::MAX);
        let value = Some(value.min(hard));
        let both = Rlimit {
            current: value,
            maximum: value,
        };
        Ok(process::setrlimit(resource, both)?)
    });
}

fn die_with_parent() -> io::Result<()> {
    Ok(process::set_parent_process_death_signal(Some(
        Signal::KILL,
    ))?)
}

fn before_exec(
    command: &mut Command,
    calls: impl FnMut() -> io::Result<()> + Send + Sync + 'static,
) {
    // SAFETY: every closure in this module only makes system calls; none allocates or locks.
    unsafe { command.pre_exec(calls) };
}

/// Polls `condition`, and fails the test if it stays false for [`PATIENCE`].
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "timed out waiting until {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

/// A test that fails by panicking.
pub fn trial(name: impl Into<String>, test: impl FnOnce() + Send + 'static) -> Trial {
    Trial::test(name, || {
        test();
        Ok(())
    })
}

/// Leaves the trial out unless all of `programs` are installed.
pub fn needs(trial: Trial, programs: &[&str]) -> Trial {
    match programs.iter().find(|name| program(name).is_none()) {
        Some(name) => leave_out(trial, &format!("{name} is not installed")),
        None => trial,
    }
}

/// Whether `IODUEL_TEST_ALL` is set, under which no test may be left out.
pub fn everything_is_asked_for() -> bool {
    env::var_os("IODUEL_TEST_ALL").is_some()
}

/// Ignores the trial and says why. With `IODUEL_TEST_ALL` set, the trial fails instead.
pub fn leave_out(trial: Trial, reason: &str) -> Trial {
    if everything_is_asked_for() {
        let message = format!("IODUEL_TEST_ALL is set, but {reason}");
        return Trial::test(trial.name(), || Err(message.into()));
    }
    eprintln!("leaving out {}: {reason}", trial.name());
    trial.with_ignored_flag(true)
}

/// Where a program is installed. Debian keeps servers in /usr/sbin, off a user's `PATH`.
pub fn program(name: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .chain(["/usr/sbin".into()])
        .map(|directory| directory.join(name))
        .find(|path| path.is_file())
}
