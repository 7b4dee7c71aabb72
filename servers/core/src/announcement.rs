//! The lines that a server prints for whatever launched it to read.

use std::fmt;
use std::net::SocketAddr;

use crate::options::ModelOption;

/// A line of a server's output that its launcher acts on. `Display` prints it, and
/// [`Announcement::parse`] reads it back.
#[derive(Clone, Debug, PartialEq)]
pub enum Announcement {
    /// `settings: KEY=VALUE...`, on stderr, just before the server says that it listens.
    Settings(Settings),
    /// `listening on http://ADDRESS`, on stdout, once every worker accepts.
    Listening {
        /// The address that it listens on.
        address: SocketAddr,
        /// Whether it speaks TLS, and so says `https`.
        tls: bool,
    },
    /// `error: MODEL is unavailable: REASON`, on stderr, if the model cannot start.
    Unavailable {
        /// The model's name.
        model: String,
        /// The cause, and the remedy.
        reason: String,
    },
    /// `limit reached: LIMIT=COUNT`, on stderr: the first time that one of the server's own limits
    /// holds something up or refuses it, whenever the count has doubled, and at the exit.
    LimitReached {
        /// The limit's flag without its dashes, or `descriptors`.
        limit: String,
        /// How often it has been reached since the server started.
        count: u64,
    },
}

const SETTINGS: &str = "settings: ";
const LISTENING: &str = "listening on ";
const LIMIT_REACHED: &str = "limit reached: ";
const ERROR: &str = "error: ";
const UNAVAILABLE: &str = " is unavailable: ";

impl Announcement {
    /// Reads a line of the server's output. Returns `None` if it is no announcement.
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
        if let Some(pair) = line.strip_prefix(LIMIT_REACHED) {
            let (limit, count) = pair.split_once('=')?;
            let (limit, count) = (limit.to_owned(), count.parse().ok()?);
            return Some(Self::LimitReached { limit, count });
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
            Self::LimitReached { limit, count } => {
                write!(formatter, "{LIMIT_REACHED}{limit}={count}")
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

    /// The defaults that are not in effect, as this kernel lacks them.
    pub fn left_off(&self) -> &[String] {
        &self.left_off
    }

    /// Adds `later`, whose values replace those here.
    #[must_use]
    pub fn and(mut self, later: Self) -> Self {
        self.left_off.extend(later.left_off);
        let values = later.values.into_iter();
        values.fold(self, |settings, (key, value)| settings.with(&key, value))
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
    use super::Announcement;

    #[test]
    fn each_line_prints_as_it_was_read() {
        for line in [
            "settings: workers=1 trigger=edge",
            "settings: direct=off (left off, as this kernel lacks it: direct)",
            "settings: a=b (left off, as this kernel lacks them: taskrun=defer, direct)",
            "listening on http://[::1]:80",
            "listening on https://127.0.0.1:443",
            "limit reached: upstream-connections=4",
            "error: uring is unavailable: io_uring is blocked: no; ask",
        ] {
            assert_eq!(Announcement::parse(line).unwrap().to_string(), line);
        }
        assert_eq!(Announcement::parse("error: cannot listen"), None);
    }
}
