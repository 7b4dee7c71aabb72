//! Which models there are, and how each is started. The checks know nothing else about a model.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use crate::support;

/// What a model claims to be.
#[derive(Clone)]
pub struct Listing {
    pub name: String,
    pub family: String,
    /// Each option's values, the default first.
    pub options: BTreeMap<String, Vec<String>>,
    /// Why it cannot run here.
    pub obstacle: Option<String>,
}

pub fn listings() -> Vec<Listing> {
    let listing = |model: &ioduel_servers::model::Model| Listing {
        name: model.name.to_string(),
        family: model.family.to_string(),
        options: (model.options.iter())
            .map(|choice| {
                (
                    choice.key.to_string(),
                    choice.values.iter().map(ToString::to_string).collect(),
                )
            })
            .collect(),
        obstacle: model.obstacle(),
    };
    ioduel_servers::model::MODELS.iter().map(listing).collect()
}

/// The server for `spec`, which is `MODEL[:OPTION=VALUE]...`, with no flag given yet.
pub fn command(spec: &str) -> Command {
    let (name, options) = spec.split_once(':').unzip();
    let binary = format!("ioduel-{}", name.unwrap_or(spec));
    let beside = Path::new(env!("CARGO_BIN_EXE_ioduel-epoll"));
    let mut command = support::tethered(beside.with_file_name(binary));
    command.args(options);
    command
}

/// The same, on a free loopback port.
pub fn serve(spec: &str, args: &[&str]) -> Command {
    let mut command = command(spec);
    command.args(["--listen", "127.0.0.1:0"]).args(args);
    command
}
