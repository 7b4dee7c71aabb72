//! `--setup`: the user's command that logs in to a service, or fills it with data.

use std::io::Read;
use std::net::SocketAddr;

use anyhow::{Result, ensure};
use ioduel_results::secrets;
use ioduel_sys::cpus::CpuList;

use super::launch;
use super::processes::Guarded;
use super::tail::quoted;

/// Output beyond this many bytes is not searched for headers.
const MAX_OUTPUT: u64 = 1 << 20;

/// Runs the command for the server at `address`, and returns the request headers that it prints.
pub fn run(text: &str, address: SocketAddr) -> Result<Vec<String>> {
    let mut command = launch::guard(&CpuList::of(None)?);
    command
        .args([
            "--",
            "/bin/sh",
            "-c",
            &secrets::reveal_in_command(text, address.port()),
        ])
        .env("HOST", address.ip().to_string())
        .env("PORT", address.port().to_string());
    let (mut output, input) = std::io::pipe()?;
    let (setup, _) = Guarded::start(command, Some(input))?;
    let mut printed = Vec::new();
    output.by_ref().take(MAX_OUTPUT).read_to_end(&mut printed)?;
    std::io::copy(&mut output, &mut std::io::sink())?;
    let code = setup.wait().unwrap_or(1);
    ensure!(
        code == 0,
        "it exited with status {code}{}",
        quoted(&setup.tail.whole())
    );
    let printed = String::from_utf8_lossy(&printed);
    Ok(printed.lines().filter_map(header).collect())
}

fn header(line: &str) -> Option<String> {
    let (name, value) = line.trim_end().split_once(": ")?;
    let is_name = name.starts_with(char::is_alphabetic)
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    is_name.then(|| format!("{name}: {value}"))
}
