//! What the workers share.

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::ensure;
use ioduel_common::protocol::{Context, Event, Output, Protocol};
use ioduel_common::{Handler, Routes};
use ioduel_sys::cpus::CpuList;
use ioduel_sys::units::Size;
use ioduel_tls::Acceptor;
use rustix::process::{Resource, getrlimit};

use crate::args::ServeArgs;
use crate::blocks::DataFile;
use crate::counters::Counters;
use crate::events::{Broker, Feed};
use crate::files::Root;
use crate::log::CommitPolicy;
use crate::model_info::{Ability, Family, ModelInfo};
use crate::options::{Accept, Commits, Files, Options, Reads, Writes};
use crate::scheduler::Scheduler;
use crate::upstream::Upstreams;
use crate::{certificate, clock};

const DEFAULT_PROCESSES: u32 = 64;
/// The most threads that the shared pool allows.
const MOST_POOL_THREADS: usize = 10_000;

/// One running server: its handler, its settings, and its state as a whole.
pub struct Server {
    /// The model's options.
    pub options: Options,
    /// How many threads each worker may use for file I/O. Give a runtime's own pool this limit.
    pub helper_threads: usize,
    pub(crate) handler: &'static dyn Handler,
    pub(crate) model: ModelInfo,
    pub(crate) workers: usize,
    pub(crate) cpus: CpuList,
    pub(crate) root: Root,
    pub(crate) data: Option<DataFile>,
    pub(crate) tls: Option<Acceptor>,
    pub(crate) upstreams: Upstreams,
    /// How files are really read, or `None` if the model cannot serve them.
    pub(crate) files: Option<Files>,
    pub(crate) cached_files: usize,
    pub(crate) pipe_size: usize,
    pub(crate) commits: CommitPolicy,
    /// Each worker's scheduler, by its index.
    pub(crate) schedulers: Vec<&'static Scheduler>,
    pub(crate) broker: Broker,
    /// With `--floor`, what each read is answered with.
    pub(crate) floor: Option<Vec<u8>>,
    pub(crate) idle_millis: u64,
    pub(crate) header_millis: u64,
    pub(crate) counters: &'static Counters,
    /// A signal has asked the server to stop.
    pub(crate) draining: AtomicBool,
}

impl Server {
    /// Keeps the calling thread on `--cpus`. Without `--workers`, there is a worker for each of them,
    /// or a fixed number of processes.
    pub(crate) fn new(
        args: &ServeArgs,
        model: ModelInfo,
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
        let asked = args
            .workers
            .or(model.has_processes.then_some(DEFAULT_PROCESSES));
        let workers = asked.map_or(cpus.0.len(), |count| count as usize);
        let helper_threads = args.helper_threads as usize;
        let pool_threads = match model.family {
            // Calls run on the pool too, and their own limit is the one that must hold.
            Family::Blocking => MOST_POOL_THREADS,
            _ => MOST_POOL_THREADS.min(helper_threads * workers),
        };
        blocking::set_max_blocking_threads(NonZeroUsize::try_from(pool_threads)?);

        let bytes = |Size(bytes)| bytes.try_into().unwrap_or(usize::MAX);
        let counters = Counters::new(
            bytes(args.upload_memory),
            bytes(args.reply_memory),
            bytes(args.read_memory),
        )?;
        let schedulers = (0..workers)
            .map(|_| &*Box::leak(Box::default()))
            .collect::<Vec<_>>();
        let feed = |&scheduler| Feed::start(scheduler, args.event_memory.0, counters);
        let tls = certificate::acceptor(args)?;
        let files = match options.get() {
            // A file that is to be encrypted has to be read into this process first.
            Some(Files::Sendfile | Files::Splice) if tls.is_some() => Files::Inline,
            files => files.unwrap_or(Files::Offload),
        };
        let data = (args.data.as_deref()).map(|path| DataFile::open(path, args.page_cache));
        let data = data.transpose()?;
        if let Some(data) = data.as_ref().filter(|_| options.is(Reads::Aio)) {
            data.check_for_aio()?;
        }
        let descriptors = getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX);
        Ok(Box::leak(Box::new(Self {
            helper_threads,
            handler,
            model,
            workers,
            cpus,
            root: Root::new(args.root.as_deref())?,
            data,
            tls,
            upstreams: Upstreams {
                named: args.upstream.clone(),
                timeout_millis: args.upstream_timeout.as_millis() as u64,
                connections: args.upstream_connections as usize,
            }
            .checked()?,
            files: model.abilities.contains(&Ability::Files).then_some(files),
            cached_files: u64::from(args.cached_files).min(descriptors / 4) as usize,
            pipe_size: bytes(args.pipe_size),
            commits: CommitPolicy {
                is_grouped: !options.is(Commits::Each),
                is_inline: options.is(Writes::Inline),
                most_in_flight: args.commits_in_flight as usize,
            },
            broker: Broker::new(schedulers.iter().map(feed).collect()),
            schedulers,
            floor: args.floor.then(|| plaintext_reply(counters)),
            options,
            idle_millis: args.idle_timeout.as_millis() as u64,
            header_millis: args.header_timeout.as_millis() as u64,
            counters,
            draining: AtomicBool::new(false),
        })))
    }

    /// Whether several workers accept from one socket. A multishot accept never gives up its
    /// place at the head of that socket's queue, so its worker would get every connection.
    pub fn shares_listener(&self) -> bool {
        self.workers > 1 && !matches!(self.options.get(), None | Some(Accept::Reuseport))
    }

    /// Whether it reads a data file with `O_DIRECT`.
    pub fn bypasses_page_cache(&self) -> bool {
        self.data.as_ref().is_some_and(|data| data.is_direct)
    }

    pub(crate) fn can(&self, ability: Ability) -> bool {
        self.model.abilities.contains(&ability)
    }

    /// Whether an event can reach every subscriber.
    #[inline]
    pub(crate) fn has_events(&self) -> bool {
        !self.model.has_processes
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

fn plaintext_reply(counters: &'static Counters) -> Vec<u8> {
    let context = Context {
        handler: &Routes,
        date: &clock::date(clock::millis()),
        uploads: &counters.upload_memory,
        draining: false,
        has_events: true,
        is_secure: false,
    };
    let request = Event::Data(b"GET /plaintext HTTP/1.1\r\nHost: floor\r\n\r\n");
    let mut out = Output::default();
    Protocol::default().advance(request, &mut out, &context);
    out.slices().concat()
}
