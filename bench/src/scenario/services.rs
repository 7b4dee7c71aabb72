//! Externals as services: processes that have state, and that may be running already.

use anyhow::Result;
use ioduel_load::Target;
use ioduel_results::{Program, secrets};

use super::entry::Entry;
use super::point::Point;

/// The URL of an external that is running already. `None` for any other program.
pub fn running_at(program: &Program) -> Option<Result<Target>> {
    let Program::External { command } = program else {
        return None;
    };
    let text = secrets::reveal(command);
    let is_url = ["http://", "https://"]
        .iter()
        .any(|scheme| text.trim().to_lowercase().starts_with(scheme));
    is_url.then(|| Target::parse(text.trim()))
}

impl Entry {
    /// The URL that the entry runs at, once its point has been checked.
    pub fn url(&self) -> Option<Target> {
        running_at(&self.program)?.ok()
    }
}

impl Point {
    /// Whether the point's externals serve many rounds. They get a fresh process for each round
    /// where their memory is weighed, or where a log would fill up.
    pub fn has_services(&self) -> bool {
        self.has_externals()
            && !self.spec.use_idle
            && self.spec.subscribers == 0
            && self.record_length().is_none()
    }

    /// Whether an entry was running before ioduel, and so is not kept to any CPUs.
    pub fn has_running_services(&self) -> bool {
        self.entries.iter().any(|entry| entry.url().is_some())
    }

    /// The process that `--pid` names for an entry.
    pub fn pid(&self, label: &str) -> Option<u32> {
        let mut given = self.settings.pid.iter().flatten();
        given.find_map(|text| text.strip_prefix(label)?.strip_prefix('=')?.parse().ok())
    }

    pub(super) fn check_services(&self) -> Result<(), String> {
        for Entry { label, program } in &self.entries {
            let target = running_at(program).transpose();
            let Some(target) = target.map_err(|error| format!("--external {label}: {error}"))?
            else {
                continue;
            };
            if target.path() != "/" {
                return Err(format!(
                    "the URL of `{label}` has a path; give only its host and port, and the path with --path"
                ));
            }
            if self.uses_tls() && !target.is_https() {
                return Err(format!(
                    "this run uses TLS, so the URL of `{label}` must start with https://"
                ));
            }
            if self.settings.syscall_tax.is_some() {
                return Err(format!(
                    "--syscall-tax cannot reach `{label}`, which is running already; give its command"
                ));
            }
        }
        for text in self.settings.pid.iter().flatten() {
            let is_running = |label| {
                self.entries
                    .iter()
                    .any(|entry| entry.label == label && entry.url().is_some())
            };
            if !text
                .split_once('=')
                .is_some_and(|(label, pid)| is_running(label) && pid.parse::<u32>().is_ok())
            {
                return Err(format!(
                    "--pid takes LABEL=N, for an external that is given by its URL, and not `{text}`"
                ));
            }
        }
        if self.settings.setup.is_some() && !self.has_externals() {
            return Err("--setup prepares an external, and this run has none".to_owned());
        }
        Ok(())
    }
}
