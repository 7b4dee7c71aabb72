//! The options that follow a model's name, as in `epoll:trigger=level`. Each is an enum.

use anyhow::{Context, bail};

/// An option, whose values are the variants of the implementing enum.
pub trait ModelOption: Copy + PartialEq + 'static {
    /// What stands before the `=`.
    const KEY: &'static str;
    /// Every value, with what stands for it after the `=`.
    const VALUES: &'static [(Self, &'static str)];

    /// The value of this name.
    fn named(name: &str) -> Option<Self> {
        let known = Self::VALUES.iter().find(|known| known.1 == name);
        known.map(|known| known.0)
    }

    /// What stands for this value.
    fn name(self) -> &'static str {
        let known = Self::VALUES.iter().find(|known| known.0 == self);
        known.expect("every value is listed").1
    }
}

/// What an option and its values mean, for the manual.
pub struct Description {
    /// What stands before the `=`.
    pub key: &'static str,
    /// What it decides.
    pub about: &'static str,
    /// Each value, with what it does; that is empty where the name says it.
    pub values: &'static [(&'static str, &'static str)],
}

macro_rules! model_options {
    ($(#[doc = $doc:literal] $option:ident = $key:literal {
        $($(#[doc = $value_doc:literal])? $value:ident = $name:literal,)*
    })*) => {
        $(
            #[doc = $doc]
            #[derive(Clone, Copy, Debug, PartialEq)]
            pub enum $option {
                $(#[doc = concat!("`", $key, "=", $name, "`" $(, $value_doc)?)] $value,)*
            }

            impl ModelOption for $option {
                const KEY: &'static str = $key;
                const VALUES: &'static [(Self, &'static str)] = &[$((Self::$value, $name),)*];
            }
        )*

        /// Every option of the built-in models.
        pub const DESCRIPTIONS: &[Description] = &[$(Description {
            key: $key,
            about: $doc,
            values: &[$(($name, concat!($($value_doc)?)),)*],
        }),*];
    };
}

model_options! {
    /// How connections are dealt to workers.
    Accept = "accept" {
        /// gives each worker a listener.
        Reuseport = "reuseport",
        /// shares one listener, which wakes every worker.
        Herd = "herd",
        /// shares one listener, which wakes one worker.
        Exclusive = "exclusive",
        /// shares one listener, which only the holder of a lock waits on.
        Lock = "lock",
    }
    /// Whether a connection is accepted only with its first data.
    DeferAccept = "defer-accept" { Off = "off", On = "on", }
    /// Who reads a file that is served.
    Files = "files" {
        /// uses the model's own file I/O: a pool of threads, or the ring. `epoll`, `poll` and `select` first try the page cache with `RWF_NOWAIT`, as a ring does.
        Offload = "offload",
        /// calls `pread` on the worker.
        Inline = "inline",
        /// does the same on files that it keeps open, and opens each again after 750 ms.
        Cached = "cached",
        /// has the kernel send it with `sendfile`. Over TLS it is `inline`.
        Sendfile = "sendfile",
        /// has the kernel send it with `splice`, through a pipe. Over TLS it is `inline`.
        Splice = "splice",
    }
    /// Who writes and syncs the log.
    Writes = "writes" {
        /// uses the model's own file I/O.
        Offload = "offload",
        /// does it on the worker.
        Inline = "inline",
    }
    /// Who reads blocks of the data file.
    Reads = "reads" {
        /// uses the model's own file I/O, as `files=offload` does, for all blocks at once.
        Offload = "offload",
        /// calls `pread` on the worker, for one block after another.
        Inline = "inline",
        /// uses Linux AIO, for all blocks at once. It needs `--page-cache off`.
        Aio = "aio",
    }
    /// How many records one sync is for.
    Commits = "commit" {
        /// makes one sync for all the records that wait, up to about 1 MiB.
        Group = "group",
        /// makes one sync for each record.
        Each = "each",
    }
    /// Whether a runtime gets our settings or its own defaults.
    Preset = "tuning" { Best = "best", Stock = "stock", }
    /// Whether epoll reports that a socket became ready, or that it is.
    Trigger = "trigger" { Edge = "edge", Level = "level", }
    /// In what order a readiness loop serves the connections that are ready.
    Phases = "phases" {
        /// receives from up to 16 of them, then handles all of those, then sends.
        On = "on",
        /// serves one connection at a time.
        Off = "off",
    }
    /// How long a busy worker waits for more requests, so that one wake-up serves several.
    MinWait = "min-wait" { Off = "off", Micros50 = "50us", Micros100 = "100us", Micros200 = "200us", }
    /// When the kernel runs a ring's completion work.
    Taskrun = "taskrun" {
        /// runs it when the worker waits.
        Defer = "defer",
        /// runs it at the worker's next system call.
        Coop = "coop",
        /// runs it at once.
        Interrupt = "interrupt",
    }
    /// Whether one accept, or one receive, completes many times.
    Multishot = "multishot" { Off = "off", On = "on", }
    /// Whether the kernel picks a receive's buffer from a shared ring of them.
    Buffers = "buffers" { Off = "off", On = "on", }
    /// Whether sockets are in the ring's own table, and not the process's.
    Direct = "direct" { Off = "off", On = "on", }
    /// Whether a kernel thread polls for submissions.
    Sqpoll = "sqpoll" { Off = "off", On = "on", }
}

