//! What one worker's connections share.

use std::mem;
use std::num::NonZeroUsize;
use std::sync::Mutex;

use crate::feed::Feed;
use crate::files::Cache;
use crate::lock;
use crate::log::{Log, LogFile};
use crate::model::Family;
use crate::options::Commits;
use crate::server::Server;
use crate::upstream::{Link, Pool};
use crate::wake::{Door, Ear};

/// Subscribers hear something this often, or twice in an idle timeout if that is sooner.
const HEARTBEAT_MILLIS: u64 = 15_000;
/// The most that the pool of threads allows.
const MOST_THREADS: NonZeroUsize = NonZeroUsize::new(10_000).unwrap();

/// What one worker's connections share: upstream connections, the log, events and open files.
pub struct Hub {
    pub(crate) server: &'static Server,
    pub(crate) door: &'static Door,
    /// Its connections each have a thread, which blocks.
    pub(crate) blocks: bool,
    pub(crate) feed: &'static Feed,
    pub(crate) log: Option<Log>,
    pub(crate) cache: Cache,
    pools: Vec<Pool>,
    new_links: Mutex<Vec<Link>>,
    /// Rings when there are new links.
    pub(crate) ear: Ear,
}

impl Hub {
    pub(crate) fn new(
        server: &'static Server,
        index: usize,
        log: Option<LogFile>,
    ) -> &'static Self {
        let blocks = server.model.family == Family::Blocking;
        if blocks {
            // Calls share that pool, and their own limit is the one that must hold.
            blocking::set_max_blocking_threads(MOST_THREADS);
        }
        let door: &Door = Box::leak(Box::default());
        let pool = |upstream| Pool::new(upstream, server.upstreams.connections);
        Box::leak(Box::new(Self {
            server,
            door,
            blocks,
            feed: &server.feeds[index],
            log: log.map(|file| {
                Log::new(
                    file,
                    !server.options.is(Commits::Each),
                    &server.ledger.log_room,
                    Ear::new(door),
                )
            }),
            cache: Cache::new(server.workers),
            pools: server.upstreams.named.iter().map(pool).collect(),
            new_links: Mutex::default(),
            ear: Ear::new(door),
        }))
    }

    pub(crate) fn pool(&self, name: &str) -> Option<&Pool> {
        self.pools.iter().find(|pool| pool.upstream.name == name)
    }

    /// Leaves a link for the worker's loop to connect and run.
    pub(crate) fn add_link(&self, link: Link) {
        lock(&self.new_links).push(link);
        self.ear.bell().ring();
    }

    pub(crate) fn take_new_links(&self) -> Vec<Link> {
        self.ear.heard();
        mem::take(&mut lock(&self.new_links))
    }

    /// Ends the calls that are past their time, looks after the subscribers, and closes stale files.
    pub(crate) fn sweep(&self) {
        self.pools.iter().for_each(Pool::sweep);
        self.feed.sweep(
            HEARTBEAT_MILLIS.min(self.server.idle_millis / 2),
            self.server.is_draining(),
        );
        self.cache.sweep();
    }
}
