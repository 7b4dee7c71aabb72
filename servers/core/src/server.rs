//! What the workers share.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::ensure;
use ioduel_common::protocol::{Context, Event, Output, Protocol};
use ioduel_common::{Handler, Routes};
use ioduel_sys::cpus::CpuList;
use ioduel_tls::Acceptor;

use crate::args::ServeArgs;
use crate::feed::Feed;
use crate::files::Root;
use crate::ledger::Ledger;
use crate::model::{Ability, Model};
use crate::options::{Accept, Files, Options, Writes};
use crate::upstream::Upstreams;
use crate::{certificate, clock};

const DEFAULT_PROCESSES: u32 = 64;

/// One running server: its handler, its settings, and its state as a whole.
pub struct Server {
    /// The model's options.
    pub options: Options,
    pub(crate) handler: &'static dyn Handler,
    pub(crate) workers: usize,
    pub(crate) cpus: CpuList,
    pub(crate) root: Root,
    pub(crate) tls: Option<Acceptor>,
    pub(crate) upstreams: Upstreams,
    pub(crate) model: Model,
    /// `None` if the model cannot serve files.
    pub(crate) files: Option<Files>,
    pub(crate) writes_inline: bool,
    /// One for each worker.
    pub(crate) feeds: Vec<Feed>,
    /// Held to publish, so that all subscribers get the events in one order.
    pub(crate) publishing: Mutex<()>,
    /// With `--floor`, what each read is answered with.
    pub(crate) floor: Option<Vec<u8>>,
    pub(crate) idle_millis: u64,
    pub(crate) header_millis: u64,
    pub(crate) ledger: &'static Ledger,
    /// A signal has asked the server to stop.
    pub(crate) draining: AtomicBool,
    /// Workers that sweep their own connections, and may still owe a reply.
    pub(crate) undrained_workers: AtomicUsize,
}

impl Server {
    /// Keeps the calling thread on `--cpus`. Without `--workers`, there is a worker for each of them,
    /// or a fixed number of processes.
    pub(crate) fn new(
        args: &ServeArgs,
        model: Model,
        options: Options,
        handler: &'static dyn Handler,
    ) -> anyhow::Result<&'static Self> {
        let allowed = CpuList::of(None)?;
        let cpus = args.cpus.clone().unwrap_or_else(|| allowed.clone());
        let pinned = cpus.pin(None).is_ok() && CpuList::of(None)? == cpus;
        ensure!(
            pinned,
            "--cpus {cpus} names a CPU that this process cannot use; it has {allowed}"
        );
        let processes = model
            .one_connection_per_worker()
            .then_some(DEFAULT_PROCESSES);
        let workers = args
            .workers
            .or(processes)
            .map_or(cpus.0.len(), |count| count as usize);
        let own_files = || options.get().unwrap_or(Files::Offload);
        let ledger = Ledger::new(args.upload_memory.0.try_into().unwrap_or(usize::MAX))?;
        Ok(Box::leak(Box::new(Self {
            handler,
            workers,
            cpus,
            root: Root::new(args.root.as_deref())?,
            tls: certificate::acceptor(args)?,
            upstreams: Upstreams {
                named: args.upstream.clone(),
                timeout_millis: args.upstream_timeout.as_millis() as u64,
                connections: args.upstream_connections as usize,
            }
            .checked()?,
            model,
            files: model.abilities.contains(&Ability::Files).then(own_files),
            writes_inline: options.is(Writes::Inline),
            feeds: (0..workers).map(|_| Feed::default()).collect(),
            publishing: Mutex::default(),
            floor: args.floor.then(|| plaintext_reply(ledger)),
            options,
            idle_millis: args.idle_timeout.as_millis() as u64,
            header_millis: args.header_timeout.as_millis() as u64,
            ledger,
            draining: AtomicBool::new(false),
            undrained_workers: AtomicUsize::new(0),
        })))
    }

    /// Whether several workers accept from one socket. A multishot accept never gives up its
    /// place at the head of that socket's queue, so its worker would get every connection.
    pub fn shares_listener(&self) -> bool {
        self.workers > 1 && !matches!(self.options.get(), None | Some(Accept::Reuseport))
    }

    pub(crate) fn can(&self, ability: Ability) -> bool {
        self.model.abilities.contains(&ability)
    }

    /// Whether an event can reach every subscriber.
    #[inline]
    pub(crate) fn has_events(&self) -> bool {
        !self.model.one_connection_per_worker()
    }

    #[inline]
    pub(crate) fn is_draining(&self) -> bool {
        self.draining.load(Ordering::Relaxed)
    }

    /// How often expired connections are looked for.
    pub(crate) fn sweep_period(&self) -> Duration {
        let mut period = self.idle_millis.min(self.header_millis) / 4;
        if !self.upstreams.named.is_empty() {
            period = period.min(self.upstreams.timeout_millis / 20);
        }
        Duration::from_millis(period.clamp(10, 1000))
    }
}

fn plaintext_reply(ledger: &'static Ledger) -> Vec<u8> {
    let context = Context {
        handler: &Routes,
        date: &clock::date(clock::millis()),
        uploads: &ledger.uploads,
        draining: false,
        has_events: true,
    };
    let request = Event::Data(b"GET /plaintext HTTP/1.1\r\nHost: floor\r\n\r\n");
    let mut out = Output::default();
    Protocol::default().advance(request, &mut out, &context);
    out.slices().concat()
}
