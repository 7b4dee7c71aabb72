//! The ring settings of every model that lets us choose them.

use std::io;

use io_uring::IoUring;

use super::probe;
use crate::announcement::Settings;
use crate::options::{ModelOption, Preset, Sqpoll, Taskrun};
use crate::server::Server;

/// How to build a worker's ring, from its options and what this kernel has.
#[derive(Clone, Copy)]
pub struct Tuning {
    /// Submission and completion entries; `None` leaves the runtime's own.
    pub entries: Option<(u32, u32)>,
    /// When the kernel runs completion work.
    pub taskrun: Taskrun,
    /// What `taskrun` would be if the kernel had it.
    wanted: Taskrun,
}

/// Applies a [`Tuning`] to a ring builder of any version of the `io-uring` crate, and returns it.
/// The count of submission entries is left to whoever builds the ring.
#[macro_export]
macro_rules! tune {
    ($builder:expr, $tuning:expr) => {{
        let (mut builder, tuning) = ($builder, &$tuning);
        if let Some((_, completions)) = tuning.entries {
            builder.setup_cqsize(completions);
        }
        match tuning.taskrun {
            $crate::options::Taskrun::Defer => builder
                .setup_single_issuer()
                .setup_defer_taskrun()
                .setup_taskrun_flag(),
            $crate::options::Taskrun::Coop => builder.setup_coop_taskrun().setup_taskrun_flag(),
            $crate::options::Taskrun::Interrupt => &mut builder,
        };
        builder
    }};
}

impl Tuning {
    /// Works out the settings. A default that the kernel lacks gives way to the next best, but a
    /// value that the user chose is then an error.
    pub fn new(server: &Server) -> io::Result<Self> {
        let options = &server.options;
        let (stock, given) = (options.is(Preset::Stock), options.given());
        let default = options.get().filter(|_| !stock && !options.is(Sqpoll::On));
        let wanted = given.or(default).unwrap_or(Taskrun::Interrupt);
        let mut tuning = Self {
            entries: None,
            taskrun: wanted,
            wanted,
        };
        while tuning.taskrun != Taskrun::Interrupt
            && !probe::flags(&tune!(IoUring::builder(), tuning))?
        {
            let (next_best, since) = match tuning.taskrun {
                Taskrun::Defer => (Taskrun::Coop, "6.1"),
                _ => (Taskrun::Interrupt, "5.19"),
            };
            if given.is_some() {
                return Err(io::Error::other(format!(
                    "this kernel lacks taskrun={}; it needs Linux {since} or later",
                    wanted.name()
                )));
            }
            tuning.taskrun = next_best;
        }
        // Many workers share one allowance of locked memory, and share the connections too.
        let completions = (8192 / server.workers.next_power_of_two() as u32).max(512);
        tuning.entries = (!stock).then_some((completions.min(2048) / 2, completions));
        Ok(tuning)
    }

    /// What to report as in effect.
    pub fn settings(self) -> Settings {
        let mut settings = Settings::default().with_option(self.taskrun);
        if let Some((submissions, completions)) = self.entries {
            settings = settings.with("sq", submissions).with("cq", completions);
        }
        if self.taskrun != self.wanted {
            settings = settings.lacking(format!("{}={}", Taskrun::KEY, self.wanted.name()));
        }
        settings
    }
}
