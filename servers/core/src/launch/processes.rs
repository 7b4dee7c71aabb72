//! Workers as forked processes.

use std::io::{self, Read, Write};
use std::net::TcpListener;
use std::os::unix::process::ExitStatusExt;
use std::process;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use rustix::process::{Pid, Signal, WaitOptions};

use super::signals::Signals;
use super::threads::{self, DRAIN};
use crate::announcement::Settings;
use crate::listen;
use crate::worker::Worker;

/// Forks a process for each worker, and returns once every child accepts.
pub(super) fn fork_all(
    workers: Vec<Worker>,
    start: fn(Worker) -> io::Result<()>,
    reports: &Receiver<Settings>,
    signals: &Signals,
) -> anyhow::Result<Vec<Pid>> {
    // A child would inherit the locks that other threads hold, and no thread to release them.
    let threads = std::fs::read_dir("/proc/self/task")
        .context("cannot count this process's threads")?
        .count();
    ensure!(
        threads == 1,
        "cannot fork workers in a process that has {threads} threads; call `serve` before starting any thread"
    );
    let (mut ready, mut announce) = io::pipe()?;
    let (parent, mut children) = (rustix::process::getpid(), Vec::new());
    for worker in workers {
        // SAFETY: this is the only thread, so none can have started another since.
        match unsafe { libc::fork() } {
            -1 => {
                return Err(io::Error::last_os_error())
                    .context("cannot start a worker process; raise `ulimit -u`");
            }
            0 => {
                rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
                ensure!(
                    rustix::process::getppid() == Some(parent),
                    "the server ended while it was starting"
                );
                let (server, context) = (worker.server, worker.context);
                threads::spawn(server, false, server.cpus.clone(), move || start(worker))?;
                reports.recv()?;
                announce.write_all(&[1])?;
                drop((ready, announce));
                threads::supervise(server, &[context], signals, &[]);
                process::exit(0);
            }
            child => children.extend(Pid::from_raw(child)),
        }
    }
    drop(announce);
    ensure!(
        ready.read_to_end(&mut Vec::new())? == children.len(),
        "a worker process did not start"
    );
    Ok(children)
}

/// Waits for a signal and passes it on, or fails when a child dies.
pub(super) fn supervise(children: &[Pid], listeners: &[TcpListener]) -> anyhow::Result<()> {
    let signals = Signals::block(&[libc::SIGTERM, libc::SIGINT, libc::SIGCHLD]);
    let told_to_stop =
        |patience| matches!(signals.wait(patience), Some(libc::SIGTERM | libc::SIGINT));
    // The first look is at once: a child may have died before SIGCHLD was blocked.
    let mut patience = Duration::ZERO;
    while !told_to_stop(std::mem::replace(&mut patience, Duration::from_secs(3600))) {
        if let Some((child, status)) = rustix::process::wait(WaitOptions::NOHANG)? {
            let status = process::ExitStatus::from_raw(status.as_raw());
            bail!(
                "a worker died: process {} ended with {status}",
                child.as_raw_pid()
            );
        }
    }
    listen::stop(listeners);
    for &child in children {
        rustix::process::kill_process(child, Signal::TERM)?;
    }
    // After a second signal, the children die with this process.
    while let Ok(exited) = rustix::process::wait(WaitOptions::NOHANG) {
        if exited.is_none() && told_to_stop(DRAIN) {
            break;
        }
    }
    Ok(())
}
