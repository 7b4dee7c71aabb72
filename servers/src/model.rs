//! The table of models: the built-in ones, and those that a program has added.
//!
//! This module serves ioduel's own crates. Its items may change in any release.

use std::sync::OnceLock;

use anyhow::{Context, ensure};
pub use ioduel_servers_core::Announcement;
use ioduel_servers_core::front_end::{Ability, Need, Start};
pub use ioduel_servers_core::front_end::{Choice, Family, Model, Options};
use ioduel_servers_core::options::{
    Accept, Buffers, Direct, Files, MinWait, Multishot, Phases, Reads, Taskrun, Trigger,
};
pub use ioduel_servers_core::options::{DESCRIPTIONS, Sqpoll};
use ioduel_servers_core::{choice, readiness, uring};

use crate::front_ends::blocking;

/// A front-end's start function, or `None` if this build lacks its cargo feature.
macro_rules! runtime {
    ($feature:literal, $layout:ident, $module:ident::$start:ident) => {
        cfg_select! {
            feature = $feature => { Some(Start::$layout(crate::front_ends::$module::$start)) }
            _ => { None }
        }
    };
}

/// Gives a model its start function, if it has one. A model without one is still listed.
const fn started(model: Model, start: Option<Start>) -> Model {
    match start {
        Some(start) => model.start(start),
        None => model,
    }
}

const fn built_in(
    name: &'static str,
    family: Family,
    mechanism: &'static str,
    options: &'static [Choice],
) -> Model {
    let abilities = &[
        Ability::Files,
        Ability::Calls,
        Ability::Log,
        Ability::Blocks,
    ];
    Model::new(name, family, mechanism)
        .options(options)
        .abilities(abilities)
}

const PHASES: Choice = choice!(Phases: On, Off);
const MIN_WAIT: Choice = choice!(MinWait: Off, Micros50, Micros100, Micros200);
const FILES_ON_WORKER: Choice = choice!(Files: Inline, Cached, Sendfile, Splice);
const ACCEPT_POLL: Choice = choice!(Accept: Reuseport, Herd, Lock);
const ACCEPT_ANY: Choice = choice!(Accept: Reuseport, Herd, Exclusive, Lock);

static ADDED: OnceLock<&'static [Model]> = OnceLock::new();

