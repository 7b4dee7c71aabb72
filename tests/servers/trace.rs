//! A server's system calls, through strace.

use std::fs;

use tempfile::NamedTempFile;

use crate::model::Model;
use crate::support::{self, Server};

pub struct Traced {
    pub server: Server,
    log: NamedTempFile,
}

impl Traced {
    /// `calls` is a list as strace's `--trace` takes it.
    pub fn start(model: &Model, calls: &str) -> Traced {
        Self::with(model, &[], calls, &[])
    }

    /// With `args` for the server, and more `flags` for strace.
    pub fn with(model: &Model, args: &[&str], calls: &str, flags: &[&str]) -> Traced {
        let (plain, log) = (model.command(args), NamedTempFile::new().unwrap());
        let mut command = support::tethered(support::program("strace").unwrap());
        // With `-D` the server stays our child, and strace ends with it.
        command.args("-D -f --seccomp-bpf -qq --successful-only -y -s 0".split(' '));
        command.args(["--trace", calls, "--output"]).arg(log.path());
        command.args(flags);
        support::wrap(&mut command, &plain);
        let server = Server::spawn(&mut command);
        Traced { server, log }
    }

    /// Each call that has succeeded so far, as `name(arguments) = result`.
    pub fn calls(&self) -> Vec<String> {
        let log = fs::read_to_string(self.log.path()).unwrap();
        let without_thread = |line: &str| Some(line.split_once(' ')?.1.trim().to_owned());
        log.lines().filter_map(without_thread).collect()
    }
}
