//! Keeps the user's private inputs out of a run's results, which are made to be posted.
//!
//! Before a run is planned, [`hide_inputs`] replaces each command, header value, query value and
//! body with a placeholder such as `{secret:BODY}`. Nothing is judged by what it looks like. Plans,
//! titles, notes and results are all made from those placeholders, so they cannot hold a value.
//! [`reveal`] and [`reveal_in_command`] put the values back, where a request is encoded and where a
//! server is started.

mod inputs;
mod json;
mod values;

use std::collections::HashSet;
use std::env;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use ioduel_sys::units::Usage;

pub(crate) use inputs::Hider;
pub use inputs::without_password;
pub use values::{Secrets, lone_placeholder};

use crate::scenario::Scenario;

/// The values of this process's placeholders.
static GIVEN: LazyLock<Mutex<Secrets>> = LazyLock::new(Mutex::default);

fn given() -> MutexGuard<'static, Secrets> {
    GIVEN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Hides the private inputs in the scenario, and returns this process's command line with the same
/// placeholders. The inputs of the `public` scenarios stay as they are.
///
/// A placeholder that the scenario holds already takes its value from `IODUEL_SECRET_NAME`. The
/// error lists the variables that are not set.
pub fn hide_inputs(scenario: &mut Scenario, public: &[Scenario]) -> Result<Vec<String>, Usage> {
    let (mut secrets, json) = (given(), serde_json::json!(scenario).to_string());
    secrets.supply(&json, |variable| env::var(variable).ok())?;
    let mut public_inputs = HashSet::new();
    json::map_strings(&serde_json::json!(public).to_string(), |key, text| {
        public_inputs.insert((key?.to_owned(), text.to_owned()));
        None
    });
    let mut hider = Hider::new(&mut secrets, public_inputs);
    *scenario =
        serde_json::from_str(&hider.settings(&json)).map_err(|error| Usage(error.to_string()))?;
    let words = env::args_os().map(|word| word.to_string_lossy().into_owned());
    Ok(hider.command_line(&words.collect::<Vec<_>>()))
}

/// A path, header or body with its placeholders filled in.
pub fn reveal(text: &str) -> String {
    given().reveal(text)
}

/// A shell command with `{port}` and its placeholders filled in.
pub fn reveal_in_command(command: &str, port: u16) -> String {
    given().reveal_in_command(command, port)
}

/// What a server printed or sent, with `[redacted]` for each placeholder's value that it echoes.
pub fn redact(text: &str) -> String {
    given().redact(text)
}

/// All that this process knows, for a worker to [`import`].
pub fn export() -> Secrets {
    given().clone()
}

pub fn import(secrets: Secrets) {
    *given() = secrets;
}
