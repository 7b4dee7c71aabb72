//! Waits until a server is ready, and says as soon as possible why it will not be.

use std::net::{SocketAddr, TcpStream, UdpSocket};
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use ioduel_load::{OtherProtocol, Target};
use ioduel_results::format;
use ioduel_sys::proc::ProcessStat;
use ioduel_tls::CertificateError;
use serde::{Deserialize, Serialize};

use super::build::version;
use super::launch::Launch;
use super::listeners::Listeners;
use super::processes::Guarded;
use super::ready::{self, Announced};
use crate::system::Snapshot;

const START_LIMIT: Duration = Duration::from_secs(30);
/// A server that has been idle on another port for this long is not going to open ours.
const WRONG_PORT_LIMIT: Duration = Duration::from_secs(2);
/// How often the ports of a server that is not ready are looked at.
const GLANCE: Duration = Duration::from_millis(200);
/// `EX_UNAVAILABLE`: how an external says that it is not installed.
const UNAVAILABLE: i32 = 69;
const NOT_INSTALLED: &str = "it is not installed; its file in the run's logs/ folder says more";
const NOT_OURS: &str =
    "the process that listens is not one that its command started, as with `docker run`";
const NOT_FOUND: &str =
    "the process that serves its port is another user's, or is behind a port forwarder";
const ANOTHER_HOST: &str = "it runs on another host, which --server-host would reach";

