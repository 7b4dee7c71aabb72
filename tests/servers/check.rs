//! Which checks run on which models and options.
//!
//! The whole suite runs each check on every model, and on each other value of the options that can
//! affect it. Without `IODUEL_TEST_ALL`, a check runs once per path through the code that it tests.

use libtest_mimic::Trial;

use crate::model::Model;
use crate::{programs, support};

/// Where the code that a check tests differs.
#[derive(Clone, Copy)]
pub enum Per {
    /// Nowhere: all models share it.
    Nothing,
    /// In each of [`LOOPS`].
    Loop,
    /// In each front-end too.
    Model,
    /// With each value of an option too.
    Option,
}

/// One model for each way of driving a connection: the two hand-written loops, then the async loop
/// on readiness, on completions and on blocking calls. The options have a branch of their own there.
const LOOPS: &[&str] = &[
    "epoll",
    "epoll:trigger=level",
    "epoll:files=inline",
    "epoll:accept=lock",
    "uring",
    "uring:multishot=off",
    "uring:buffers=off",
    "tokio",
    "monoio",
    "threads",
];

#[derive(Clone, Copy)]
pub struct Check {
    pub name: &'static str,
    pub run: fn(&Model),
    pub per: Per,
    /// The options that can affect it.
    pub options: &'static [&'static str],
    pub only: fn(&Model) -> bool,
    /// It holds one connection at a time.
    pub alone: bool,
    pub needs: &'static [&'static str],
    /// It is left out for a model of another build that lacks this.
    pub ability: Option<&'static str>,
    /// Every server that it starts speaks TLS.
    pub tls: bool,
}

/// Stands for every option in [`Check::options`].
pub const ALL: &[&str] = &["*"];
/// The options that change how a connection is read and written.
pub const TRANSFER: &[&str] = &[
    "trigger",
    "phases",
    "min-wait",
    "multishot",
    "buffers",
    "direct",
    "sqpoll",
    "taskrun",
    "tuning",
];

/// The options that change how a connection is accepted.
pub const ACCEPTING: &[&str] = &["accept", "multishot", "direct", "sqpoll"];

/// A [`Check`] named after its function, with its [`Per`] and any other fields given.
macro_rules! check {
    ($run:ident, per: $per:ident $(, $field:ident: $value:expr)*) => {
        $crate::check::Check {
            $($field: $value,)*
            ..$crate::check::Check {
                name: stringify!($run),
                run: $run,
                per: $crate::check::Per::$per,
                options: &[],
                only: |_| true,
                alone: false,
                needs: &[],
                ability: None,
                tls: false,
            }
        }
    };
}
pub(crate) use check;

/// The same checks with TLS. No option changes how that is done, so each model's defaults will do.
pub fn through_tls(checks: &[Check]) -> Vec<Check> {
    let secure = |check: &Check| Check {
        tls: true,
        options: &[],
        per: match check.per {
            Per::Nothing => Per::Nothing,
            _ => Per::Loop,
        },
        ..*check
    };
    checks.iter().map(secure).collect()
}

/// The same checks, for the models that have `ability`.
pub fn with(ability: &'static str, checks: &[Check]) -> Vec<Check> {
    let ability = Some(ability);
    checks
        .iter()
        .map(|check| Check { ability, ..*check })
        .collect()
}

impl Check {
    fn applies_to(&self, model: &Model) -> bool {
        let covers =
            |(option, _): &(String, _)| self.options == ALL || self.options.contains(&&**option);
        // The kernel deals a connection to a listener whether or not its one process is busy.
        let one_at_a_time = model.spec() == "prefork:accept=reuseport";
        (self.only)(model)
            && (self.alone || !one_at_a_time)
            && model.changed.as_ref().is_none_or(covers)
    }

    fn takes_a_path_of_its_own(&self, model: &Model) -> bool {
        let spec = model.spec();
        match self.per {
            Per::Nothing => spec == LOOPS[0],
            Per::Loop => LOOPS.contains(&&*spec),
            Per::Model => LOOPS.contains(&&*spec) || model.changed.is_none(),
            Per::Option => true,
        }
    }

    fn on(self, model: &Model) -> Trial {
        let layer = if self.tls { "tls::" } else { "" };
        let name = format!("{}::{layer}{}", model.spec(), self.name);
        let mut subject = model.clone();
        subject.tls = self.tls;
        let trial = support::trial(name, move || (self.run)(&subject));
        if !self.ability.is_none_or(programs::can) {
            return trial.with_ignored_flag(true);
        }
        match &model.obstacle {
            None => support::needs(trial, self.needs),
            Some(reason) => support::leave_out(trial, reason),
        }
    }
}

/// In the order of the checks, so that the long ones, which come first, start first.
pub fn trials(checks: &[Check]) -> Vec<Trial> {
    let listings = programs::listings();
    let models: Vec<Model> = listings.iter().flat_map(Model::variants).collect();
    let is_foreign = programs::is_foreign(&listings[0].name);
    let mut trials = Vec::new();
    for check in checks {
        let mut chosen: Vec<_> = models
            .iter()
            .filter(|model| check.applies_to(model))
            .collect();
        if !is_foreign && !support::everything_is_asked_for() {
            chosen.retain(|model| check.takes_a_path_of_its_own(model));
        }
        assert!(
            is_foreign || !chosen.is_empty(),
            "{} runs on no model",
            check.name
        );
        trials.extend(chosen.into_iter().map(|model| check.on(model)));
    }
    trials
}
