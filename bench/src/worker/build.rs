//! What another build of ioduel says of itself.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use crate::models::Listing;

/// Its `--version`, on one line.
pub fn version(build: &Path) -> Option<String> {
    Some(ask(build, &["--version"])?.trim().replace('\n', "; "))
}

/// Its row of `models --json` for the model called `name`.
pub fn listing(build: &Path, name: &str) -> Result<Listing> {
    let listed =
        ask(build, &["models", "--json"]).and_then(|text| serde_json::from_str(&text).ok());
    let listed: Vec<Listing> = listed.with_context(|| {
        format!(
            "{} cannot be run, or is no build of ioduel",
            build.display()
        )
    })?;
    let names: Vec<_> = listed.iter().map(|listing| listing.name.clone()).collect();
    let found = listed.into_iter().find(|listing| listing.name == name);
    found.with_context(|| {
        format!(
            "{} has no model `{name}`; it has {}",
            build.display(),
            names.join(", ")
        )
    })
}

fn ask(build: &Path, words: &[&str]) -> Option<String> {
    let output = Command::new(build)
        .args(words)
        .stdin(Stdio::null())
        .output();
    Some(String::from_utf8_lossy(&output.ok()?.stdout).into_owned())
}
