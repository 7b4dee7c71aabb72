//! What can go wrong in a run, and how much each thing costs.

use std::fmt;

pub type Result<T> = std::result::Result<T, Error>;

/// Why a step of a run failed. The variant decides whether the run goes on.
#[derive(Debug)]
pub enum Error {
    /// A signal asked the run to end.
    Interrupted,
    /// A worker is gone, and the run ends.
    Lost(String),
    /// The entry cannot run this workload on this machine, through no fault of its own.
    Unavailable(String),
    /// One step failed. A step of an entry costs that entry's cell.
    Failed(String),
}

impl Error {
    /// Rewrites the message of an [`Error::Failed`]. Any other error stays as it is.
    pub fn reword(self, words: impl FnOnce(String) -> String) -> Self {
        match self {
            Self::Failed(why) => Self::Failed(words(why)),
            other => other,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Interrupted => "interrupted",
            Self::Lost(why) | Self::Unavailable(why) | Self::Failed(why) => why,
        })
    }
}

impl std::error::Error for Error {}
