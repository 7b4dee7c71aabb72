//! Keeps credentials out of all that ioduel writes or prints.
//!
//! - [`conceal_scenario`] and [`conceal_command_line`] replace each credential with a placeholder such
//!   as `{secret:DB_PASSWORD}`, before a run is planned. Plans, titles and results never hold one.
//! - [`reveal`] and [`reveal_in_command`] put the values back, only where a request is encoded and where
//!   a server is started.
//! - [`redact`] blanks them in text that may echo them: what a child printed, the start of a reply,
//!   and the error that ends the program.
//!
//! Older results files hold credentials, and [`file::read`](crate::file::read) removes those.

mod find;
mod json;
mod names;
mod store;
#[cfg(test)]
mod tests;

use std::env;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use ioduel_sys::units::Usage;

pub use store::Secrets;

use crate::scenario::Scenario;

/// What this process was given, starting with its command line and its environment.
static GIVEN: LazyLock<Mutex<Secrets>> = LazyLock::new(|| {
    let mut secrets = Secrets::default();
    for (name, value) in env::vars_os() {
        secrets.learn_variable(&name.to_string_lossy(), &value.to_string_lossy());
    }
    secrets.learn_command_line(&command_line());
    Mutex::new(secrets)
});

fn given() -> MutexGuard<'static, Secrets> {
    GIVEN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn command_line() -> Vec<String> {
    let words = env::args_os();
    words
        .map(|word| word.to_string_lossy().into_owned())
        .collect()
}

/// Replaces the scenario's credentials with placeholders. One that it holds already takes its value
/// from the variable `IODUEL_SECRET_NAME`; the error lists those that are not set.
pub fn conceal_scenario(scenario: &mut Scenario) -> Result<(), Usage> {
    let (mut secrets, json) = (given(), serde_json::json!(scenario).to_string());
    secrets.supply(&json, |variable| env::var(variable).ok())?;
    *scenario = serde_json::from_str(&secrets.conceal_settings(&json))
        .map_err(|error| Usage(error.to_string()))?;
    Ok(())
}

/// This process's command line, with placeholders for its credentials.
pub fn conceal_command_line() -> Vec<String> {
    given().conceal_command_line(&command_line())
}

/// Notes the credentials in a request body that was read from a file, for [`redact`].
pub fn learn_body(body: &[u8]) {
    const SEARCHED_BYTES: usize = 256 << 10;
    let start = String::from_utf8_lossy(&body[..body.len().min(SEARCHED_BYTES)]);
    given().learn(&start, find::Syntax::Body);
}

/// A path, header or body with its placeholders filled in.
pub fn reveal(text: &str) -> String {
    given().reveal(text, find::Syntax::Body)
}

/// A shell command with its placeholders filled in.
pub fn reveal_in_command(command: &str) -> String {
    given().reveal(command, find::Syntax::Command)
}

/// Text from anywhere, with `[redacted]` for each credential that this process was given, and for
/// whatever the text itself marks as one.
pub fn redact(text: &str) -> String {
    given().redact(text)
}

/// A host's name without the password of any `user:password@` before it.
pub fn redact_host(host: &str) -> String {
    Secrets::default().redact(host)
}

/// All that this process knows, for a worker to [`import`].
pub fn export() -> Secrets {
    given().clone()
}

pub fn import(secrets: Secrets) {
    given().extend(secrets);
}
