//! The command that starts a server under its guard.

use std::net::{IpAddr, SocketAddr, TcpListener};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use ioduel_common::protocol::UNNAMED_UPSTREAM;
use ioduel_results::{Program, secrets};
use ioduel_sys::cpus::CpuList;
use serde::{Deserialize, Serialize};

use super::external::Readiness;
use super::files::Files;
use super::identity::SELF;
use super::limits::Limits;
use crate::scenario::PageCache;

/// All that a worker needs in order to start one server.
#[derive(Deserialize, Serialize)]
pub struct Launch {
    pub program: Program,
    pub workers: usize,
    pub tax_steps: u32,
    pub limits: Limits,
    pub cpus: Vec<usize>,
    /// The address that the load will come to.
    pub reached_at: IpAddr,
    /// The servers that it may call, by name.
    pub upstreams: Vec<(String, SocketAddr)>,
    /// How to tell that an external has started. For a model, it only says whether to use TLS.
    pub readiness: Readiness,
    /// How it reads the data file; `None` if it gets none.
    pub data: Option<PageCache>,
    /// If a model answers with the copied replies in place of its handler: the work that it adds to
    /// each request.
    pub mirror_work: Option<Duration>,
    /// For a service that is running already: the process to measure, if the user named it.
    pub pid: Option<u32>,
    /// Whether to check that an external's costs can be seen.
    pub vet: bool,
}

/// The start of a command that runs under a guard, on these CPUs.
pub fn guard(cpus: &CpuList) -> Command {
    let mut command = Command::new(SELF);
    command
        .arg0("ioduel")
        .args(["guard", "--cpus", &cpus.to_string()]);
    command
}

impl Launch {
    /// What an external's process, and the way to reach it, depend on. Two launches with the same key can share one.
    pub fn process_key(&self) -> String {
        let Self {
            program,
            workers,
            tax_steps,
            cpus,
            upstreams,
            data,
            ..
        } = self;
        let tls = &self.readiness.tls;
        serde_json::json!([program, workers, tax_steps, cpus, upstreams, data, tls]).to_string()
    }

    /// The command that starts the server, and the address that it will listen on. The port is 0
    /// for a model, which picks its own.
    pub(super) fn command(
        &self,
        files: &Files,
        log: Option<&Path>,
    ) -> Result<(Command, SocketAddr)> {
        let mut address = SocketAddr::new(super::reach::listen_ip(self.reached_at)?, 0);
        let cpus = CpuList(self.cpus.clone());
        let (mut command, cpus) = (guard(&cpus), cpus.to_string());
        command.args(["--tax-steps", &self.tax_steps.to_string()]);
        match &self.program {
            Program::Model { model, build } => {
                let program = build.as_deref().unwrap_or(Path::new(SELF));
                command.arg("--").arg(program).args(["serve", model]);
                command.args(["--listen", &address.to_string(), "--cpus", &cpus]);
                self.add_flags(&mut command, files);
                if let Some((log, bytes)) = log.zip(self.limits.log_bytes) {
                    command
                        .arg("--log-dir")
                        .arg(log)
                        .args(["--log-limit", &bytes.to_string()]);
                }
            }
            Program::External { command: text } => {
                address = TcpListener::bind(address)?.local_addr()?;
                let text = secrets::reveal_in_command(text, address.port());
                command.args(["--grace", "2s", "--", "/bin/sh", "-c", &text]);
                self.add_variables(&mut command, files, address);
                command.envs(log.map(|log| ("LOG_DIR", log)));
            }
        }
        Ok((command, address))
    }

    fn identity<'a>(&self, files: &'a Files) -> Option<&'a [PathBuf; 2]> {
        files
            .identity
            .as_ref()
            .filter(|_| self.readiness.tls.is_some())
    }

    /// The data file's path, and the value of `--page-cache`.
    fn data<'a>(&self, files: &'a Files) -> Option<(&'a Path, &'static str)> {
        let page_cache = match self.data? {
            PageCache::On => "on",
            PageCache::Off => "off",
        };
        Some((files.data.as_deref()?, page_cache))
    }

    fn add_flags(&self, command: &mut Command, files: &Files) {
        command.args(["--workers", &self.workers.to_string()]);
        // Silent connections must outlast any round.
        command.args(["--idle-timeout", "24h", "--header-timeout", "24h"]);
        command.args(
            files
                .root()
                .into_iter()
                .flat_map(|root| [Path::new("--root"), root]),
        );
        if let Some([certificate, key]) = self.identity(files) {
            command.arg("--cert").arg(certificate).arg("--key").arg(key);
        }
        if let Some((path, page_cache)) = self.data(files) {
            command
                .arg("--data")
                .arg(path)
                .args(["--page-cache", page_cache]);
        }
        if let Some((copies, work)) = files.copies.as_ref().zip(self.mirror_work) {
            command.args((!work.is_zero()).then(|| format!("--mirror-work={}ns", work.as_nanos())));
            command.arg(format!(
                "--mirror=/proc/{}/fd/{}",
                std::process::id(),
                copies.as_raw_fd()
            ));
        }
        command.args(
            self.limits
                .flags(&self.program, self.workers, self.cpus.len()),
        );
        for (name, address) in &self.upstreams {
            command.arg(format!("--upstream={name}={address}"));
        }
    }

    fn add_variables(&self, command: &mut Command, files: &Files, address: SocketAddr) {
        command
            .env("PORT", address.port().to_string())
            .env("HOST", address.ip().to_string())
            .env("WORKERS", self.workers.to_string())
            .env("IODUEL", format!("/proc/{}/exe", std::process::id()))
            .envs(files.root().map(|root| ("ROOT", root)));
        if let Some([certificate, key]) = self.identity(files) {
            command.env("CERT", certificate).env("KEY", key);
        }
        for (name, address) in &self.upstreams {
            let own = format!("UPSTREAM_{}", name.to_uppercase().replace('-', "_"));
            command.env(own, address.to_string());
        }
        if let Some((path, page_cache)) = self.data(files) {
            command.env("DATA", path).env("PAGE_CACHE", page_cache);
        }
        let mut upstreams = self.upstreams.iter();
        let main = upstreams.find(|(name, _)| name == UNNAMED_UPSTREAM);
        if let Some((_, address)) = main.or(self.upstreams.first()) {
            command.env("UPSTREAM", address.to_string());
        }
    }
}
