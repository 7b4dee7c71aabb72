//! The generator's threads, driven from outside as one.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use ioduel_results::{Tally, Tls};
use ioduel_tls::Connector;
use rustix::process::{Resource, getrlimit, setrlimit};

use super::engine::Clock;
use super::load_thread::LoadThread;
use super::schedule::Share;
use super::script::Script;
use super::{Arrivals, Engine, MILLISECOND, Nanos, SECOND, Spec, Totals, Turn};
use crate::early_end::EarlyEnd;

/// Time for several threads to wake, so that their arrivals interleave as planned.
const HEAD_START: Nanos = 2 * MILLISECOND;
/// Descriptors that a thread needs besides its connections.
const SPARE_DESCRIPTORS: usize = 20;

/// Work that a generator sends to one of its threads.
type Job = Box<dyn FnOnce(&mut LoadThread) + Send>;

/// The load generator: a handle to threads that run turns of load against one server. Connections
/// stay open between turns, while the threads sleep. Dropping it closes everything.
pub struct Generator {
    spec: Arc<Spec>,
    script: Arc<Script>,
    engine: Engine,
    clock: Clock,
    /// For each tally, the length of its scored turns since it was last taken.
    measured: HashMap<usize, Nanos>,
    jobs: Vec<Sender<Job>>,
    threads: Vec<JoinHandle<()>>,
}

impl Generator {
    /// Starts the threads and makes the idle sockets, but connects nothing.
    pub fn new(spec: Spec) -> Result<Generator> {
        spec.check()?;
        reserve_descriptors(spec.sockets() + spec.threads * SPARE_DESCRIPTORS)?;
        let script = Arc::new(Script::new(&spec));
        let connector = |offer| Connector::new(offer, spec.connections).map(Arc::new);
        let connector = spec.tls.as_ref().map(connector).transpose()?;
        let spec = Arc::new(spec);
        let start = |engine| Generator::start(&spec, &script, connector.as_ref(), engine);
        match spec.engine {
            Some(engine) => start(engine),
            None => start(Engine::Uring).or_else(|_| start(Engine::Epoll)),
        }
    }

    fn start(
        spec: &Arc<Spec>,
        script: &Arc<Script>,
        connector: Option<&Arc<Connector>>,
        engine: Engine,
    ) -> Result<Generator> {
        let clock = Clock::start();
        let mut generator = Generator {
            spec: spec.clone(),
            script: script.clone(),
            engine,
            clock,
            measured: HashMap::new(),
            jobs: Vec::new(),
            threads: Vec::new(),
        };
        for index in 0..spec.threads {
            let share = Share {
                index,
                threads: spec.threads,
            };
            let (spec, script, connector) = (spec.clone(), script.clone(), connector.cloned());
            let (jobs, inbox) = mpsc::channel::<Job>();
            let (report, started) = mpsc::channel();
            let run = move || match LoadThread::new(spec, script, connector, engine, share, clock) {
                Ok(mut thread) => {
                    let _ = report.send(Ok(()));
                    inbox.into_iter().for_each(|job| job(&mut thread));
                }
                Err(error) => _ = report.send(Err(error)),
            };
            let thread = thread::Builder::new()
                .name(format!("load-{index}"))
                .spawn(run);
            generator
                .threads
                .push(thread.context("cannot start a load thread")?);
            generator.jobs.push(jobs);
            started.recv().context("a load thread died")??;
        }
        Ok(generator)
    }

    /// The CPUs that its threads are kept on.
    pub fn cpus(&self) -> Vec<usize> {
        self.spec
            .cpus
            .iter()
            .copied()
            .take(self.spec.threads)
            .collect()
    }

    /// A count of replies that the threads add to while a turn runs, a few hundredths of a second late.
    pub fn live_replies(&self) -> Arc<AtomicU64> {
        Arc::clone(&self.script.live_replies)
    }

    pub fn engine(&self) -> Engine {
        self.engine
    }

    /// Opens the idle and keep-alive connections. A refusal is an error; a server that stops taking
    /// them is not, since the turns will show it. Returns what any TLS handshake agreed on.
    pub fn connect(&mut self) -> Result<Option<Tls>> {
        self.connect_in_order()
            .map_err(|error| match error.downcast_ref().map(io::Error::kind) {
                Some(io::ErrorKind::AddrNotAvailable) => {
                    error.context("this machine has no free local port or address")
                }
                _ => error,
            })
            .with_context(|| format!("cannot connect to {}", self.spec.address))
    }

