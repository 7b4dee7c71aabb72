//! The table of models. A new model is a module, a row here and a binary.

use std::io;

use anyhow::Context;

pub use crate::options::{Choice, Options};
use crate::server::Worker;
use crate::{blocking, readiness, ring_setup, uring};

pub struct Model {
    pub name: &'static str,
    pub family: &'static str,
    /// What it asks of the kernel.
    pub mechanism: &'static str,
    pub options: &'static [Choice],
    /// The model that differs from this one in its I/O model alone.
    pub twin: Option<&'static str>,
    /// `None` if its cargo feature is off.
    pub(crate) start: Option<Start>,
}

/// How a model's workers are laid out.
#[derive(Clone, Copy)]
pub(crate) enum Start {
    /// A thread each, on a core of its own where there are enough.
    PerCore(fn(Worker) -> io::Result<()>),
    /// A thread each, free to start more anywhere in the CPU set.
    Acceptors(fn(Worker) -> io::Result<()>),
    /// A process each.
    Processes(fn(Worker) -> io::Result<()>),
    /// The runtime starts its own threads.
    #[cfg(feature = "tokio")]
    Pool(fn(Vec<Worker>) -> io::Result<()>),
}

macro_rules! runtime {
    ($feature:literal, $layout:ident, $module:ident::$start:ident) => {
        cfg_select! {
            feature = $feature => { Some(Start::$layout(crate::runtime::$module::$start)) }
            _ => { None }
        }
    };
}

const DEFER_ACCEPT: Choice = ("defer-accept", &["off", "on"]);
const TUNING: Choice = ("tuning", &["best", "stock"]);
const TASKRUN: Choice = ("taskrun", &["defer", "coop", "interrupt"]);
const FILES_OFFLOAD: Choice = ("files", &["offload", "inline"]);
const FILES_INLINE: Choice = ("files", &["inline", "offload"]);
const ACCEPT_HERD: Choice = ("accept", &["reuseport", "herd"]);
const ACCEPT_RING: Choice = ("accept", &["reuseport", "exclusive"]);
const ACCEPT_POLL: Choice = ("accept", &["reuseport", "herd", "lock"]);
const ACCEPT_ANY: Choice = ("accept", &["reuseport", "herd", "exclusive", "lock"]);

