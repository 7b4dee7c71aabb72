//! What another build of ioduel says of itself.

use std::path::Path;
use std::process::{Command, Stdio};

pub fn version(build: &Path) -> Option<String> {
    Some(ask(build, &["--version"])?.trim().replace('\n', "; "))
}

/// An older one has no bound, and no flag for it.
pub fn bounds_uploads(build: &Path) -> bool {
    ask(build, &["serve", "--help"]).is_some_and(|help| help.contains("--upload-memory"))
}

fn ask(build: &Path, words: &[&str]) -> Option<String> {
    let output = Command::new(build)
        .args(words)
        .stdin(Stdio::null())
        .output();
    Some(String::from_utf8_lossy(&output.ok()?.stdout).into_owned())
}
