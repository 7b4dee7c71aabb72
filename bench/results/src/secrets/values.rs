//! Placeholders, and the values that they stand for.

use std::collections::BTreeMap;
use std::ops::Range;

use ioduel_sys::units::Usage;
use serde::{Deserialize, Serialize};

use super::json::map_strings;

const START: &str = "{secret:";
const VARIABLE_PREFIX: &str = "IODUEL_SECRET_";
/// A shorter value could be any word or number in a server's output.
const SHORTEST_ECHO: usize = 6;

/// The value of each placeholder, by its name.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Secrets(pub(super) BTreeMap<String, String>);

pub fn placeholder(name: &str) -> String {
    format!("{START}{name}}}")
}

/// The name and the place of each placeholder in the text.
pub fn placeholders(text: &str) -> impl Iterator<Item = (&str, Range<usize>)> {
    text.match_indices(START).filter_map(|(start, _)| {
        let rest = &text[start + START.len()..];
        let (name, after) =
            rest.split_at(rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')?);
        let end = text.len() - after.strip_prefix('}')?.len();
        (!name.is_empty()).then_some((name, start..end))
    })
}

/// The placeholder's name, if the text is one placeholder and nothing else.
pub fn lone_placeholder(text: &str) -> Option<&str> {
    let (name, place) = placeholders(text).next()?;
    (place.len() == text.len()).then_some(name)
}

impl Secrets {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Gives each placeholder in a JSON text the value that `variable` has for it.
    pub fn supply(
        &mut self,
        json: &str,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<(), Usage> {
        let mut missing = BTreeMap::new();
        map_strings(json, |key, setting| {
            // A whole input that comes from a variable may hold placeholders of the user's own.
            let mut texts = vec![setting.to_owned()];
            while let Some(text) = texts.pop() {
                for (name, _) in placeholders(&text) {
                    let full_name = format!("{VARIABLE_PREFIX}{name}");
                    let value = variable(&full_name).filter(|value| !value.is_empty());
                    if value.is_none() {
                        missing.insert(full_name, format!("{} = {setting:?}", key?));
                    }
                    if self
                        .0
                        .insert(name.to_owned(), value.clone().unwrap_or_default())
                        .is_none()
                    {
                        texts.extend(value);
                    }
                }
            }
            None
        });
        if missing.is_empty() {
            return Ok(());
        }
        let lines = missing
            .iter()
            .map(|(variable, setting)| format!("\n  {variable}, for {setting}"));
        Err(Usage(format!(
            "this run needs inputs that were not stored. Set these environment variables:{}",
            lines.collect::<String>()
        )))
    }

    /// `write` appends a value to the text that has been made so far.
    fn expand(&self, text: &str, write: impl Fn(&mut String, &str)) -> String {
        let (mut expanded, mut done) = (String::new(), 0);
        for (name, place) in placeholders(text) {
            if let Some(value) = self.0.get(name) {
                expanded += &text[done..place.start];
                write(&mut expanded, value);
                done = place.end;
            }
        }
        expanded + &text[done..]
    }

    /// A hidden input may hold placeholders of the user's own, so values are expanded too.
    pub fn reveal(&self, text: &str) -> String {
        self.expand(text, |out, value| {
            *out += &self.expand(value, String::push_str)
        })
    }

    /// A placeholder that is the whole command is run as it is. Any other is quoted.
    pub fn reveal_in_command(&self, command: &str, port: u16) -> String {
        let whole = lone_placeholder(command).and_then(|name| self.0.get(name));
        let command = whole
            .map_or(command, String::as_str)
            .replace("{port}", &port.to_string());
        self.expand(&command, push_quoted)
    }

    pub fn redact(&self, text: &str) -> String {
        let echoes = self.0.values().filter(|value| value.len() >= SHORTEST_ECHO);
        echoes.fold(text.to_owned(), |text, value| {
            text.replace(value, "[redacted]")
        })
    }
}

/// Appends `value` so that a shell takes it as text, even if `command` ends inside quotes.
fn push_quoted(command: &mut String, value: &str) {
    let (mut open, mut letters) = (None, command.chars());
    while let Some(letter) = letters.next() {
        match (open, letter) {
            (None | Some('"'), '\\') => _ = letters.next(),
            (None, '\'' | '"') => open = Some(letter),
            _ if open == Some(letter) => open = None,
            _ => {}
        }
    }
    let open = open.map(String::from).unwrap_or_default();
    *command += &format!("{open}'{}'{open}", value.replace('\'', r"'\''"));
}
