//! What a front-end declares about itself.

use std::io;

use rustix::process::{Resource, getrlimit};

use crate::model_info::{Ability, Family, ModelInfo};
use crate::options::Choice;
use crate::ring::probe;
use crate::worker::Worker;

/// One way of serving, which a user can name. [`Model::new`] makes one.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Model {
    /// Its name, as in `ioduel serve NAME`.
    pub name: &'static str,
    /// How it waits.
    pub family: Family,
    /// What it asks of the kernel, in a phrase.
    pub mechanism: &'static str,
    /// The options that it takes.
    pub options: &'static [Choice],
    /// What it can do besides serving from memory.
    pub abilities: &'static [Ability],
    /// The model that differs from this one in its I/O model alone.
    pub twin: Option<&'static str>,
    /// What it cannot run without, besides the io_uring that its family may imply.
    pub needs: &'static [Need],
    /// How it is run, or `None` if this build leaves its runtime out.
    pub start: Option<Start>,
}

/// Something that is checked before a model starts, as its runtime would panic or hang.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Need {
    /// A limit on locked memory of this many KiB or more.
    LockedKib(u64),
    /// A ring's poll that completes many times (Linux 5.13).
    MultishotPoll,
}

impl Need {
    fn obstacle(self) -> Option<String> {
        match self {
            Self::LockedKib(kib) => (getrlimit(Resource::Memlock).current? < kib * 1024)
                .then(|| format!("it needs {kib} KiB of locked memory; raise `ulimit -l`")),
            Self::MultishotPoll => match probe::multishot_poll() {
                Ok(true) => None,
                Ok(false) => Some(
                    "this kernel's io_uring has no multishot poll; it needs Linux 5.13 or later"
                        .to_owned(),
                ),
                Err(error) => Some(probe::explain(&error)),
            },
        }
    }
}

/// How a model's workers are laid out, and the function that runs one. It returns only on failure.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Start {
    /// A thread each, on a core of its own where there are enough.
    PerCore(fn(Worker) -> io::Result<()>),
    /// A thread each, free to start more anywhere in the CPU set.
    Acceptors(fn(Worker) -> io::Result<()>),
    /// A process each, which serves one connection at a time.
    Processes(fn(Worker) -> io::Result<()>),
    /// The runtime starts its own threads.
    Pool(fn(Vec<Worker>) -> io::Result<()>),
}

impl Model {
    /// A model with no options and no abilities. `mechanism` says what it asks of the kernel, in a
    /// phrase.
    pub const fn new(name: &'static str, family: Family, mechanism: &'static str) -> Self {
        Self {
            name,
            family,
            mechanism,
            options: &[],
            abilities: &[],
            twin: None,
            needs: &[],
            start: None,
        }
    }

    /// Sets how it is run.
    #[must_use]
    pub const fn start(mut self, start: Start) -> Self {
        self.start = Some(start);
        self
    }

    /// Sets its options.
    #[must_use]
    pub const fn options(mut self, options: &'static [Choice]) -> Self {
        self.options = options;
        self
    }

    /// Sets its abilities.
    #[must_use]
    pub const fn abilities(mut self, abilities: &'static [Ability]) -> Self {
        self.abilities = abilities;
        self
    }

    /// Names the model that differs from it in its I/O model alone. A run compares the two.
    #[must_use]
    pub const fn twin(mut self, name: &'static str) -> Self {
        self.twin = Some(name);
        self
    }

    /// Sets what it cannot run without.
    #[must_use]
    pub const fn needs(mut self, needs: &'static [Need]) -> Self {
        self.needs = needs;
        self
    }

    /// Whether it needs io_uring.
    pub fn uses_ring(&self) -> bool {
        matches!(self.family, Family::Completion | Family::Hybrid)
    }

    /// Whether it needs a worker for every open connection.
    pub fn one_connection_per_worker(&self) -> bool {
        matches!(self.start, Some(Start::Processes(_)))
    }

    /// Why it cannot run here, with the remedy.
    pub fn obstacle(&self) -> Option<String> {
        self.usable_start().err()
    }

    pub(crate) fn info(&self) -> ModelInfo {
        ModelInfo {
            family: self.family,
            abilities: self.abilities,
            has_processes: self.one_connection_per_worker(),
        }
    }

    pub(crate) fn usable_start(&self) -> Result<Start, String> {
        let start = (self.start)
            .ok_or("this build leaves its runtime out; build with the default features")?;
        let ring = self.uses_ring().then(probe::obstacle).flatten();
        ring.or_else(|| self.needs.iter().find_map(|need| need.obstacle()))
            .map_or(Ok(start), Err)
    }
}
