//! The log: records appended to a file per worker, and acknowledged once they are as durable as
//! was asked. This decides what is written and when. A loop only executes each write.

mod commit;
mod folder;
#[cfg(test)]
mod tests;

pub use self::commit::write_at;
pub(crate) use self::commit::{Commit, Log};
pub(crate) use self::folder::{LogFile, create_files};
