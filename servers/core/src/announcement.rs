//! The lines that a server prints as it starts, and that its launcher reads.

use std::fmt;
use std::net::SocketAddr;

use crate::options::ModelOption;

/// One such line. `Display` prints it, and [`Announcement::parse`] reads it back.
#[derive(Clone, Debug, PartialEq)]
pub enum Announcement {
    /// `settings: KEY=VALUE...`, on stderr, just before the next.
    Settings(Settings),
    /// `listening on http://ADDRESS`, on stdout, once every worker accepts.
    Listening {
        /// Where.
        address: SocketAddr,
        /// Whether it says `https`.
        tls: bool,
    },
    /// `error: MODEL is unavailable: REASON`, on stderr, in place of both.
    Unavailable {
        /// The model's name.
        model: String,
        /// The cause, and the remedy.
        reason: String,
    },
}

const SETTINGS: &str = "settings: ";
const LISTENING: &str = "listening on ";
const ERROR: &str = "error: ";
const UNAVAILABLE: &str = " is unavailable: ";

impl Announcement {
    /// `None` for any other line.
    pub fn parse(line: &str) -> Option<Self> {
        let line = line.trim_end();
        if let Some(settings) = line.strip_prefix(SETTINGS) {
            return Some(Self::Settings(Settings::parse(settings)));
        }
        if let Some(url) = line.strip_prefix(LISTENING) {
            let (scheme, address) = url.split_once("://")?;
            let (address, tls) = (address.parse().ok()?, scheme == "https");
            return Some(Self::Listening { address, tls });
        }
        let (model, reason) = line.strip_prefix(ERROR)?.split_once(UNAVAILABLE)?;
        Some(Self::Unavailable {
            model: model.to_owned(),
            reason: reason.to_owned(),
        })
    }
}

impl fmt::Display for Announcement {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Settings(settings) => write!(formatter, "{SETTINGS}{settings}"),
            Self::Listening { address, tls } => {
                let scheme = if *tls { "https" } else { "http" };
                write!(formatter, "{LISTENING}{scheme}://{address}")
            }
            Self::Unavailable { model, reason } => {
                write!(formatter, "{ERROR}{model}{UNAVAILABLE}{reason}")
            }
        }
    }
}

/// The values in effect, which are not always those that were asked for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    values: Vec<(String, String)>,
    left_off: Vec<String>,
}

impl Settings {
    /// Sets a value, and puts it last.
    #[must_use]
    pub fn with(mut self, key: &str, value: impl ToString) -> Self {
        self.values.retain(|old| old.0 != key);
        self.values.push((key.to_owned(), value.to_string()));
        self
    }

    /// Sets the value that one of the model's options really has.
    #[must_use]
    pub fn with_option<O: ModelOption>(self, value: O) -> Self {
        self.with(O::KEY, value.name())
    }

    /// Notes a default that is not in effect, as this kernel lacks it.
    #[must_use]
    pub fn lacking(mut self, feature: impl ToString) -> Self {
        self.left_off.push(feature.to_string());
        self
    }

    /// Adds `later`, whose values replace those here.
    #[must_use]
    pub fn and(mut self, later: Self) -> Self {
        self.left_off.extend(later.left_off);
        let values = later.values.into_iter();
        values.fold(self, |settings, (key, value)| settings.with(&key, value))
    }

    /// Whether this option has this value.
    pub fn is<O: ModelOption>(&self, value: O) -> bool {
        let mut values = self.values.iter();
        values.any(|(key, name)| key == O::KEY && name == value.name())
    }

    fn parse(text: &str) -> Self {
        let mut parts = text.split(" (");
        let words = parts.next().unwrap_or_default().split_whitespace();
        let pairs = words.filter_map(|word| word.split_once('='));
        let lists = parts.filter_map(|note| note.strip_suffix(')')?.split_once(": "));
        Self {
            values: pairs
                .map(|(key, value)| (key.into(), value.into()))
                .collect(),
            left_off: lists
                .flat_map(|(_, list)| list.split(", "))
                .map(Into::into)
                .collect(),
        }
    }
}

impl fmt::Display for Settings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs = self
            .values
            .iter()
            .map(|(key, value)| format!("{key}={value}"));
        formatter.write_str(&pairs.collect::<Vec<_>>().join(" "))?;
        let pronoun = match self.left_off.len() {
            0 => return Ok(()),
            1 => "it",
            _ => "them",
        };
        let list = self.left_off.join(", ");
        write!(
            formatter,
            " (left off, as this kernel lacks {pronoun}: {list})"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::options::{Direct, Taskrun};

    #[test]
    fn each_line_prints_as_it_was_read() {
        for line in [
            "settings: workers=1 trigger=edge",
            "settings: direct=off (left off, as this kernel lacks it: direct)",
            "listening on http://[::1]:80",
            "listening on https://127.0.0.1:443",
            "error: uring is unavailable: io_uring is blocked: no; ask",
        ] {
            assert_eq!(Announcement::parse(line).unwrap().to_string(), line);
        }
        assert_eq!(Announcement::parse("error: cannot listen"), None);
    }

    #[test]
    fn the_settings_of_the_first_release_are_read_whole() {
        let line = "settings: direct=off taskrun=coop (left off, as this kernel lacks it: \
                    taskrun=defer) (left off, as this kernel lacks them: buffers, direct)";
        let settings = Settings::default()
            .with_option(Direct::Off)
            .with_option(Taskrun::Coop);
        let lacks = ["taskrun=defer", "buffers", "direct"].into_iter();
        let settings = lacks.fold(settings, Settings::lacking);
        assert!(settings.is(Taskrun::Coop) && !settings.is(Direct::On));
        assert_eq!(
            Announcement::parse(line),
            Some(Announcement::Settings(settings))
        );
    }
}
