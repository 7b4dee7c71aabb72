//! Which program this is, and how it says so.

use anyhow::Result;

/// The worker's first line. What follows it tells builds apart.
pub const GREETING: &str = "ioduel worker ";

/// This very program, even if its file is replaced by a new build during a run.
pub const SELF: &str = "/proc/self/exe";

/// This program's version and checksum. Figures from hosts that run different code could not be
/// merged.
pub fn identity() -> Result<String> {
    Ok(format!(
        "{} {:08x}",
        env!("CARGO_PKG_VERSION"),
        crc32fast::hash(&std::fs::read(SELF)?)
    ))
}
