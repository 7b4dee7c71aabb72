//! What one worker's connections share.

use std::mem;
use std::num::NonZeroUsize;
use std::sync::Mutex;

use crate::lock;
use crate::server::Server;
use crate::upstream::{Link, Pool};
use crate::wake::{Door, Ear};

/// The most that the pool of threads allows.
const MOST_THREADS: NonZeroUsize = NonZeroUsize::new(10_000).unwrap();

/// One worker's pools of upstream connections, and the way in which its connections are woken.
pub struct Hub {
    pub(crate) server: &'static Server,
    pub(crate) door: &'static Door,
    /// Its connections each have a thread, which blocks.
    pub(crate) blocks: bool,
    pools: Vec<Pool>,
    new_links: Mutex<Vec<Link>>,
    /// Rings when there are new links.
    pub(crate) ear: Ear,
}

impl Hub {
    pub(crate) fn new(server: &'static Server, blocks: bool) -> &'static Self {
        if blocks {
            // Calls share that pool, and their own limit is the one that must hold.
            blocking::set_max_blocking_threads(MOST_THREADS);
        }
        let door = Box::leak(Box::default());
        let pool = |upstream| Pool::new(upstream, server.upstreams.connections);
        Box::leak(Box::new(Self {
            server,
            door,
            blocks,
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

    /// Ends the calls that are past their time.
    pub(crate) fn sweep(&self) {
        self.pools.iter().for_each(Pool::sweep);
    }
}