pub static MODELS: &[Model] = &[
    Model {
        name: "tokio",
        family: "readiness",
        mechanism: "one edge-triggered epoll shared by work-stealing threads; recv and send",
        options: &[TUNING, FILES_OFFLOAD, DEFER_ACCEPT],
        twin: None,
        start: runtime!("tokio", Pool, tokio::start_pool),
    },
    Model {
        name: "tokio-local",
        family: "readiness",
        mechanism: "an edge-triggered epoll per core; recv and send",
        options: &[TUNING, FILES_OFFLOAD, ACCEPT_HERD, DEFER_ACCEPT],
        twin: None,
        start: runtime!("tokio", PerCore, tokio::start),
    },
    Model {
        name: "monoio-epoll",
        family: "readiness",
        mechanism: "an edge-triggered epoll per core; recv until EAGAIN, and send",
        options: &[TUNING, ACCEPT_HERD, DEFER_ACCEPT],
        twin: None,
        start: runtime!("monoio", PerCore, monoio::start_epoll),
    },
    Model {
        name: "compio-epoll",
        family: "readiness",
        mechanism: "an epoll per core, with each socket added and removed for every wait; recv and send",
        options: &[TUNING, FILES_OFFLOAD, ACCEPT_HERD, DEFER_ACCEPT],
        twin: None,
        start: runtime!("compio", PerCore, compio::start_epoll),
    },
    Model {
        name: "epoll",
        family: "readiness",
        mechanism: "a hand-written epoll loop per core; one recv and one send per request",
        options: &[
            ("trigger", &["edge", "level"]),
            FILES_INLINE,
            ACCEPT_ANY,
            DEFER_ACCEPT,
        ],
        twin: None,
        start: Some(Start::PerCore(readiness::start::<readiness::Epoll>)),
    },
    Model {
        name: "poll",
        family: "readiness",
        mechanism: "the same loop on poll, which hands the kernel every descriptor for each wait",
        options: &[FILES_INLINE, ACCEPT_POLL, DEFER_ACCEPT],
        twin: Some("epoll"),
        start: Some(Start::PerCore(readiness::start::<readiness::Poll>)),
    },
    Model {
        name: "select",
        family: "readiness",
        mechanism: "the same loop on select, with bit sets sized to the highest descriptor",
        options: &[FILES_INLINE, ACCEPT_POLL, DEFER_ACCEPT],
        twin: Some("epoll"),
        start: Some(Start::PerCore(readiness::start::<readiness::Select>)),
    },
    Model {
        name: "tokio-uring",
        family: "completion",
        mechanism: "ring READ and WRITE on a ring per core; sleeps in epoll on the ring's descriptor",
        options: &[
            TUNING,
            ("taskrun", &["coop", "interrupt"]),
            FILES_OFFLOAD,
            ACCEPT_RING,
            DEFER_ACCEPT,
        ],
        twin: None,
        start: runtime!("tokio-uring", PerCore, tokio_uring::start),
    },
    Model {
        name: "monoio",
        family: "completion",
        mechanism: "ring RECV and SEND on a ring per core, with a buffer per connection",
        options: &[TUNING, TASKRUN, FILES_OFFLOAD, ACCEPT_RING, DEFER_ACCEPT],
        twin: Some("monoio-epoll"),
        start: runtime!("monoio", PerCore, monoio::start),
    },
    Model {
        name: "compio",
        family: "completion",
        mechanism: "multishot accept, ring RECV and SEND on a ring per core",
        options: &[TUNING, TASKRUN, FILES_OFFLOAD, ACCEPT_RING, DEFER_ACCEPT],
        twin: Some("compio-epoll"),
        start: runtime!("compio", PerCore, compio::start),
    },
    Model {
        name: "uring",
        family: "completion",
        mechanism: "a hand-written ring per core: multishot accept and receive, provided buffers, direct descriptors",
        options: &[
            ("multishot", &["on", "off"]),
            ("buffers", &["on", "off"]),
            ("direct", &["on", "off"]),
            ("sqpoll", &["off", "on"]),
            TASKRUN,
            FILES_OFFLOAD,
            ACCEPT_RING,
            DEFER_ACCEPT,
        ],
        twin: Some("epoll"),
        start: Some(Start::PerCore(uring::start)),
    },
    Model {
        name: "glommio",
        family: "hybrid",
        mechanism: "rings per core wait (POLL_ADD), accept and read files; sockets use plain recv and send",
        options: &[TUNING, FILES_OFFLOAD, ACCEPT_RING, DEFER_ACCEPT],
        twin: None,
        start: runtime!("glommio", PerCore, glommio::start),
    },
    Model {
        name: "threads",
        family: "blocking",
        mechanism: "a new thread for each connection, blocked in recv and send",
        options: &[ACCEPT_ANY, DEFER_ACCEPT],
        twin: None,
        start: Some(Start::Acceptors(blocking::start_threads)),
    },
    Model {
        name: "prefork",
        family: "blocking",
        mechanism: "processes blocked in accept, each serving one connection at a time",
        options: &[
            ("accept", &["exclusive", "reuseport", "herd", "lock"]),
            DEFER_ACCEPT,
        ],
        twin: None,
        start: Some(Start::Processes(blocking::start_prefork)),
    },
];

impl Model {
    /// Reads `NAME[:OPTION=VALUE]...`.
    pub fn parse(text: &str) -> anyhow::Result<(&'static Model, Options)> {
        let mut parts = text.split(':');
        let name = parts.next().unwrap_or_default();
        let names = || {
            MODELS
                .iter()
                .map(|model| model.name)
                .collect::<Vec<_>>()
                .join(", ")
        };
        let model = MODELS.iter().find(|model| model.name == name);
        let model =
            model.with_context(|| format!("there is no model `{name}`; there are {}", names()))?;
        Ok((
            model,
            Options::parse(model.options, parts).with_context(|| format!("model {name}"))?,
        ))
    }

    pub fn uses_ring(&self) -> bool {
        matches!(self.family, "completion" | "hybrid")
    }

    /// Whether it needs a worker for every open connection.
    pub fn one_connection_per_worker(&self) -> bool {
        matches!(self.start, Some(Start::Processes(_)))
    }

    /// Why it cannot run here, with the remedy.
    pub fn obstacle(&self) -> Option<String> {
        if self.start.is_none() {
            return Some(
                "this build leaves its runtime out; build with the default features".to_owned(),
            );
        }
        self.uses_ring()
            .then(|| ring_setup::obstacle(self.name == "glommio"))
            .flatten()
    }
}
