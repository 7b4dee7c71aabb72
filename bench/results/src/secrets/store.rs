//! A set of credentials: their values, the names of their placeholders, and what is done with both.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use ioduel_sys::units::Usage;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use super::find::{self, Syntax, credentials, placeholder, placeholders};
use super::json::map_strings;
use super::names::{Likelihood, constant_case, likelihood};

const VARIABLE_PREFIX: &str = "IODUEL_SECRET_";
const REDACTED: &str = "[redacted]";
/// A shorter value is removed only where a name marks it, as it could be any word or number.
const SHORTEST_ECHO: usize = 4;
/// This many bytes in common with a credential are redacted, so one that was cut or escaped is too.
const FRAGMENT: usize = 10;
/// The fields of a results file that hold messages, or text that a server sent or printed.
const PROSE_KEYS: [&str; 6] = [
    "notes",
    "failure",
    "reason",
    "start",
    "complaint",
    "tls_error",
];

/// The credentials that a process knows, with the placeholders that stand for them.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Secrets {
    /// Each value that was found, with the name that marked it.
    found: BTreeMap<String, String>,
    /// The forms in which a server might echo those values.
    echoes: BTreeSet<String>,
    /// The name of each value's placeholder.
    names: BTreeMap<String, String>,
    /// The value of each placeholder.
    values: BTreeMap<String, String>,
    /// The placeholders whose values came from variables, and so are not yet quoted for a shell.
    supplied: BTreeSet<String>,
}

impl Secrets {
    pub(super) fn learn(&mut self, text: &str, syntax: Syntax) {
        for found in credentials(text, syntax) {
            self.learn_value(found.name, &text[found.value]);
        }
    }

    pub(super) fn learn_variable(&mut self, name: &str, value: &str) {
        if likelihood(name) == Likelihood::Anywhere && !value.starts_with('/') && value.len() >= 6 {
            self.learn_value(name, value);
        } else if value.contains("://") {
            self.learn(value, Syntax::Prose);
        }
    }

    pub(super) fn learn_command_line(&mut self, words: &[String]) {
        self.map_command_line(words, |secrets, text, syntax| {
            secrets.learn(text, syntax);
            String::new()
        });
    }

    fn learn_value(&mut self, name: &str, value: &str) {
        let name = constant_case(name.trim_start_matches(VARIABLE_PREFIX));
        self.found.entry(value.to_owned()).or_insert(name);
        let decoded = BASE64_STANDARD
            .decode(value)
            .ok()
            .and_then(|bytes| String::from_utf8(bytes).ok());
        let forms = [
            value.to_owned(),
            value.replace("'\\''", "'").replace('\\', ""),
            value.escape_debug().to_string(),
            percent_decode_str(value).decode_utf8_lossy().into_owned(),
            utf8_percent_encode(value, NON_ALPHANUMERIC).to_string(),
            BASE64_STANDARD.encode(value),
            decoded.unwrap_or_default(),
        ];
        for form in forms {
            // The password of `user:password`, and each value of `a=1; b=2`.
            let cookies = form.split(';').filter_map(|pair| pair.split_once('='));
            let parts = form
                .split_once(':')
                .into_iter()
                .chain(cookies)
                .map(|(_, part)| part);
            let echoes = parts
                .chain([&*form])
                .filter(|echo| echo.len() >= SHORTEST_ECHO);
            self.echoes.extend(echoes.map(str::to_owned));
        }
    }

    pub(super) fn extend(&mut self, other: Self) {
        self.echoes.extend(other.echoes);
        self.values.extend(other.values);
        self.supplied.extend(other.supplied);
    }

