//! The facts about a model that shared code acts on.

use std::fmt;

/// What a running server needs to know of its model.
#[derive(Clone, Copy)]
pub(crate) struct ModelInfo {
    pub family: Family,
    pub abilities: &'static [Ability],
    /// Its workers are separate processes, which serve one connection each.
    pub has_processes: bool,
}

/// Something that a front-end may leave out. Its model is then unavailable for just the workloads
/// that need it.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Ability {
    /// It serves files, with `File::read_at`.
    Files,
    /// It calls other servers, with `Runtime::connect`.
    Calls,
    /// It keeps a log, with `File::write_at`.
    Log,
    /// It reads blocks of a data file, with `File::read_at`, also where that is open with `O_DIRECT`.
    Blocks,
}

impl Ability {
    /// Its name, as `ioduel models` spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Files => "files",
            Self::Calls => "calls",
            Self::Log => "log",
            Self::Blocks => "blocks",
        }
    }
}

/// How a model waits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {
    /// The kernel says when a call would not block.
    Readiness,
    /// A ring does the I/O, and says when it is done.
    Completion,
    /// A ring says when, and plain calls do the I/O.
    Hybrid,
    /// Each call blocks its thread.
    Blocking,
}

impl Family {
    /// Its name, as results and `ioduel models` spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Readiness => "readiness",
            Self::Completion => "completion",
            Self::Hybrid => "hybrid",
            Self::Blocking => "blocking",
        }
    }
}

impl fmt::Display for Family {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}
