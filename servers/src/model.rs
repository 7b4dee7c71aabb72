//! The table of models. A new model is a front-end, a row here and a binary.
//!
//! This module serves ioduel's own crates. Its items may change in any release.

use anyhow::Context;
use ioduel_servers_core::options::{
    Accept, Buffers, DeferAccept, Direct, Files, Multishot, Preset, Taskrun, Trigger,
};
pub use ioduel_servers_core::options::{Choice, Options, Sqpoll};
pub use ioduel_servers_core::{Announcement, Family, Model};
use ioduel_servers_core::{Need, Start, choice, readiness, uring};

use crate::front_ends::blocking;

macro_rules! runtime {
    ($feature:literal, $layout:ident, $module:ident::$start:ident) => {
        cfg_select! {
            feature = $feature => { Some(Start::$layout(crate::front_ends::$module::$start)) }
            _ => { None }
        }
    };
}

const DEFER_ACCEPT: Choice = choice!(DeferAccept: Off, On);
const TUNING: Choice = choice!(Preset: Best, Stock);
const TASKRUN: Choice = choice!(Taskrun: Defer, Coop, Interrupt);
const FILES_OFFLOAD: Choice = choice!(Files: Offload, Inline);
const FILES_INLINE: Choice = choice!(Files: Inline, Offload);
const ACCEPT_HERD: Choice = choice!(Accept: Reuseport, Herd);
const ACCEPT_RING: Choice = choice!(Accept: Reuseport, Exclusive);
const ACCEPT_POLL: Choice = choice!(Accept: Reuseport, Herd, Lock);
const ACCEPT_ANY: Choice = choice!(Accept: Reuseport, Herd, Exclusive, Lock);