    /// The slow subscribers are filled before any other subscriber is there to get the filler.
    fn connect_in_order(&self) -> Result<Option<Tls>> {
        let tls = self.on_each_thread(|thread| thread.try_handshake())?;
        self.on_each_thread(LoadThread::connect_slow_subscribers)?;
        self.on_each_thread(LoadThread::fill_slow_subscribers)?;
        self.on_each_thread(LoadThread::connect)?;
        Ok(tls.into_iter().flatten().next())
    }

    /// Runs one turn, and returns when each of its requests has a reply or an error.
    pub fn turn(&mut self, turn: &Turn) -> Result<Totals> {
        turn.check()?;
        ensure!(turn.mix < self.script.mixes.len(), "there is no such mix");
        (self.script.publishing.publishers).store(self.spec.threads, Ordering::Release);
        let together = turn.rate.is_some() && self.spec.threads > 1;
        let start = if together {
            self.clock.now() + HEAD_START
        } else {
            0
        };
        let even_rate = turn.rate.filter(|_| turn.arrivals == Arrivals::Uniform);
        let (is_scored, tally) = (!turn.unscored, turn.tally);
        let measured = self.measured.get(&tally).copied().unwrap_or(0);
        let (turn, early_end) = (turn.clone(), EarlyEnd::new());
        let mut total = Totals::default();
        for part in
            self.on_each_thread(move |thread| Ok(thread.turn(&turn, start, measured, early_end)?))?
        {
            total = total.beside(part);
        }
        // Each request stands for the gap that follows it, the last one too.
        if let Some(rate) = even_rate {
            total.seconds = total
                .seconds
                .max((total.replies + total.errors) as f64 / rate);
        }
        if is_scored {
            let length = (total.seconds * SECOND as f64).round() as Nanos;
            self.measured.insert(tally, measured + length);
        }
        Ok(total)
    }

    /// Marks the latest turn as one that the machine did not disturb.
    pub fn keep_as_undisturbed(&mut self) -> Result<()> {
        let keep = |thread: &mut LoadThread| {
            thread.client.keep_as_undisturbed();
            Ok(())
        };
        self.on_each_thread(keep).map(drop)
    }

    /// Everything that has been counted in one tally since it was last taken.
    ///
    /// # Panics
    /// If a load thread has panicked: its counts are lost.
    pub fn take(&mut self, tally: usize) -> Tally {
        let parts = self.on_each_thread(move |thread| Ok(thread.take(tally)));
        let measured = self.measured.remove(&tally).unwrap_or(0);
        let mut tally = Tally::default();
        parts
            .expect("taking a tally")
            .iter()
            .for_each(|part| tally.merge(part));
        tally.seconds = measured as f64 / SECOND as f64;
        tally
            .replies_per_second
            .resize((measured / SECOND) as usize, 0);
        tally
    }

    fn on_each_thread<R: Send + 'static>(
        &self,
        job: impl FnOnce(&mut LoadThread) -> Result<R> + Clone + Send + 'static,
    ) -> Result<Vec<R>> {
        let (sender, results) = mpsc::channel();
        for jobs in &self.jobs {
            let (job, sender) = (job.clone(), sender.clone());
            let _ = jobs.send(Box::new(move |thread| _ = sender.send(job(thread))));
        }
        drop(sender);
        let results: Vec<_> = results.into_iter().collect();
        ensure!(results.len() == self.jobs.len(), "a load thread died");
        results.into_iter().collect()
    }
}

impl Drop for Generator {
    fn drop(&mut self) {
        self.jobs.clear();
        for thread in self.threads.drain(..) {
            let _ = thread.join();
        }
    }
}

/// Makes sure that `count` more descriptors can be opened.
fn reserve_descriptors(count: usize) -> Result<()> {
    let open = fs::read_dir("/proc/self/fd").map_or(0, Iterator::count);
    let needed = (open + count) as u64;
    let mut limit = getrlimit(Resource::Nofile);
    let hard = limit.maximum.unwrap_or(u64::MAX);
    ensure!(
        needed <= hard,
        "the load needs {needed} file descriptors and the limit is {hard}: \
         use fewer connections, or raise `ulimit -Hn`"
    );
    limit.current = limit.maximum;
    setrlimit(Resource::Nofile, limit).context("cannot raise the limit on file descriptors")?;
    // Growing the table stalls a threaded process for milliseconds, so grow it off the clock.
    let _ = rustix::io::fcntl_dupfd_cloexec(io::stderr(), needed as i32 - 1);
    Ok(())
}