/// An option as one model offers it. Take one of the constants, or make up your own
/// and read it with [`Options::value`].
#[derive(Clone, Copy, Debug)]
pub struct Choice {
    /// What stands before the `=`.
    pub key: &'static str,
    /// The values that the model takes, its default first.
    pub values: &'static [&'static str],
}

/// The [`Choice`] of these values, the default first: `choice!(Trigger: Edge, Level)`.
#[doc(hidden)]
#[macro_export]
macro_rules! choice {
    ($option:ident: $($value:ident),+) => {
        const { $crate::options::Choice {
            key: <$option as $crate::options::ModelOption>::KEY,
            values: &[$(
                <$option as $crate::options::ModelOption>::VALUES[$option::$value as usize].1
            ),+],
        } }
    };
}

impl Choice {
    /// `accept=reuseport|herd`, for a model that waits for its listener to be ready.
    pub const ACCEPT_WHEN_READY: Self = choice!(Accept: Reuseport, Herd);
    /// `accept=reuseport|exclusive`, for a model that accepts through a ring.
    pub const ACCEPT_ON_RING: Self = choice!(Accept: Reuseport, Exclusive);
    /// `defer-accept=off|on`, which needs nothing of a front-end.
    pub const DEFER_ACCEPT: Self = choice!(DeferAccept: Off, On);
    /// `tuning=best|stock`, as [`Tuning`](crate::front_end::Tuning) reads it.
    pub const TUNING: Self = choice!(Preset: Best, Stock);
    /// `taskrun=defer|coop|interrupt`, which [`Tuning`](crate::front_end::Tuning) reads too.
    pub const TASKRUN: Self = choice!(Taskrun: Defer, Coop, Interrupt);
    /// `files=offload|inline|cached`, for a model with file I/O of its own.
    pub const FILES: Self = choice!(Files: Offload, Inline, Cached);
    /// `files=offload|inline|cached|sendfile|splice`, for a model that also implements `send_file`.
    pub const FILES_AND_TRANSFERS: Self = choice!(Files: Offload, Inline, Cached, Sendfile, Splice);
    /// `writes=offload|inline`, for a model with a log.
    pub const WRITES: Self = choice!(Writes: Offload, Inline);
    /// `reads=offload|inline`, for a model that reads blocks.
    pub const READS: Self = choice!(Reads: Offload, Inline);
    /// `commit=group|each`, for a model with a log.
    pub const COMMIT: Self = choice!(Commits: Group, Each);
}

/// What a user chose among a model's options.
#[derive(Clone, Debug)]
pub struct Options {
    choices: &'static [Choice],
    given: Vec<(&'static str, &'static str)>,
}

impl Options {
    /// Reads pairs of the form `KEY=VALUE`.
    pub fn parse<'a>(
        choices: &'static [Choice],
        pairs: impl Iterator<Item = &'a str>,
    ) -> anyhow::Result<Self> {
        let mut options = Self {
            choices,
            given: Vec::new(),
        };
        for pair in pairs {
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            let choice = choices.iter().find(|choice| choice.key == key);
            let &Choice { key, values } = choice.with_context(|| {
                let keys: Vec<_> = choices.iter().map(|choice| choice.key).collect();
                format!("it has no option `{key}`; it has {}", keys.join(", "))
            })?;
            let known = values.iter().find(|&&known| known == value);
            let value = known.with_context(|| {
                format!("`{key}` is one of {}, not `{value}`", values.join(", "))
            })?;
            if options.given_name(key).is_some() {
                bail!("`{key}` is given twice");
            }
            options.given.push((key, value));
        }
        if options.is(Sqpoll::On) && options.given::<Taskrun>().is_some() {
            bail!("sqpoll=on leaves task work to the kernel's thread, so taskrun cannot be chosen");
        }
        Ok(options)
    }

    /// The value, if the user chose one.
    pub fn given<O: ModelOption>(&self) -> Option<O> {
        O::named(self.given_name(O::KEY)?)
    }

    /// The value or its default; `None` if the model has no such option.
    pub fn get<O: ModelOption>(&self) -> Option<O> {
        O::named(self.value(O::KEY)?)
    }

    /// The value or the default of the option with this key, for an option of a front-end's own.
    pub fn value(&self, key: &str) -> Option<&'static str> {
        Some(self.pairs().find(|pair| pair.0 == key)?.1)
    }

    /// Whether the model has this option, with this value.
    pub fn is<O: ModelOption>(&self, value: O) -> bool {
        self.get() == Some(value)
    }

    /// The key and the value, chosen or default, of each of the model's options.
    pub fn pairs(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let pair = |&Choice { key, values }| (key, self.given_name(key).unwrap_or(values[0]));
        self.choices.iter().map(pair)
    }

    fn given_name(&self, key: &str) -> Option<&'static str> {
        let given = self.given.iter().find(|given| given.0 == key);
        given.map(|given| given.1)
    }
}
