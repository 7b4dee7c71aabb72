//! Starts ioduel and its servers as child processes, for the tests and the benchmarks.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitCode, ExitStatus, Stdio};
use std::sync::{OnceLock, mpsc};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use rustix::process::{self, Pid, Signal};
use tempfile::NamedTempFile;

/// How long anything may take before a test calls it a hang.
pub const PATIENCE: Duration = Duration::from_secs(20);

/// Set in the environment of every [`ioduel`] command, for [`run_as_ioduel_if_asked`] to find.
const AS_IODUEL: &str = "IODUEL_TEST_AS_IODUEL";

static IODUEL: OnceLock<String> = OnceLock::new();

/// Names the executable that [`ioduel`] starts. A suite calls this first in its `main`.
pub fn set_ioduel_path(path: &str) {
    IODUEL.set(path.to_owned()).expect("the path is set once");
}

/// Lets the current executable stand in for `ioduel`, as a benchmark's does. In a process that
/// [`ioduel`] started, it runs `main` and returns the exit code.
pub fn run_as_ioduel_if_asked(main: fn() -> ExitCode) -> Option<ExitCode> {
    set_ioduel_path(env::current_exe().unwrap().to_str().unwrap());
    env::var_os(AS_IODUEL).map(|_| main())
}

pub fn ioduel_path() -> &'static str {
    IODUEL.get().expect("main calls set_ioduel_path")
}

/// The `ioduel` program, with no arguments yet.
pub fn ioduel() -> Command {
    let mut command = tethered(ioduel_path());
    command.arg0("ioduel").env(AS_IODUEL, "1");
    command
}

/// `ioduel serve MODEL` on a free loopback port.
pub fn serve(model: &str, args: &[&str]) -> Command {
    let mut command = ioduel();
    command.args(["serve", model, "--listen", "127.0.0.1:0"]);
    command.args(args);
    command
}

/// A program that is killed when the thread that started it ends.
pub fn tethered(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    // SAFETY: the function makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(die_with_parent) };
    command
}

/// Asks the kernel to kill the calling process when the thread that started it ends.
pub fn die_with_parent() -> io::Result<()> {
    Ok(process::set_parent_process_death_signal(Some(
        Signal::KILL,
    ))?)
}

/// A server that has printed its ready line. Dropping it kills it.
pub struct Server {
    pub address: SocketAddr,
    pub speaks_tls: bool,
    child: Child,
    stderr: NamedTempFile,
}

impl Server {
    /// Starts `ioduel serve MODEL` on a free loopback port.
    pub fn start(model: &str, args: &[&str]) -> Server {
        Server::spawn(&mut serve(model, args))
    }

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

/// Polls `condition`, and fails the test if it stays false for [`PATIENCE`].
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "timed out waiting until {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

/// Where a program is installed. Debian keeps servers in /usr/sbin, off a user's `PATH`.
pub fn program(name: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .chain(["/usr/sbin".into()])
        .map(|directory| directory.join(name))
        .find(|path| path.is_file())
}

/// Makes `wrapper`, such as strace, run `command`: adds its words and its variables.
pub fn wrap(wrapper: &mut Command, command: &Command) {
    wrapper.arg(command.get_program()).args(command.get_args());
    wrapper.envs(
        command
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?))),
    );
}