/// Every model, by family.
pub static MODELS: &[Model] = &[
    Model {
        name: "tokio",
        family: Family::Readiness,
        mechanism: "one edge-triggered epoll shared by work-stealing threads; recv and send",
        options: &[TUNING, FILES_OFFLOAD, DEFER_ACCEPT],
        twin: None,
        needs: &[],
        start: runtime!("tokio", Pool, tokio::start_pool),
    },
    Model {
        name: "tokio-local",
        family: Family::Readiness,
        mechanism: "an edge-triggered epoll per core; recv and send",
        options: &[TUNING, FILES_OFFLOAD, ACCEPT_HERD, DEFER_ACCEPT],
        twin: None,
        needs: &[],
        start: runtime!("tokio", PerCore, tokio::start),
    },
    Model {
        name: "monoio-epoll",
        family: Family::Readiness,
        mechanism: "an edge-triggered epoll per core; recv until EAGAIN, and send",
        options: &[TUNING, ACCEPT_HERD, DEFER_ACCEPT],
        twin: None,
        needs: &[],
        start: runtime!("monoio", PerCore, monoio::start_epoll),
    },
    Model {
        name: "compio-epoll",
        family: Family::Readiness,
        mechanism: "an epoll per core, with each socket added and removed for every wait; recv and send",
        options: &[TUNING, FILES_OFFLOAD, ACCEPT_HERD, DEFER_ACCEPT],
        twin: None,
        needs: &[],
        start: runtime!("compio", PerCore, compio::start_epoll),
    },
    Model {
        name: "epoll",
        family: Family::Readiness,
        mechanism: "a hand-written epoll loop per core; one recv and one send per request",
        options: &[
            choice!(Trigger: Edge, Level),
            FILES_INLINE,
            ACCEPT_ANY,
            DEFER_ACCEPT,
        ],
        twin: None,
        needs: &[],
        start: Some(Start::PerCore(readiness::start_epoll)),
    },
    Model {
        name: "poll",
        family: Family::Readiness,
        mechanism: "the same loop on poll, which hands the kernel every descriptor for each wait",
        options: &[FILES_INLINE, ACCEPT_POLL, DEFER_ACCEPT],
        twin: Some("epoll"),
        needs: &[],
        start: Some(Start::PerCore(readiness::start_poll)),
    },
    Model {
        name: "select",
        family: Family::Readiness,
        mechanism: "the same loop on select, with bit sets sized to the highest descriptor",
        options: &[FILES_INLINE, ACCEPT_POLL, DEFER_ACCEPT],
        twin: Some("epoll"),
        needs: &[],
        start: Some(Start::PerCore(readiness::start_select)),
    },
    Model {
        name: "tokio-uring",
        family: Family::Completion,
        mechanism: "ring READ and WRITE on a ring per core; sleeps in epoll on the ring's descriptor",
        options: &[
            TUNING,
            choice!(Taskrun: Coop, Interrupt),
            FILES_OFFLOAD,
            ACCEPT_RING,
            DEFER_ACCEPT,
        ],
        twin: None,
        needs: &[],
        start: runtime!("tokio-uring", PerCore, tokio_uring::start),
    },
    Model {
        name: "monoio",
        family: Family::Completion,
        mechanism: "ring RECV and SEND on a ring per core, with a buffer per connection",
        options: &[TUNING, TASKRUN, FILES_OFFLOAD, ACCEPT_RING, DEFER_ACCEPT],
        twin: Some("monoio-epoll"),
        needs: &[],
        start: runtime!("monoio", PerCore, monoio::start),
    },
    Model {
        name: "compio",
        family: Family::Completion,
        mechanism: "multishot accept, ring RECV and SEND on a ring per core",
        options: &[TUNING, TASKRUN, FILES_OFFLOAD, ACCEPT_RING, DEFER_ACCEPT],
        twin: Some("compio-epoll"),
        needs: &[Need::MultishotPoll],
        start: runtime!("compio", PerCore, compio::start),
    },
    Model {
        name: "uring",
        family: Family::Completion,
        mechanism: "a hand-written ring per core: multishot accept and receive, provided buffers, direct descriptors",
        options: &[
            choice!(Multishot: On, Off),
            choice!(Buffers: On, Off),
            choice!(Direct: On, Off),
            choice!(Sqpoll: Off, On),
            TASKRUN,
            FILES_OFFLOAD,
            ACCEPT_RING,
            DEFER_ACCEPT,
        ],
        twin: Some("epoll"),
        needs: &[],
        start: Some(Start::PerCore(uring::start)),
    },
    Model {
        name: "glommio",
        family: Family::Hybrid,
        mechanism: "rings per core wait (POLL_ADD), accept and read files; sockets use plain recv and send",
        options: &[TUNING, FILES_OFFLOAD, ACCEPT_RING, DEFER_ACCEPT],
        twin: None,
        needs: &[Need::LockedKib(512)],
        start: runtime!("glommio", PerCore, glommio::start),
    },
    Model {
        name: "threads",
        family: Family::Blocking,
        mechanism: "a new thread for each connection, blocked in recv and send",
        options: &[ACCEPT_ANY, DEFER_ACCEPT],
        twin: None,
        needs: &[],
        start: Some(Start::Acceptors(blocking::start_threads)),
    },
    Model {
        name: "prefork",
        family: Family::Blocking,
        mechanism: "processes blocked in accept, each serving one connection at a time",
        options: &[
            choice!(Accept: Exclusive, Reuseport, Herd, Lock),
            DEFER_ACCEPT,
        ],
        twin: None,
        needs: &[],
        start: Some(Start::Processes(blocking::start_prefork)),
    },
];

/// Reads `NAME[:OPTION=VALUE]...`.
pub fn parse(text: &str) -> anyhow::Result<(&'static Model, Options)> {
    let mut parts = text.split(':');
    let name = parts.next().unwrap_or_default();
    let model = MODELS.iter().find(|model| model.name == name);
    let model = model.with_context(|| {
        let names: Vec<_> = MODELS.iter().map(|model| model.name).collect();
        format!("there is no model `{name}`; there are {}", names.join(", "))
    })?;
    let options = Options::parse(model.options, parts).with_context(|| format!("model {name}"))?;
    Ok((model, options))
}
