//! All that a worker can be told: each order's fields, the type of its reply, and what it does.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use ioduel_load::{Engine, Fetched, Generator, Request, Spec, Totals, Turn};
use ioduel_results::secrets::{self, Secrets};
use ioduel_results::{Costs, Memory, Profile, Tally, Tls};
use ioduel_tls::Offer;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::copies::Copies;
use super::data::{self, DirectIo};
use super::file_system::FileSystem;
use super::launch::Launch;
use super::resources::{Id, Resources};
use super::server::{Server, Stopped};
use super::startup::Started;
use super::{build, engine, reach, setup};
use crate::models::Listing;
use crate::scenario::FileSet;
use crate::system::tax::{self, SyscallTax};
use crate::system::{CoreCounters, disk, doctor, overheads};
use crate::system::{Host, tcp_counter};
use ioduel_results::{Cores, Machine};
use ioduel_sys::cpus::CpuList;

/// A request from the coordinator to a worker, with the type of the worker's reply.
pub trait Order: Into<Envelope> {
    type Reply: DeserializeOwned;
}

/// A turn as one load host saw it.
#[derive(Deserialize, Serialize)]
pub struct LoadReport {
    pub totals: Totals,
    pub syn_retransmits: Option<u64>,
    pub cores: Option<Cores>,
}

/// The disk that the servers' logs go to.
#[derive(Deserialize, Serialize)]
pub struct LogDisk {
    pub system: FileSystem,
    pub free_bytes: u64,
    /// The time of a bare write and sync of one record.
    pub sync_micros: f64,
}