    /// Gives each placeholder in a JSON text the value that `variable` has for it.
    pub(super) fn supply(
        &mut self,
        json: &str,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<(), Usage> {
        let mut missing = BTreeMap::new();
        map_strings(json, |key, text| {
            for find::SecretMatch { name, .. } in placeholders(text) {
                let variable_name = format!("{VARIABLE_PREFIX}{name}");
                let Some(value) = variable(&variable_name).filter(|value| !value.is_empty()) else {
                    let line = format!("\n  {variable_name}, for {} = {text:?}", key?);
                    missing.entry(variable_name).or_insert(line);
                    continue;
                };
                self.learn_value(name, &value);
                self.values.insert(name.to_owned(), value);
                self.supplied.insert(name.to_owned());
            }
            None
        });
        if missing.is_empty() {
            return Ok(());
        }
        let lines: String = missing.into_values().collect();
        Err(Usage(format!(
            "this run needs credentials, which are never stored. Set these environment variables:{lines}"
        )))
    }

    /// Conceals the credentials in a scenario's JSON.
    pub(super) fn conceal_settings(&mut self, json: &str) -> String {
        // All are learnt first, as a value may also stand in an earlier place where nothing marks it.
        map_strings(json, |key, text| {
            let (syntax, start) = syntax_of(key?, text)?;
            self.learn(&text[start..], syntax);
            None
        });
        map_strings(json, |key, text| self.conceal_field(key, text))
    }

    /// Removes every credential from a results file, given that file's scenario as JSON.
    pub(crate) fn conceal_results(
        &mut self,
        json: &str,
        scenario: &str,
        command: &[String],
    ) -> String {
        self.learn_command_line(command);
        self.conceal_settings(scenario);
        map_strings(json, |key, text| match key {
            Some(key) if PROSE_KEYS.contains(&key) => Some(self.redact(text)),
            _ => self.conceal_field(key, text),
        })
    }

    pub(crate) fn conceal_command_line(&mut self, words: &[String]) -> Vec<String> {
        self.map_command_line(words, Self::conceal)
    }

    /// Passes `edit` the part of each flag's value that may hold a credential.
    fn map_command_line(
        &mut self,
        words: &[String],
        edit: impl Fn(&mut Self, &str, Syntax) -> String,
    ) -> Vec<String> {
        let (mut edited, mut previous) = (Vec::new(), "");
        for word in words {
            let (flag, mut value) = match word.split_once('=') {
                _ if word.starts_with("-H") => ("-H", word[2..].trim_start_matches('=')),
                Some((flag, value)) if flag.starts_with("--") => (flag, value),
                _ => (previous, word.as_str()),
            };
            let mut key = if flag == "-H" {
                "header"
            } else {
                flag.trim_start_matches('-')
            };
            let is_list = key == "sweep";
            if is_list {
                (key, value) = value.split_once('=').unwrap_or(("", value));
            }
            let (syntax, start) = syntax_of(key, value).unwrap_or((Syntax::Url, 0));
            // `key=epoll` and `epoll:accept=herd@PATH` name models, and only look like a query and user info.
            let is_model = syntax == Syntax::Url
                && value.contains('=')
                && !value.contains(['?', ';'])
                && !value.contains("//");
            let value = if is_model { "" } else { &value[start..] };
            let items = value
                .split(|c| is_list && c == ',')
                .map(|item| edit(self, item, syntax));
            edited.push(
                word[..word.len() - value.len()].to_owned() + &items.collect::<Vec<_>>().join(","),
            );
            previous = word;
        }
        edited
    }

    /// Conceals a setting, or a text that quotes a request's path, such as a title or a group's name.
    fn conceal_field(&mut self, key: Option<&str>, text: &str) -> Option<String> {
        if let Some((syntax, start)) = key.and_then(|key| syntax_of(key, text)) {
            return Some(text[..start].to_owned() + &self.conceal(&text[start..], syntax));
        }
        if self.found.is_empty() || !text.contains('/') {
            return None;
        }
        // Here a path may be followed at once by other text, as in the metric `/a?token=b.p99`.
        let known = credentials(text, Syntax::Url)
            .into_iter()
            .filter_map(|found| {
                let mut values = found
                    .value
                    .clone()
                    .map(|end| found.value.start..end + 1)
                    .rev();
                values.find(|range| {
                    text.get(range.clone())
                        .is_some_and(|value| self.found.contains_key(value))
                })
            });
        let known = known.collect();
        Some(replace(text, known, |value| self.placeholder_for(value)))
    }

    pub(super) fn conceal(&mut self, text: &str, syntax: Syntax) -> String {
        self.learn(text, syntax);
        let mut places: Vec<_> = credentials(text, syntax)
            .into_iter()
            .map(|found| found.value)
            .collect();
        // Where nothing marks it, only a value that cannot be an ordinary word is taken for the same.
        let is_distinctive = |value: &&String| {
            value.len() >= 16 || value.len() >= 7 && value.contains(|c: char| c.is_ascii_digit())
        };
        for value in self.found.keys().filter(is_distinctive) {
            places.extend(
                text.match_indices(value)
                    .map(|(start, _)| start..start + value.len()),
            );
        }
        replace(text, places, |value| self.placeholder_for(value))
    }

    fn placeholder_for(&mut self, value: &str) -> String {
        if !self.names.contains_key(value) {
            let base = self.found.get(value).map_or("VALUE", String::as_str);
            let mut name = base.to_owned();
            let mut number = 1;
            while self.values.contains_key(&name) {
                number += 1;
                name = format!("{base}_{number}");
            }
            self.values
                .insert(name.clone(), self.reveal(value, Syntax::Body));
            self.names.insert(value.to_owned(), name);
        }
        placeholder(&self.names[value])
    }

    pub(super) fn reveal(&self, text: &str, syntax: Syntax) -> String {
        let (mut revealed, mut done) = (String::new(), 0);
        for found in placeholders(text) {
            let Some(value) = self.values.get(found.name) else {
                continue;
            };
            revealed += &text[done..found.value.start];
            match syntax == Syntax::Command && self.supplied.contains(found.name) {
                true => revealed += &quote_after(&revealed, value),
                false => revealed += value,
            }
            done = found.value.end;
        }
        revealed + &text[done..]
    }

    pub(super) fn redact(&self, text: &str) -> String {
        let mut places: Vec<_> = credentials(text, Syntax::Prose)
            .into_iter()
            .map(|found| found.value)
            .collect();
        for echo in self.echoes.iter().filter(|echo| echo.len() < FRAGMENT) {
            let is_word = |place: &Range<usize>| {
                !text[..place.start].ends_with(char::is_alphanumeric)
                    && !text[place.end..].starts_with(char::is_alphanumeric)
            };
            let matches = text
                .match_indices(echo)
                .map(|(start, _)| start..start + echo.len());
            places.extend(matches.filter(|place| echo.len() >= 7 || is_word(place)));
        }
        let fragments: HashSet<_> = self
            .echoes
            .iter()
            .flat_map(|echo| echo.as_bytes().windows(FRAGMENT))
            .collect();
        for (start, window) in text.as_bytes().windows(FRAGMENT).enumerate() {
            if fragments.contains(window) {
                places.push(
                    text.floor_char_boundary(start)..text.ceil_char_boundary(start + FRAGMENT),
                );
            }
        }
        let kept: Vec<_> = placeholders(text).map(|found| found.value).collect();
        places.retain(|place| {
            !kept
                .iter()
                .any(|kept| kept.contains(&place.start) && place.end <= kept.end)
        });
        replace(text, places, |_| REDACTED.to_owned())
    }
}

/// The syntax of a setting that can hold credentials, and where in `text` that syntax starts.
fn syntax_of(key: &str, text: &str) -> Option<(Syntax, usize)> {
    match key {
        "header" => Some((Syntax::Header, 0)),
        "path" | "ready" => Some((Syntax::Url, 0)),
        "body" if !text.starts_with('@') => Some((Syntax::Body, 0)),
        "command" | "launcher" | "remote-ioduel" => Some((Syntax::Command, 0)),
        "external" | "upstream" => {
            // A label such as `auth=` comes first. One in capitals is a variable that lacks a label.
            let is_label = |label: &str| !label.contains(' ') && label.contains(char::is_lowercase);
            let label = text.split_once('=').filter(|(label, _)| is_label(label));
            Some((
                Syntax::Command,
                label.map_or(0, |(label, _)| label.len() + 1),
            ))
        }
        _ => None,
    }
}

/// Replaces these places of the text. Those that overlap are replaced as one.
fn replace(
    text: &str,
    mut places: Vec<Range<usize>>,
    mut with: impl FnMut(&str) -> String,
) -> String {
    places.sort_by_key(|place| place.start);
    places.dedup_by(|later, earlier| {
        let overlaps = later.start < earlier.end;
        if overlaps {
            earlier.end = earlier.end.max(later.end);
        }
        overlaps
    });
    let (mut replaced, mut done) = (String::new(), 0);
    for place in places {
        replaced += &text[done..place.start];
        done = place.end;
        replaced += &with(&text[place]);
    }
    replaced + &text[done..]
}

/// Quotes `value` so that a shell takes it as text when it follows `command`, which may end inside quotes.
fn quote_after(command: &str, value: &str) -> String {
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
    format!("{open}'{}'{open}", value.replace('\'', r"'\''"))
}
