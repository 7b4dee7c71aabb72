//! The coordinator's end of one worker.

use std::marker::PhantomData;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

use ioduel_results::secrets;

use crate::run::error::{Error, Result};
use crate::run::interrupts;
use crate::worker::orders::{ImportSecrets, Order, Ping};
use crate::worker::{self, GREETING, LineChannel, SILENCE, Tail};

/// How long a worker may take to start: enough to type a passphrase, or for a scheduler to start a
/// step.
const LAUNCH_LIMIT: Duration = Duration::from_secs(60);

/// A worker process, local or on another host, and the pipes that carry orders to it.
pub struct Link {
    pub name: String,
    child: Child,
    wire: Option<LineChannel>,
    stderr: Tail,
}

impl Link {
    pub fn local(name: &str) -> Result<Self> {
        let link = Self::spawn(
            name,
            Command::new(worker::SELF).arg0("ioduel").arg("worker"),
        )?;
        link.greeting()?;
        link.call(ImportSecrets(secrets::export())).map(|()| link)
    }

    /// `command` carries `ioduel worker --identify` to another host.
    pub fn remote(name: &str, command: &mut Command) -> Result<Self> {
        let link = Self::spawn(name, command)?;
        let here = std::env::current_exe().unwrap_or_default();
        let remedy = format!(
            "copy {} to a folder on its PATH, or name it with --remote-ioduel",
            here.display()
        );
        let theirs = link.greeting().map_err(|error| match error {
            Error::Lost(how) => {
                Error::Lost(format!("{how}\nIf ioduel is missing on {name}, {remedy}."))
            }
            other => other,
        })?;
        let ours = worker::identity()
            .map_err(|error| Error::Failed(format!("cannot read this program: {error}")))?;
        if theirs != ours {
            return Err(Error::Failed(format!(
                "{name} has a different build of ioduel ({theirs}, and here {ours}); {remedy}"
            )));
        }
        link.call(ImportSecrets(secrets::export())).map(|()| link)
    }

    fn spawn(name: &str, command: &mut Command) -> Result<Self> {
        let child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn();
        let mut child = child.map_err(|error| {
            Error::Failed(format!(
                "cannot run {}: {error}",
                command.get_program().display()
            ))
        })?;
        let (Some(input), Some(output), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            unreachable!("all three are piped");
        };
        Ok(Self {
            name: secrets::without_password(name),
            child,
            wire: Some(LineChannel::new(output, input)),
            stderr: Tail::follow(stderr),
        })
    }

    /// Waits for the worker's greeting, and returns the build that it names. Earlier lines are
    /// skipped, as a login shell may print some.
    fn greeting(&self) -> Result<String> {
        let start = Instant::now();
        while start.elapsed() < LAUNCH_LIMIT {
            if let Some((_, identity)) = self.line(LAUNCH_LIMIT)?.split_once(GREETING) {
                return Ok(identity.trim().to_owned());
            }
        }
        Err(Error::Lost(format!(
            "something else answered for {LAUNCH_LIMIT:?}"
        )))
    }

    fn line(&self, patience: Duration) -> Result<String> {
        let mut left = patience;
        loop {
            left = left.saturating_sub(worker::SLICE);
            let line = self
                .wire
                .as_ref()
                .map_or(Err(RecvTimeoutError::Disconnected), |wire| {
                    wire.receive(worker::SLICE)
                });
            return match line {
                _ if interrupts::came() => Err(Error::Interrupted),
                Ok(line) => Ok(line),
                Err(RecvTimeoutError::Timeout) if !left.is_zero() => continue,
                Err(RecvTimeoutError::Timeout) => Err(Error::Lost(format!(
                    "lost {}: it was silent for {patience:?}",
                    self.name
                ))),
                Err(RecvTimeoutError::Disconnected) => Err(Error::Lost(
                    format!(
                        "lost {}: its worker ended. {}",
                        self.name,
                        worker::last_lines(&self.stderr.whole())
                    )
                    .trim()
                    .to_owned(),
                )),
            };
        }
    }

    /// Sends an order without waiting. A failure to send shows when the reply does not come.
    pub fn send<O: Order>(&self, order: O) -> Result<PendingReply<'_, O>> {
        let line = serde_json::to_string(&order.into())
            .map_err(|error| Error::Failed(error.to_string()))?;
        let _ = self.wire.as_ref().map(|wire| wire.sender().send(line));
        Ok(PendingReply(self, PhantomData))
    }

    pub fn call<O: Order>(&self, order: O) -> Result<O::Reply> {
        self.send(order)?.receive()
    }

    /// The shortest of a few round trips to the worker.
    pub fn round_trip(&self) -> Result<Duration> {
        let mut best = Duration::MAX;
        for _ in 0..5 {
            let start = Instant::now();
            self.call(Ping)?;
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

/// The reply to an order that has been sent. It must be received before the link's next one.
#[must_use]
pub struct PendingReply<'a, O>(&'a Link, PhantomData<O>);

impl<O: Order> PendingReply<'_, O> {
    pub fn receive(self) -> Result<O::Reply> {
        let Self(link, _) = self;
        loop {
            let line = link.line(SILENCE)?;
            if !line.is_empty() {
                let reply = serde_json::from_str::<std::result::Result<_, String>>(&line);
                let reply = reply.map_err(|error| {
                    Error::Lost(format!("lost {}: its reply is garbled: {error}", link.name))
                })?;
                return reply.map_err(Error::Failed);
            }
        }
    }
}