macro_rules! orders {
    (
        |$held:ident|
        $($(#[$doc:meta])* $name:ident $(($($field:ident: $type:ty),*))? -> $reply:ty $body:block)*
    ) => {
        $(
            $(#[$doc])*
            pub struct $name $(($(pub $type),*))?;

            impl Order for $name {
                type Reply = $reply;
            }

            impl From<$name> for Envelope {
                fn from($name $(($($field),*))?: $name) -> Self {
                    Self::$name $(($($field),*))?
                }
            }
        )*

        /// Any order, in the form that is serialized and sent to the worker.
        #[derive(Deserialize, Serialize)]
        pub enum Envelope {
            $($name $(($($type),*))?,)*
        }

        impl Envelope {
            pub(super) fn obey(self, $held: &mut Resources) -> Result<serde_json::Value> {
                Ok(match self {
                    $(Self::$name $(($($field),*))? => serde_json::to_value::<$reply>($body)?,)*
                })
            }
        }
    };
}

orders! {
    |held|

    DescribeHost -> Host { Host::read()? }
    Ping -> () {}
    /// Gives the worker the values of the placeholders in the orders to come.
    ImportSecrets(given: Secrets) -> () { secrets::import(given) }

    /// Asks what on this host would spoil a run on this many CPUs.
    Disturbances(cpus: usize) -> Vec<String> { doctor::disturbances(cpus)? }

    /// Asks what share of these CPUs' time is in use over the next 50 ms.
    Watch(cpus: Vec<usize>) -> f64 {
        const WATCH: Duration = Duration::from_millis(50);
        let cpus = CpuList(cpus);
        let (before, (), after) = (CoreCounters::read(&cpus), thread::sleep(WATCH), CoreCounters::read(&cpus));
        let busy = after.zip(before).map_or(0.0, |(after, before)| after.since(&before).busy_seconds);
        busy / WATCH.as_secs_f64() / cpus.0.len() as f64
    }

    // The server's side.
    MeasureOverheads(cpu: usize, other: Option<usize>) -> Machine { overheads::measure(cpu, other)? }
    CalibrateTax(wanted: Duration, cpu: usize) -> SyscallTax { tax::calibrate(wanted, cpu)? }

    /// Opens a port for [`RoundTrip`], until the run is prepared.
    Listen(reached_at: IpAddr) -> u16 {
        let listener = TcpListener::bind((reach::listen_ip(reached_at)?, 0))?;
        held.listener.insert(listener).local_addr()?.port()
    }
    /// Finds or generates the files to serve. The reply describes their file system, if there are
    /// any.
    Prepare(root: Option<PathBuf>, sets: Vec<FileSet>) -> Option<FileSystem> {
        held.listener = None;
        held.files.prepare(root, &sets)?
    }
    /// Makes the data file. The reply describes its file system.
    MakeData(size: u64) -> (FileSystem, DirectIo) {
        let (path, system, direct) = data::make(size)?;
        held.files.data = Some(path);
        (system, direct)
    }
    /// Keeps the replies that the models are to answer with, in place of any earlier ones.
    KeepCopies(copies: Copies) -> () { held.files.copies = Some(copies.keep()?) }
    DescribeModel(program: PathBuf, name: String) -> Listing { build::listing(&program, &name)? }
    /// Makes the folder for logs, and times a bare write and sync of `length` bytes there.
    PrepareLog(parent: Option<PathBuf>, length: usize, cpu: usize) -> LogDisk {
        let folder = held.files.log_folder(parent)?;
        let space = rustix::fs::statvfs(folder)?;
        LogDisk {
            system: FileSystem::serving(folder),
            free_bytes: space.f_bavail.saturating_mul(space.f_frsize),
            sync_micros: overheads::on_cpu(cpu, || disk::sync_micros(folder, length))?,
        }
    }
    /// Makes the servers' certificate, and replies with it. Its key never leaves the server's host.
    MakeCertificate(addresses: Vec<IpAddr>) -> String { held.files.make_certificate(&addresses)? }
    Start(id: Id, launch: Box<Launch>) -> Started {
        let (server, started) = Server::start(&launch, &held.files)?;
        held.servers.insert(id, server);
        started?
    }
    /// Runs `--setup` for the server at this address, and replies with the headers that it printed.
    SetUp(command: String, address: SocketAddr) -> Vec<String> { setup::run(&command, address)? }
    /// Keeps a server running under its label, since its id may be another's in the next round.
    Park(id: Id, label: String) -> () { held.parked.extend(held.servers.remove(&id).map(|server| (label, server))) }
    Unpark(label: String, id: Id) -> () { held.servers.extend(held.parked.remove(&label).map(|server| (id, server))) }
    StopParked(label: String) -> () { held.parked.remove(&label); }
    /// Lets a server that was stopped between its turns run again.
    Resume(id: Id) -> () { held.server(id)?.resume() }
    /// Opens the window in which a server's costs are counted.
    Begin(id: Id) -> () {
        held.files.evict()?;
        held.server(id)?.begin()
    }
    End(id: Id) -> Costs { held.server(id)?.end()? }
    /// Asks what an upstream has spent since it was last asked.
    Spent(id: Id) -> Costs { held.server(id)?.spent()? }
    Weigh(id: Id) -> Memory { held.server(id)?.memory() }
    BeginSyscallCount(id: Id) -> () { held.server(id)?.begin_syscall_count()? }
    EndSyscallCount(id: Id) -> BTreeMap<String, f64> { held.server(id)?.end_syscall_count()? }
    BeginProfile(id: Id) -> () { held.server(id)?.begin_profile()? }
    EndProfile(id: Id) -> Profile { held.server(id)?.end_profile()? }
    Stop(id: Id) -> Stopped { held.servers.remove(&id).map(Server::stop).unwrap_or_default() }

    // The load's side.

    Resolve(name: String) -> IpAddr { reach::resolve(&name)? }
    RoundTrip(address: SocketAddr) -> Duration { reach::round_trip(address)? }
    /// Fetches a reply up to this many `times`, or only twice if it is slow.
    Fetch(address: SocketAddr, tls: Option<Offer>, request: Request, times: usize, timeout: Duration) -> Vec<Fetched> {
        reach::fetch(address, tls.as_ref(), &request, times, timeout)?
    }
    CopyReplies(address: SocketAddr, tls: Option<Offer>, mix: Vec<Request>, timeout: Duration) -> Copies {
        Copies::fetch(address, tls.as_ref(), &mix, timeout)?
    }
    ChooseEngine(rings: usize, connections: usize) -> Engine { engine::choose(rings, connections)? }
    Open(id: Id, spec: Spec) -> Engine {
        held.generators.insert(id, Generator::new(spec)?);
        held.generator(id)?.engine()
    }
    Connect(id: Id) -> Option<Tls> { held.generator(id)?.connect()? }
    RunTurn(id: Id, turn: Turn) -> LoadReport {
        let generator = held.generator(id)?;
        let cpus = CpuList(generator.cpus());
        let read = || (tcp_counter("TCPSynRetrans"), CoreCounters::read(&cpus));
        let (before, totals, after) = (read(), generator.turn(&turn)?, read());
        LoadReport {
            totals,
            syn_retransmits: after.0.zip(before.0).map(|(after, before)| after.saturating_sub(before)),
            cores: after.1.zip(before.1).map(|(after, before)| after.since(&before)),
        }
    }
    KeepAsUndisturbed(id: Id) -> () { held.generator(id)?.keep_as_undisturbed()? }
    Take(id: Id, tally: usize) -> Tally { held.generator(id)?.take(tally) }
    Close(id: Id) -> () { held.generators.remove(&id); }
}
