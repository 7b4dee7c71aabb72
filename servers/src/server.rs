//! What the workers share, and what each one is given.

use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::Sender;
use std::time::Duration;

use anyhow::ensure;
use ioduel_common::{Connection, Context, Event, Handler, Output, Routes};
use ioduel_sys::cpus::CpuList;

use crate::files::Root;
use crate::listen::AcceptLock;
use crate::model::{Model, Options};
use crate::{ServeArgs, clock};

pub(crate) struct Server {
    pub handler: &'static dyn Handler,
    pub model: &'static Model,
    pub options: Options,
    pub workers: usize,
    pub cpus: CpuList,
    pub root: Root,
    pub inline_files: bool,
    /// With `--floor`, what each read is answered with.
    pub floor: Option<Vec<u8>>,
    pub idle_millis: u64,
    pub header_millis: u64,
    /// A signal has asked the server to stop.
    pub draining: AtomicBool,
    /// Workers that watch their own connections, and may still owe a reply.
    pub holds: AtomicUsize,
}

impl Server {
    pub fn new(
        args: &ServeArgs,
        model: &str,
        handler: &'static dyn Handler,
    ) -> anyhow::Result<&'static Self> {
        let (model, options) = Model::parse(model)?;
        let allowed = CpuList::of(None)?;
        let cpus = args.cpus.clone().unwrap_or_else(|| allowed.clone());
        let pinned = cpus.pin(None).is_ok() && CpuList::of(None)? == cpus;
        ensure!(
            pinned,
            "--cpus {cpus} names a CPU that this process cannot use; it has {allowed}"
        );
        let default_workers = if model.one_connection_per_worker() {
            64
        } else {
            cpus.0.len()
        };
        Ok(Box::leak(Box::new(Self {
            handler,
            model,
            workers: args.workers.map_or(default_workers, |count| count as usize),
            cpus,
            root: Root::new(args.root.as_deref())?,
            inline_files: !options.is("files", "offload"),
            floor: args.floor.then(plaintext_reply),
            options,
            idle_millis: args.idle_timeout.as_millis() as u64,
            header_millis: args.header_timeout.as_millis() as u64,
            draining: AtomicBool::new(false),
            holds: AtomicUsize::new(0),
        })))
    }

    /// Whether several workers accept from one socket. A multishot accept never gives up its
    /// place at the head of that socket's queue, so its worker would get every connection.
    pub fn shares_listener(&self) -> bool {
        self.workers > 1
            && self
                .options
                .get("accept")
                .is_some_and(|accept| accept != "reuseport")
    }

    /// How often expired connections are looked for.
    pub fn sweep_period(&self) -> Duration {
        Duration::from_millis((self.idle_millis.min(self.header_millis) / 4).clamp(10, 1000))
    }
}

fn plaintext_reply() -> Vec<u8> {
    let (date, mut out) = (clock::date(clock::millis()), Output::default());
    let request = Event::Data(b"GET /plaintext HTTP/1.1\r\nHost: floor\r\n\r\n");
    Connection::default().advance(
        request,
        &mut out,
        &Context {
            handler: &Routes,
            date: &date,
            draining: false,
        },
    );
    out.slices().concat()
}

pub(crate) struct Worker {
    pub server: &'static Server,
    /// Blocking, as made. A model that polls it sets it nonblocking.
    pub listener: TcpListener,
    pub lock: Option<AcceptLock>,
    pub ready: Ready,
}

pub(crate) struct Ready(pub Sender<String>);

impl Ready {
    /// Says that this worker accepts now, and with which settings of its own.
    pub fn report(self, settings: impl ToString) {
        let _ = self.0.send(settings.to_string());
    }
}
