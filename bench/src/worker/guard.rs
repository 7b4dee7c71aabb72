//! `ioduel guard`: runs a server, and ends all that it started once our own input closes.
//!
//! The kernel closes that pipe however its holder dies. As a subreaper we inherit whatever
//! daemonises, so nothing leaves the tree that is counted and killed.

use std::ffi::OsString;
use std::io::Read;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use anyhow::{Context, Result};
use ioduel_sys::tree;
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::identity::SELF;

/// Starts on the first byte of input. `grace` is the time between SIGTERM and SIGKILL.
pub fn run(command: &[OsString], grace: Duration) -> Result<ExitCode> {
    survive_signals()?;
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let (program, arguments) = command
        .split_first()
        .context("there is no command to run")?;
    io::stdin()
        .read_exact(&mut [0])
        .context("the worker hung up")?;
    let mut child = Command::new(program);
    if program == SELF {
        child.arg0("ioduel");
    }
    tree::on_our_death(&mut child, Signal::KILL);
    let child = child.args(arguments).stdin(Stdio::null()).spawn();
    let child =
        Pid::from_child(&child.with_context(|| format!("cannot run {}", program.display()))?);

    let us = std::process::id();
    let ender = thread::spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        thread::spawn(move || {
            if !grace.is_zero() {
                tree::signal(us, Signal::TERM);
                tree::signal(us, Signal::CONT);
                thread::sleep(grace);
            }
            loop {
                tree::signal(us, Signal::KILL);
                thread::sleep(Duration::from_millis(20));
            }
        });
    });
    let mut status = ExitStatus::default();
    loop {
        match rustix::process::wait(WaitOptions::empty()) {
            Ok(Some((pid, ended))) if pid == child => status = ExitStatus::from_raw(ended.as_raw()),
            Ok(_) | Err(Errno::INTR) => {}
            Err(_) => break,
        }
    }
    if !ender.is_finished() && status.signal().is_some() {
        ioduel_sys::console::say(format_args!("ended by {status}"));
    }
    Ok(ExitCode::from(
        status.code().unwrap_or(128 + status.signal().unwrap_or(0)) as u8,
    ))
}

/// Keeps SIGINT, SIGTERM and SIGHUP from ending this process. It installs handlers, since a signal
/// that is ignored would stay ignored in child processes.
pub fn survive_signals() -> io::Result<()> {
    [SIGINT, SIGTERM, SIGHUP]
        .into_iter()
        .try_for_each(|signal| signal_hook::flag::register(signal, Arc::default()).map(drop))
}