/// The outcome of starting a server: it is ready, or it cannot run on this host.
#[derive(Deserialize, Serialize)]
pub enum Started {
    Ready(Ready),
    Unavailable(String),
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Ready {
    pub address: SocketAddr,
    pub settings: Option<String>,
    pub missing_features: Vec<String>,
    pub build: Option<String>,
    /// The replies that the server gave while its readiness was probed.
    pub probes: u64,
    pub costs_unknown: Option<String>,
}

impl Ready {
    fn at(address: SocketAddr) -> Self {
        Self {
            address,
            settings: None,
            missing_features: Vec::new(),
            build: None,
            probes: 0,
            costs_unknown: None,
        }
    }
}

pub fn await_model(server: &Guarded, address: SocketAddr, build: Option<&Path>) -> Result<Started> {
    let attempt = || {
        let announced =
            ready::read(&server.tail.text()).context("it has not said that it listens")?;
        Ok(match announced {
            Announced::Unavailable(reason) => Started::Unavailable(reason),
            Announced::Ready { port, settings } => Started::Ready(Ready {
                missing_features: settings
                    .iter()
                    .flat_map(|in_effect| in_effect.left_off())
                    .cloned()
                    .collect(),
                settings: settings.map(|in_effect| in_effect.to_string()),
                build: build.and_then(version),
                ..Ready::at(SocketAddr::new(address.ip(), port))
            }),
        })
    };
    repeat(Some(server), attempt, || Ok(()))
}

pub fn await_external(server: &Guarded, address: SocketAddr, launch: &Launch) -> Result<Started> {
    let mut ready = Ready::at(address);
    let attempt = || {
        launch.readiness.probe(address, &mut ready.probes)?;
        if launch.vet && !answers_itself(server, launch, &mut ready) {
            ready.costs_unknown = Some(NOT_OURS.to_owned());
        }
        Ok(Started::Ready(ready.clone()))
    };
    let mut glance = (Instant::now(), Snapshot::default());
    let check_port = || {
        // With `--ready`, the user has said that the start takes a while.
        if launch.readiness.needs_success || glance.0.elapsed() < GLANCE {
            return Ok(());
        }
        let (others, now) = (
            ports(server).unwrap_or_default(),
            Snapshot::take(&server.ids(), 1, &mut []),
        );
        let is_busy = now.since(&glance.1).cpu_seconds > 0.1 * WRONG_PORT_LIMIT.as_secs_f64();
        if others.is_empty() || others.contains(&address.port()) || is_busy {
            glance = (Instant::now(), now);
        }
        let others = format::few(others);
        ensure!(
            glance.0.elapsed() < WRONG_PORT_LIMIT,
            "it listens on port {others}, and not on the one that it was given; pass it {{port}} or $PORT, or start it yourself and give its URL"
        );
        Ok(())
    };
    repeat(Some(server), attempt, check_port)
}

/// Finds a service that is running already, and returns the processes that hold its port.
pub fn find(target: &Target, launch: &Launch) -> Result<(Vec<u32>, Started)> {
    let reachable = |address: &SocketAddr| {
        TcpStream::connect_timeout(address, launch.readiness.timeout).is_ok()
    };
    let address = target
        .addresses()
        .ok()
        .context("the host in its URL cannot be found")?
        .into_iter()
        .find(reachable);
    let mut ready =
        Ready::at(address.context("nothing listens at its URL; start the service first")?);
    let is_local = UdpSocket::bind((ready.address.ip(), 0)).is_ok();
    let pids = match launch.pid {
        Some(pid) => vec![
            ProcessStat::read(pid)
                .map(|_| pid)
                .ok_or_else(|| anyhow!("there is no process {pid}; check --pid"))?,
        ],
        None if is_local => {
            Listeners::read().map_or_else(Vec::new, |all| all.serving(ready.address))
        }
        None => Vec::new(),
    };
    let why = if is_local { NOT_FOUND } else { ANOTHER_HOST };
    ready.costs_unknown = pids.is_empty().then(|| why.to_owned());
    let attempt = || {
        launch.readiness.probe(ready.address, &mut ready.probes)?;
        Ok(Started::Ready(ready.clone()))
    };
    Ok((pids, repeat(None, attempt, || Ok(()))?))
}

/// The ports that the server listens on. `None` if one of its processes is closed to us.
fn ports(server: &Guarded) -> Option<Vec<u16>> {
    let (all, mut ports) = (Listeners::read()?, Vec::new());
    for pid in server.ids() {
        ports.extend(all.of(pid).ok()?.iter().map(SocketAddr::port));
    }
    Some(ports)
}

/// Whether the process that answers is one that the server's command started.
fn answers_itself(server: &Guarded, launch: &Launch, ready: &mut Ready) -> bool {
    if let Some(ports) = ports(server) {
        return ports.contains(&ready.address.port());
    }
    // The sockets cannot be seen, so check whether answering costs these processes CPU time.
    let snapshot = || Snapshot::take(&server.ids(), 1, &mut []);
    let before = snapshot();
    let _ = launch.readiness.probe(ready.address, &mut ready.probes);
    snapshot().since(&before).cpu_seconds > 0.0
}

/// Repeats `attempt`, whose error says what is still lacking, until `check` fails or time is up.
fn repeat(
    server: Option<&Guarded>,
    mut attempt: impl FnMut() -> Result<Started>,
    mut check: impl FnMut() -> Result<()>,
) -> Result<Started> {
    let start = Instant::now();
    loop {
        // A server that has exited may have announced why, so its output is awaited first.
        let exited =
            server.and_then(|server| server.exit_code().inspect(|_| drop(server.tail.whole())));
        match (attempt(), exited) {
            (Ok(started), _) => return Ok(started),
            (_, Some(UNAVAILABLE)) => return Ok(Started::Unavailable(NOT_INSTALLED.to_owned())),
            (_, Some(code)) => bail!("it exited with status {code} before it listened"),
            (Err(problem), None) if problem.is::<CertificateError>() => return Err(problem),
            (Err(ref problem), None)
                if let Some(other) = problem.downcast_ref::<OtherProtocol>() =>
            {
                bail!("{other}")
            }
            (Err(problem), None) => ensure!(
                start.elapsed() < START_LIMIT,
                "it was not ready within {START_LIMIT:?} ({problem:#})"
            ),
        }
        check()?;
        thread::sleep(Duration::from_millis(2).max(start.elapsed() / 50));
    }
}
