//! The hosts of a run: what they are, and what things cost on them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A host's properties by name. A value is `None` if the host does not report it.
pub type Facts = BTreeMap<String, Option<String>>;

/// The properties of the server's host and of each load host.
#[derive(Default, Deserialize, Serialize)]
pub struct Environment {
    /// The server's host.
    #[serde(flatten)]
    pub facts: Facts,
    pub load_hosts: Vec<Facts>,
}

impl Environment {
    /// A property of the server's host.
    pub fn fact(&self, name: &str) -> Option<&str> {
        self.facts.get(name)?.as_deref()
    }

    pub fn is_loopback(&self) -> bool {
        self.fact("network") == Some("loopback")
    }
}

/// What basic operations cost on the server's host, measured before the first round.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Machine {
    /// The time of an empty system call, without any `--syscall-tax`.
    pub syscall_ns: f64,
    /// A cache line's round trip between the server's core and another. `None` with one CPU.
    pub core_to_core_ns: Option<f64>,
    /// The share of its time that a thread spinning on the server's core lost to stalls.
    pub stalled_share: f64,
}
