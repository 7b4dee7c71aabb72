//! Reads a scenario file, and names the line of whatever is wrong with it.

use ioduel_results::{Question, Scenario, nearest};
use serde::Deserialize;
use serde_json::Value;
use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

use super::layer::{fields, has_scope};
use super::role::Scope;
use super::settings::Settings;
use super::values::{self, FileSet, MixEntry};

pub const FORMAT: u64 = 1;

pub fn parse(text: &str) -> Result<Scenario, String> {
    let spanned = DeTable::parse(text)
        .map_err(|error| lookalike(text, &error).unwrap_or_else(|| locate(text, &error)))?;
    let value: Value = toml::from_str(text).map_err(|error| locate(text, &error))?;
    match value["format"].as_u64() {
        Some(FORMAT) => {}
        Some(newer) if newer > FORMAT => {
            return Err(format!(
                "it has format {newer}, and this ioduel reads format {FORMAT}; upgrade ioduel"
            ));
        }
        _ if let Some(other) = value.get("format") => {
            return Err(format!(
                "`format` is {other}, and must be a whole number without quotes: write `format = {FORMAT}`"
            ));
        }
        _ => {
            return Err(format!(
                "it must state its format: put `format = {FORMAT}` on its first line"
            ));
        }
    }
    File(text).table(spanned.get_ref(), &value, Table::Top)?;
    Scenario::deserialize(value).map_err(|error| error.to_string())
}

/// The error and its place. The line is not quoted, since it may hold a credential.
fn locate(text: &str, error: &toml::de::Error) -> String {
    let before = error
        .span()
        .and_then(|span| text.get(..span.start))
        .unwrap_or_default();
    let column = before
        .chars()
        .rev()
        .take_while(|&letter| letter != '\n')
        .count()
        + 1;
    format!(
        "line {}, column {column}: {}",
        before.matches('\n').count() + 1,
        error.message()
    )
}

/// Explains a syntax error that comes from a character which only looks like TOML's, as in text
/// copied from a web page or a word processor.
fn lookalike(text: &str, error: &toml::de::Error) -> Option<String> {
    let number = text.get(..error.span()?.start)?.matches('\n').count();
    let line = text.lines().nth(number)?;
    // Within quotes or a comment they would be no mistake.
    let bare = line.split(['"', '\'']).step_by(2).collect::<String>();
    bare.split('#').next()?.chars().find_map(|found| {
        let (what, remedy) = match found {
            '\u{a0}' | '\u{202f}' => ("a no-break space", "type a plain space"),
            '\u{200b}'..='\u{200f}' | '\u{2060}' => ("an invisible character", "delete it"),
            '‘' | '’' | '“' | '”' | '„' => ("a curly quote", "type a straight one"),
            '‐'..='—' | '−' => ("a typographic dash", "type a plain -"),
            _ if found.is_whitespace() && !found.is_ascii() => {
                ("an unusual space", "type a plain one")
            }
            _ => return None,
        };
        Some(format!(
            "line {}: it holds {what} (U+{:04X}); {remedy}",
            number + 1,
            u32::from(found)
        ))
    })
}

/// The kinds of TOML table in a scenario file, each of which has its own keys.
#[derive(Clone, Copy, PartialEq)]
enum Table {
    Top,
    Part,
    Request,
    Files,
    Answer,
}

impl Table {
    fn keys(self) -> Vec<String> {
        let (own, fields): (&[&str], _) = match self {
            Self::Top => (
                &["format", "name", "question", "part", "answer"],
                fields(&Settings::default()),
            ),
            Self::Part => (&["name"], fields(&Settings::default())),
            Self::Request => (&[], fields(&MixEntry::default())),
            Self::Files => (&[], fields(&FileSet::default())),
            Self::Answer => (&[], fields(&Question::default())),
        };
        own.iter()
            .map(|&key| key.to_owned())
            .chain(fields.into_iter().map(|(key, _)| key))
            .collect()
    }

    fn check(self, key: &str, value: &Value) -> Result<(), String> {
        let alone = serde_json::json!({ key: value });
        let typed = match (self, key) {
            (Self::Part, _) if has_scope(key, Scope::Run) => {
                return Err(
                    "it holds for the whole run; move it above the first [[part]]".to_owned(),
                );
            }
            (Self::Top | Self::Part, "name" | "question") => String::deserialize(value).map(drop),
            (Self::Top | Self::Part, "slo") if let Some(text) = value.as_str() => {
                return values::slo(text).map(drop);
            }
            (Self::Top | Self::Part, _) => return Settings::check_key(key, value),
            (Self::Request, _) => MixEntry::deserialize(alone).map(drop),
            (Self::Files, _) => FileSet::deserialize(alone).map(drop),
            (Self::Answer, _) => Question::deserialize(alone).map(drop),
        };
        typed.map_err(|error| error.to_string())
    }
}

/// A scenario file's text, which is checked key by key so that an error can name its line.
struct File<'a>(&'a str);

impl File<'_> {
    fn table(&self, spanned: &DeTable<'_>, values: &Value, kind: Table) -> Result<(), String> {
        let known = kind.keys();
        for (key, item) in spanned {
            let (name, value) = (key.get_ref().as_ref(), &values[key.get_ref().as_ref()]);
            if !known.iter().any(|known| known == name) {
                // In TOML, a key that follows a table's header belongs to that table.
                let advice =
                    if kind != Table::Top && Table::Top.keys().iter().any(|known| known == name) {
                        "here it belongs to the [[table]] above; move it above that".to_owned()
                    } else {
                        format!(
                            "did you mean `{}`?",
                            nearest(name, known.iter().map(String::as_str))
                        )
                    };
                return Err(self.at(key, format_args!("unknown key `{name}`; {advice}")));
            }
            let inner = match (kind, name) {
                (Table::Top, "part") => Table::Part,
                (Table::Top, "files") => Table::Files,
                (Table::Top, "answer") => Table::Answer,
                (Table::Top | Table::Part, "request") => Table::Request,
                _ => {
                    kind.check(name, value)
                        .map_err(|error| self.at(key, format_args!("`{name}`: {error}")))?;
                    continue;
                }
            };
            let misshapen = || {
                self.at(
                    key,
                    format_args!("`{name}` is a list of tables: start each with [[{name}]]"),
                )
            };
            let DeValue::Array(items) = item.get_ref() else {
                return Err(misshapen());
            };
            for (index, item) in items.iter().enumerate() {
                self.table(
                    item.get_ref().as_table().ok_or_else(misshapen)?,
                    &value[index],
                    inner,
                )?;
            }
        }
        Ok(())
    }

    fn at(&self, key: &Spanned<DeString<'_>>, message: std::fmt::Arguments<'_>) -> String {
        format!(
            "line {}: {message}",
            self.0[..key.span().start].matches('\n').count() + 1
        )
    }
}