/// Every built-in model, by family.
pub static MODELS: &[Model] = &[
    started(
        built_in(
            "tokio",
            Family::Readiness,
            "one edge-triggered epoll shared by work-stealing threads; recv and send",
            &[
                Choice::TUNING,
                Choice::FILES_AND_TRANSFERS,
                Choice::DEFER_ACCEPT,
                Choice::WRITES,
                Choice::COMMIT,
                Choice::READS,
            ],
        ),
        runtime!("tokio", Pool, tokio::start_pool),
    ),
    started(
        built_in(
            "tokio-local",
            Family::Readiness,
            "an edge-triggered epoll per core; recv and send",
            &[
                Choice::TUNING,
                Choice::FILES_AND_TRANSFERS,
                Choice::ACCEPT_WHEN_READY,
                Choice::DEFER_ACCEPT,
                Choice::WRITES,
                Choice::COMMIT,
                Choice::READS,
            ],
        ),
        runtime!("tokio", PerCore, tokio::start),
    ),
    started(
        built_in(
            "smol",
            Family::Readiness,
            "one epoll shared by the threads of one executor, with each socket armed anew for \
             every wait; recv until EAGAIN, and send",
            &[
                Choice::TUNING,
                Choice::FILES_AND_TRANSFERS,
                Choice::DEFER_ACCEPT,
                Choice::WRITES,
                Choice::COMMIT,
                Choice::READS,
            ],
        ),
        runtime!("smol", Pool, smol::start_pool),
    ),
    started(
        built_in(
            "monoio-epoll",
            Family::Readiness,
            "an edge-triggered epoll per core; recv until EAGAIN, and send",
            &[
                Choice::TUNING,
                Choice::ACCEPT_WHEN_READY,
                Choice::DEFER_ACCEPT,
                FILES_ON_WORKER,
                Choice::COMMIT,
                // This driver reads files on the worker in any case.
                choice!(Reads: Inline),
            ],
        ),
        runtime!("monoio", PerCore, monoio::start_epoll),
    ),
    started(
        built_in(
            "compio-epoll",
            Family::Readiness,
            "an epoll per core, with each socket added and removed for every wait; recv and \
             send",
            &[
                Choice::TUNING,
                Choice::FILES,
                Choice::ACCEPT_WHEN_READY,
                Choice::DEFER_ACCEPT,
                Choice::WRITES,
                Choice::COMMIT,
                Choice::READS,
            ],
        ),
        runtime!("compio", PerCore, compio::start_epoll),
    ),
    built_in(
        "epoll",
        Family::Readiness,
        "a hand-written epoll loop per core; one recv and one send per request",
        &[
            choice!(Trigger: Edge, Level),
            PHASES,
            MIN_WAIT,
            Choice::FILES_AND_TRANSFERS,
            ACCEPT_ANY,
            Choice::DEFER_ACCEPT,
            Choice::WRITES,
            Choice::COMMIT,
            choice!(Reads: Offload, Inline, Aio),
        ],
    )
    .start(Start::PerCore(readiness::start_epoll)),
    built_in(
        "poll",
        Family::Readiness,
        "the same loop on poll, which hands the kernel every descriptor for each wait",
        &[
            PHASES,
            Choice::FILES_AND_TRANSFERS,
            ACCEPT_POLL,
            Choice::DEFER_ACCEPT,
            Choice::WRITES,
            Choice::COMMIT,
            Choice::READS,
        ],
    )
    .twin("epoll")
    .start(Start::PerCore(readiness::start_poll)),
    built_in(
        "select",
        Family::Readiness,
        "the same loop on select, with bit sets sized to the highest descriptor",
        &[
            PHASES,
            Choice::FILES_AND_TRANSFERS,
            ACCEPT_POLL,
            Choice::DEFER_ACCEPT,
            Choice::WRITES,
            Choice::COMMIT,
            Choice::READS,
        ],
    )
    .twin("epoll")
    .start(Start::PerCore(readiness::start_select)),
    started(
        built_in(
            "tokio-uring",
            Family::Completion,
            "ring READ and WRITE on a ring per core; sleeps in epoll on the ring's descriptor",
            &[
                Choice::TUNING,
                choice!(Taskrun: Coop, Interrupt),
                Choice::FILES,
                Choice::ACCEPT_ON_RING,
                Choice::DEFER_ACCEPT,
                Choice::WRITES,
                Choice::COMMIT,
                Choice::READS,
            ],
        ),
        runtime!("tokio-uring", PerCore, tokio_uring::start),
    ),
    started(
        built_in(
            "monoio",
            Family::Completion,
            "ring RECV and SEND on a ring per core, with a buffer per connection",
            &[
                Choice::TUNING,
                Choice::TASKRUN,
                Choice::FILES,
                Choice::ACCEPT_ON_RING,
                Choice::DEFER_ACCEPT,
                Choice::WRITES,
                Choice::COMMIT,
                Choice::READS,
            ],
        )
        .twin("monoio-epoll"),
        runtime!("monoio", PerCore, monoio::start),
    ),
    started(
        built_in(
            "compio",
            Family::Completion,
            "multishot accept, ring RECV and SEND on a ring per core",
            &[
                Choice::TUNING,
                Choice::TASKRUN,
                Choice::FILES,
                Choice::ACCEPT_ON_RING,
                Choice::DEFER_ACCEPT,
                Choice::WRITES,
                Choice::COMMIT,
                Choice::READS,
            ],
        )
        .twin("compio-epoll")
        .needs(&[Need::MultishotPoll]),
        runtime!("compio", PerCore, compio::start),
    ),
    built_in(
        "uring",
        Family::Completion,
        "a hand-written ring per core: multishot accept and receive, provided buffers, \
             direct descriptors",
        &[
            choice!(Multishot: On, Off),
            choice!(Buffers: On, Off),
            choice!(Direct: On, Off),
            choice!(Sqpoll: Off, On),
            Choice::TASKRUN,
            MIN_WAIT,
            choice!(Files: Offload, Inline, Cached, Splice),
            Choice::ACCEPT_ON_RING,
            Choice::DEFER_ACCEPT,
            Choice::WRITES,
            Choice::COMMIT,
            Choice::READS,
        ],
    )
    .twin("epoll")
    .start(Start::PerCore(uring::start)),
    started(
        built_in(
            "glommio",
            Family::Hybrid,
            "rings per core wait (POLL_ADD), accept and read files; sockets use plain recv \
             and send",
            &[
                Choice::TUNING,
                Choice::FILES,
                Choice::ACCEPT_ON_RING,
                Choice::DEFER_ACCEPT,
                Choice::WRITES,
                Choice::COMMIT,
                Choice::READS,
            ],
        )
        .needs(&[Need::LockedKib(512)]),
        runtime!("glommio", PerCore, glommio::start),
    ),
    built_in(
        "threads",
        Family::Blocking,
        "a new thread for each connection, blocked in recv and send",
        &[
            ACCEPT_ANY,
            Choice::DEFER_ACCEPT,
            FILES_ON_WORKER,
            Choice::COMMIT,
            Choice::READS,
        ],
    )
    .start(Start::Acceptors(blocking::start_threads)),
    built_in(
        "prefork",
        Family::Blocking,
        "processes blocked in accept, each serving one connection at a time",
        &[
            choice!(Accept: Exclusive, Reuseport, Herd, Lock),
            Choice::DEFER_ACCEPT,
            FILES_ON_WORKER,
            Choice::COMMIT,
            Choice::READS,
        ],
    )
    .start(Start::Processes(blocking::start_prefork)),
];

/// Adds a program's own models to [`all`], once.
pub fn add(models: &'static [Model]) -> anyhow::Result<()> {
    for (index, model) in models.iter().enumerate() {
        let name = model.name;
        let plain = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        ensure!(
            name.starts_with(|c: char| c.is_ascii_alphanumeric())
                && name.chars().all(plain)
                && name != "all",
            "a model's name is made of letters, digits, - and _, and is not `all`; not `{name}`"
        );
        let mut earlier = MODELS.iter().chain(&models[..index]);
        ensure!(
            earlier.all(|other| other.name != name),
            "two models are called `{name}`"
        );
        ensure!(model.start.is_some(), "the model `{name}` has no `start`");
        ensure!(
            model.options.iter().all(|choice| !choice.values.is_empty()),
            "an option of the model `{name}` has no values"
        );
    }
    ADDED.set(models).ok().context("models were added before")
}

/// The built-in models, and then those that were added.
pub fn all() -> impl Iterator<Item = &'static Model> {
    MODELS
        .iter()
        .chain(ADDED.get().copied().unwrap_or_default())
}

/// Reads `NAME[:OPTION=VALUE]...`.
pub fn parse(text: &str) -> anyhow::Result<(&'static Model, Options)> {
    let mut parts = text.split(':');
    let name = parts.next().unwrap_or_default();
    let model = all().find(|model| model.name == name);
    let model = model.with_context(|| {
        let names: Vec<_> = all().map(|model| model.name).collect();
        format!("there is no model `{name}`; there are {}", names.join(", "))
    })?;
    let options = Options::parse(model.options, parts).with_context(|| format!("model {name}"))?;
    Ok((model, options))
}
