//! Which models there are, and how each is started. The checks know nothing else about a model.
//!
//! With `IODUEL_TEST_MODEL=NAME@BUILD`, the suite tests that model of that build, and no other.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::LazyLock;

use serde::Deserialize;

use crate::support;

/// Names the model that this test program is to serve, in place of testing.
pub const EMBEDDED: &str = "IODUEL_TEST_EMBEDDED_MODEL";

/// Names the model whose `ioduel-MODEL` binary this test program is to stand in for.
const AS_BINARY: &str = "IODUEL_TEST_AS_BINARY";

/// Runs what an `ioduel-MODEL` binary runs, if [`command`] started this process. Cargo does not
/// rebuild another package's binaries for a test, so the real ones could be stale.
pub fn serve_if_asked() -> Option<ExitCode> {
    Some(ioduel_servers::main(&env::var(AS_BINARY).ok()?))
}

/// A model that another build has.
struct Foreign {
    name: String,
    build: PathBuf,
}

static FOREIGN: LazyLock<Option<Foreign>> = LazyLock::new(|| {
    let text = env::var("IODUEL_TEST_MODEL").ok()?;
    let (name, build) = text
        .split_once('@')
        .expect("IODUEL_TEST_MODEL is NAME@BUILD");
    // Cargo runs a test in its package's folder, and not where the command was typed.
    let build = Path::new(&env::var_os("PWD").unwrap_or_default()).join(build);
    assert!(
        build.is_file(),
        "IODUEL_TEST_MODEL: there is no program {build:?}"
    );
    Some(Foreign {
        name: name.to_owned(),
        build,
    })
});

/// What a model claims to be, as `ioduel models --json` has it.
#[derive(Clone, Deserialize)]
pub struct Listing {
    pub name: String,
    pub family: String,
    /// Each option's values, the default first.
    pub options: BTreeMap<String, Vec<String>>,
    pub abilities: Vec<String>,
    /// Why it cannot run here.
    #[serde(rename = "reason")]
    pub obstacle: Option<String>,
}

pub fn listings() -> Vec<Listing> {
    if let Some(Foreign { name, build }) = &*FOREIGN {
        let output = Command::new(build)
            .args(["models", "--json"])
            .output()
            .unwrap();
        let mut all: Vec<Listing> =
            serde_json::from_slice(&output.stdout).expect("`models --json` of that build");
        all.retain(|listing| listing.name == *name);
        assert!(!all.is_empty(), "{build:?} has no model `{name}`");
        assert_eq!(all[0].obstacle, None, "`{name}` cannot run here");
        return all;
    }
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
        abilities: model
            .abilities
            .iter()
            .map(|ability| ability.name().to_owned())
            .collect(),
        obstacle: model.obstacle(),
    };
    ioduel_servers::model::MODELS.iter().map(listing).collect()
}

fn foreign_build(spec: &str) -> Option<&Path> {
    let Foreign { name, build } = FOREIGN.as_ref()?;
    (spec.split(':').next() == Some(name)).then_some(build)
}

pub fn is_foreign(spec: &str) -> bool {
    foreign_build(spec).is_some()
}

/// Whether the models under test have this ability. The built-in ones have all.
pub fn can(ability: &str) -> bool {
    static ABILITIES: LazyLock<Vec<String>> = LazyLock::new(|| listings().remove(0).abilities);
    FOREIGN.is_none() || ABILITIES.iter().any(|own| own == ability)
}

/// The server for `spec`, which is `MODEL[:OPTION=VALUE]...`, with no flag given yet.
pub fn command(spec: &str) -> Command {
    if let Some(build) = foreign_build(spec) {
        let mut command = support::tethered(build);
        command.args(["serve", spec]);
        return command;
    }
    let (name, options) = spec.split_once(':').unzip();
    let mut command = support::tethered(env::current_exe().unwrap());
    command.env(AS_BINARY, name.unwrap_or(spec));
    command.args(options);
    command
}

/// The same, on a free loopback port.
pub fn serve(spec: &str, args: &[&str]) -> Command {
    let mut command = command(spec);
    command.args(["--listen", "127.0.0.1:0"]).args(args);
    command
}

/// As [`command`], but with `Specimen` for a handler.
pub fn specimen(spec: &str) -> Command {
    let Some(build) = foreign_build(spec) else {
        let mut command = support::tethered(env::current_exe().unwrap());
        command.env(EMBEDDED, spec);
        return command;
    };
    let mut command = support::tethered(build);
    command.args(["specimen", spec]);
    command
}
