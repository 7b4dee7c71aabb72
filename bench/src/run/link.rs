//! The coordinator's end of one worker.

use std::fmt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::RecvTimeoutError;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use serde::de::DeserializeOwned;
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::worker::{self, GREETING, Order, SILENCE, Tail, Wire};

/// Long enough to type a passphrase, or for a scheduler to start a step.
const LAUNCH_LIMIT: Duration = Duration::from_secs(60);

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// The first signal ends the run in good order; a second ends the process.
pub fn catch_interrupts() -> std::io::Result<()> {
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, Arc::clone(&INTERRUPTED))?;
        signal_hook::flag::register(signal, Arc::clone(&INTERRUPTED))?;
    }
    Ok(())
}

/// What ends the whole run. Any other error costs one cell.
#[derive(Debug)]
pub enum Abort {
    Interrupted,
    Lost(String),
}

impl fmt::Display for Abort {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Interrupted => "interrupted",
            Self::Lost(how) => how,
        })
    }
}

impl std::error::Error for Abort {}

pub struct Link {
    pub name: String,
    child: Child,
    wire: Option<Wire>,
    stderr: Tail,
}

impl Link {
    pub fn local(name: &str) -> Result<Self> {
        let link = Self::spawn(
            name,
            Command::new(worker::SELF).arg0("ioduel").arg("worker"),
        )?;
        link.greeting().map(|_| link)
    }

    /// `command` carries `ioduel worker --identify` to another host.
    pub fn remote(name: &str, command: &mut Command) -> Result<Self> {
        let link = Self::spawn(name, command)?;
        let here = std::env::current_exe().unwrap_or_default();
        let remedy = format!(
            "copy {} to a folder on its PATH, or name it with --remote-ioduel",
            here.display()
        );
        let theirs = link
            .greeting()
            .map_err(|error| match error.downcast_ref() {
                Some(Abort::Interrupted) => error,
                _ => anyhow!("{error}\nIf ioduel is missing on {name}, {remedy}."),
            })?;
        let ours = worker::identity()?;
        if theirs != ours {
            bail!("{name} has a different build of ioduel ({theirs}, and here {ours}); {remedy}");
        }
        Ok(link)
    }

    fn spawn(name: &str, command: &mut Command) -> Result<Self> {
        let child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn();
        let mut child =
            child.with_context(|| format!("cannot run {}", command.get_program().display()))?;
        let (Some(input), Some(output), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            unreachable!("all three are piped");
        };
        Ok(Self {
            name: name.to_owned(),
            child,
            wire: Some(Wire::new(output, input)),
            stderr: Tail::follow(stderr),
        })
    }

    /// A login shell may print before the worker does.
    fn greeting(&self) -> Result<String> {
        let start = Instant::now();
        while start.elapsed() < LAUNCH_LIMIT {
            if let Some((_, identity)) = self.line(LAUNCH_LIMIT)?.split_once(GREETING) {
                return Ok(identity.trim().to_owned());
            }
        }
        bail!("something else answered for {LAUNCH_LIMIT:?}")
    }

    fn line(&self, patience: Duration) -> Result<String, Abort> {
        let deadline = Instant::now() + patience;
        loop {
            let line = self
                .wire
                .as_ref()
                .map_or(Err(RecvTimeoutError::Disconnected), |wire| {
                    wire.receive(Duration::from_millis(250))
                });
            return match line {
                _ if INTERRUPTED.load(Ordering::Relaxed) => Err(Abort::Interrupted),
                Ok(line) => Ok(line),
                Err(RecvTimeoutError::Timeout) if Instant::now() < deadline => continue,
                Err(RecvTimeoutError::Timeout) => Err(Abort::Lost(format!(
                    "lost {}: it was silent for {patience:?}",
                    self.name
                ))),
                Err(RecvTimeoutError::Disconnected) => Err(Abort::Lost(
                    format!(
                        "lost {}: its worker ended. {}",
                        self.name,
                        self.stderr.last_words()
                    )
                    .trim()
                    .to_owned(),
                )),
            };
        }
    }

    /// A failure to send shows in the reply that does not come.
    pub fn send(&self, order: &Order) -> Result<()> {
        let line = serde_json::to_string(order)?;
        let _ = self.wire.as_ref().map(|wire| wire.sender().send(line));
        Ok(())
    }

    pub fn receive<T: DeserializeOwned>(&self) -> Result<T> {
        loop {
            let line = self.line(SILENCE)?;
            if !line.is_empty() {
                let reply = serde_json::from_str::<Result<T, String>>(&line);
                let reply = reply.map_err(|error| {
                    Abort::Lost(format!("lost {}: its reply is garbled: {error}", self.name))
                })?;
                return reply.map_err(|why| anyhow!(why));
            }
        }
    }

    pub fn call<T: DeserializeOwned>(&self, order: Order) -> Result<T> {
        self.send(&order)?;
        self.receive()
    }

    /// The quickest of a few round trips to the worker.
    pub fn round_trip(&self) -> Result<Duration> {
        let mut best = Duration::MAX;
        for _ in 0..5 {
            let start = Instant::now();
            self.call::<()>(Order::Ping)?;
            best = best.min(start.elapsed());
        }
        Ok(best)
    }
}

impl Drop for Link {
    /// Hangs up, and gives the worker time to clear up. Over a cut link the launcher never hears back.
    fn drop(&mut self) {
        self.wire = None;
        let deadline = Instant::now() + Duration::from_secs(3);
        while matches!(self.child.try_wait(), Ok(None)) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(2));
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
