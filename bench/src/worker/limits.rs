//! Sizes the limits of one of our servers to a workload, so that none of them decides the result.

use std::sync::LazyLock;
use std::time::Duration;

use clap::Args;
use ioduel_common::limits;
use ioduel_results::Program;
use ioduel_servers::ServeArgs;
use ioduel_sys::units::Size;
use serde::{Deserialize, Serialize};

/// The most that `serve` takes for `--helper-threads`, `--commits-in-flight` and `--cached-files`.
pub const MAX_HELPERS: u64 = 10_000;
const MAX_COMMITS: u64 = 65_535;
const MAX_CACHED_FILES: u64 = 1 << 20;
/// A call is never given up sooner than this.
const SHORTEST_CALL_TIMEOUT: Duration = Duration::from_secs(5);

/// The most that a workload can make a server hold at one time.
#[derive(Default, Deserialize, PartialEq, Serialize)]
pub struct Limits {
    /// The requests that are under way.
    pub requests: u64,
    /// The bytes in their bodies.
    pub upload_bytes: u64,
    /// The bytes of events that subscribers have yet to take.
    pub event_bytes: u64,
    /// The calls that are under way to one upstream.
    pub upstream_connections: u64,
    /// The bytes in the replies to those calls, as far as that is known.
    pub reply_bytes: u64,
    /// The reads of the data file that are under way, and the bytes in them.
    pub reads: u64,
    pub read_bytes: u64,
    /// The bytes in the log; `None` if the server gets no log.
    pub log_bytes: Option<u64>,
    /// The files that the load asks for.
    pub files: u64,
    /// How long the load waits for a reply.
    pub timeout: Duration,
}

impl Limits {
    /// The flags for the limits whose defaults are too low. No other flag is given, since the
    /// program may be another build that lacks it.
    pub fn flags(&self, program: &Program, workers: usize, cpus: usize) -> Vec<String> {
        let only_with = |option, needed| {
            if program.options().any(|own| own == option) {
                needed
            } else {
                0
            }
        };
        let commits = only_with(("commit", "each"), self.requests);
        let cached_files = only_with(("files", "cached"), self.files);
        // A server reuses a freed body's memory only if its largest limit holds 32 such bodies for
        // each of its allocator's arenas: one for each worker, or eight for each CPU.
        let reusable = 32 * workers.max(8 * cpus) as u64 * limits::BODY as u64;
        // It also gives freed memory back once that and its bodies approach a limit.
        let roomy = |bytes: u64| bytes.saturating_mul(4);
        let needs = [
            // Twice the bodies' size, as a body counts until its echo has been sent.
            (
                "upload-memory",
                roomy(self.upload_bytes).saturating_mul(2).max(reusable),
            ),
            ("event-memory", self.event_bytes),
            ("reply-memory", roomy(self.reply_bytes)),
            // A block counts once while it is read, and once more until it has been sent.
            ("read-memory", roomy(self.read_bytes).saturating_mul(2)),
            ("upstream-connections", self.upstream_connections),
            ("commits-in-flight", commits.min(MAX_COMMITS)),
            ("cached-files", cached_files.min(MAX_CACHED_FILES)),
            // A job is a commit, or a read of a file.
            (
                "helper-threads",
                match self.files {
                    0 => commits,
                    _ => self.requests,
                }
                .saturating_add(self.reads)
                .min(MAX_HELPERS),
            ),
        ];
        let too_low = needs
            .into_iter()
            .filter(|&(flag, needed)| needed > default_of(flag));
        let mut flags = too_low
            .map(|(flag, needed)| format!("--{flag}={needed}"))
            .collect::<Vec<_>>();
        if self.upstream_connections > 0 && self.timeout > SHORTEST_CALL_TIMEOUT {
            flags.push(format!("--upstream-timeout={}ms", self.timeout.as_millis()));
        }
        flags
    }
}

/// The default of a flag of `serve` that takes a count or a size.
fn default_of(flag: &str) -> u64 {
    static SERVE: LazyLock<clap::Command> =
        LazyLock::new(|| ServeArgs::augment_args(clap::Command::new("serve")));
    let argument = SERVE
        .get_arguments()
        .find(|argument| argument.get_long() == Some(flag));
    let default = argument.and_then(|argument| argument.get_default_values().first()?.to_str());
    let Size(default) = default
        .and_then(|text| text.parse().ok())
        .expect("the flag has a default");
    default
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_limit_that_the_workload_would_reach_is_raised() {
        let flags = |model: &str, limits: &Limits| {
            let (model, build) = (model.to_owned(), None);
            limits
                .flags(&Program::Model { model, build }, 1, 1)
                .join(" ")
                .replace("--upload-memory=4294967296", "")
                .trim()
                .to_owned()
        };
        let limits = Limits {
            requests: 600,
            upstream_connections: 256,
            ..Limits::default()
        };
        assert_eq!(flags("uring", &limits), "");
        assert_eq!(
            flags("uring:commit=each", &limits),
            "--commits-in-flight=600 --helper-threads=600"
        );
        let limits = Limits {
            upload_bytes: 1 << 30,
            upstream_connections: 512,
            files: 5000,
            ..Limits::default()
        };
        assert_eq!(
            flags("epoll:files=cached", &limits),
            "--upload-memory=8589934592 --upstream-connections=512 --cached-files=5000"
        );
    }
}
