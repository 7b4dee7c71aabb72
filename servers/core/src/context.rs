//! What one worker's connections share.

use ioduel_common::protocol::ServerEvent;

use crate::blocks::BlockReads;
use crate::clock;
use crate::events::Feed;
use crate::files::Cache;
use crate::log::{Log, LogFile};
use crate::model_info::Ability;
use crate::options::Reads;
use crate::scheduler::Scheduler;
use crate::server::Server;
use crate::upstream::Pool;

/// Subscribers are sent something this often, or twice in an idle timeout if that is sooner.
const HEARTBEAT_MILLIS: u64 = 15_000;

/// One worker's upstream connections, log, subscribers and open files.
pub(crate) struct WorkerContext {
    pub server: &'static Server,
    pub scheduler: &'static Scheduler,
    pub feed: &'static Feed,
    pub log: Option<Log>,
    pub blocks: Option<BlockReads>,
    pub cache: Cache,
    pools: Vec<Pool>,
}

impl WorkerContext {
    /// The context of the worker at `index`, whose log is in `log_file`.
    pub fn new(server: &'static Server, index: usize, log_file: Option<LogFile>) -> &'static Self {
        let (scheduler, feed) = (server.schedulers[index], server.broker.feed(index));
        let (counters, upstreams) = (server.counters, &server.upstreams);
        let publish = Box::new(|event: &ServerEvent| server.broker.publish(event, feed));
        let pool = |upstream| Pool::new(upstream, upstreams.connections, scheduler, counters);
        let reads_in_flight = (!server.options.is(Reads::Inline)).then_some(server.helper_threads);
        Box::leak(Box::new(Self {
            server,
            scheduler,
            feed,
            log: log_file
                .map(|file| Log::start(file, server.commits, scheduler, counters, publish)),
            blocks: (server.data.as_ref().filter(|_| server.can(Ability::Blocks)))
                .map(|data| BlockReads::new(data, reads_in_flight, scheduler, counters)),
            cache: Cache::new(server.cached_files / server.workers, counters),
            pools: upstreams.named.iter().map(pool).collect(),
        }))
    }

    pub fn pool(&self, name: &str) -> Option<&Pool> {
        self.pools.iter().find(|pool| pool.upstream.name == name)
    }

    /// Does all that is due with time: timeouts, heartbeats, and closing stale files. Returns
    /// whether any connection has a reply in progress.
    pub fn sweep(&self) -> bool {
        self.pools.iter().for_each(Pool::sweep);
        let quiet_millis = HEARTBEAT_MILLIS.min(self.server.idle_millis / 2);
        self.feed.sweep(quiet_millis, self.server.is_draining());
        self.cache.sweep();
        self.scheduler.deadlines.sweep(clock::millis())
    }
}
