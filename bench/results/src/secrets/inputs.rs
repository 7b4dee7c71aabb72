//! Which part of each setting is private.

use std::collections::{HashMap, HashSet};

use super::json::map_strings;
use super::values::{Secrets, lone_placeholder, placeholder};

/// The headers whose values shape a request, and say nothing of the user.
const PUBLIC_HEADERS: &str = "accept accept-encoding accept-language cache-control connection \
    content-encoding content-length content-type expect range te transfer-encoding upgrade";
/// The built-in routes that take parameters, and the names of those.
const PUBLIC_PARAMETERS: [(&str, &str); 4] = [
    ("/api", "work sleep bytes calls delay"),
    ("/blocks", "size count at"),
    ("/append", "sync"),
    ("/publish", "sync"),
];
/// A segment of a path that is this long may be a token.
const LONG_SEGMENT: usize = 20;

fn lists(words: &str, word: &str) -> bool {
    words
        .split(' ')
        .any(|listed| listed.eq_ignore_ascii_case(word))
}

/// `user:password@host` as `user@host`.
pub fn without_password(host: &str) -> String {
    match host
        .rsplit_once('@')
        .and_then(|(login, name)| Some((login.split_once(':')?.0, name)))
    {
        Some((user, name)) => format!("{user}@{name}"),
        None => host.to_owned(),
    }
}

/// Replaces private inputs with placeholders. An input gets the same one wherever it stands.
pub struct Hider<'a> {
    secrets: &'a mut Secrets,
    /// The settings, by key and text, that stay as they are.
    public: HashSet<(String, String)>,
    /// For each name that describes an input, the placeholders of its values.
    known: HashMap<String, HashMap<String, String>>,
}

impl<'a> Hider<'a> {
    pub fn new(secrets: &'a mut Secrets, public: HashSet<(String, String)>) -> Self {
        Self {
            secrets,
            public,
            known: HashMap::new(),
        }
    }

    /// Hides the inputs in a JSON text. Its keys are searched too, as a path may name a histogram.
    pub fn settings(&mut self, json: &str) -> String {
        map_strings(json, |key, text| self.setting(key.unwrap_or("title"), text))
    }

    pub fn command_line(&mut self, words: &[String]) -> Vec<String> {
        let previous = [""].into_iter().chain(words.iter().map(String::as_str));
        let hide = |(previous, word): (&str, &String)| {
            let (flag, value) = match word.split_once('=') {
                _ if word.starts_with("-H") => ("-H", word[2..].trim_start_matches('=')),
                Some((flag, value)) if flag.starts_with("--") => (flag, value),
                _ => (previous, word.as_str()),
            };
            let hidden = match (flag, value.strip_prefix("path=")) {
                ("-H", _) => self.setting("header", value),
                ("--sweep", Some(paths)) => {
                    let mut hide =
                        |path: &str| self.setting("path", path.trim()).unwrap_or(path.to_owned());
                    Some(format!(
                        "path={}",
                        paths
                            .split(',')
                            .map(&mut hide)
                            .collect::<Vec<_>>()
                            .join(",")
                    ))
                }
                _ => flag
                    .strip_prefix("--")
                    .and_then(|key| self.setting(key, value)),
            };
            word[..word.len() - value.len()].to_owned() + hidden.as_deref().unwrap_or(value)
        };
        previous.zip(words).map(hide).collect()
    }

    /// The setting's text without its private parts. `None` if this key has none.
    fn setting(&mut self, key: &str, text: &str) -> Option<String> {
        if self.public.contains(&(key.to_owned(), text.to_owned())) {
            return None;
        }
        let is_name = |name: &str| {
            name.chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        };
        Some(match (key, text.split_once('=')) {
            ("header", _) => self.header(text, is_name),
            ("path" | "ready", _) if !text.contains(" + ") => self.path(text),
            ("body", _) if !text.starts_with('@') => self.hide("body", text),
            ("external" | "upstream", Some((label, command)))
                if key == "external" || is_name(label) =>
            {
                format!(
                    "{label}={}",
                    self.hide(&format!("{label} command"), command)
                )
            }
            ("external" | "upstream" | "setup", _) => self.hide(key, text),
            ("launcher", _) if !lists("ssh slurm", text) => self.hide(key, text),
            ("server-host" | "load-host" | "upstream-host", _) => without_password(text),
            // A request of a mix that has no name goes by its path, as in the metric `/a?b=c.p99`.
            ("path" | "title" | "request" | "metric" | "judged" | "show", _) => {
                let mut hide = |word: &str| {
                    let is_metric = !["path", "title", "request"].contains(&key);
                    let end = word.rfind(".p").filter(|_| is_metric);
                    let (path, rest) =
                        word.split_at(end.unwrap_or(word.trim_end_matches(',').len()));
                    if path.starts_with('/') {
                        self.path(path) + rest
                    } else {
                        word.to_owned()
                    }
                };
                text.split(' ').map(&mut hide).collect::<Vec<_>>().join(" ")
            }
            _ => return None,
        })
    }

    fn header(&mut self, text: &str, is_name: impl Fn(&str) -> bool) -> String {
        match text.split_once(':') {
            Some((name, _)) if lists(PUBLIC_HEADERS, name) => text.to_owned(),
            Some((name, value)) if is_name(name) => match value.trim().split_once(' ') {
                Some((scheme, token)) if lists("bearer basic", scheme) => {
                    format!("{name}: {scheme} {}", self.hide(name, token))
                }
                _ => format!("{name}: {}", self.hide(name, value.trim())),
            },
            None if text.strip_suffix(';').is_some_and(is_name) => text.to_owned(),
            _ => self.hide("header", text),
        }
    }

    fn path(&mut self, text: &str) -> String {
        let text = text.split('#').next().unwrap_or_default();
        let (route, query) = text
            .split_once('?')
            .map_or((text, None), |(route, query)| (route, Some(query)));
        let segments = route
            .split('/')
            .map(|segment| match segment.split_once(';') {
                _ if segment.len() >= LONG_SEGMENT && !segment.contains("{secret:") => {
                    self.hide("path", segment)
                }
                Some((name, parameters)) => format!("{name};{}", self.hide("path", parameters)),
                None => segment.to_owned(),
            });
        let hidden = segments.collect::<Vec<_>>().join("/");
        let Some(query) = query else {
            return hidden;
        };
        let own = route.strip_prefix("/proxy").unwrap_or(route);
        let public = PUBLIC_PARAMETERS.iter().find(|(known, _)| *known == own);
        let is_public = |name: &str, value: &str| {
            let is_amount = value
                .chars()
                .all(|c| c.is_ascii_digit() || ".,".contains(c));
            public.is_some_and(|(_, names)| lists(names, name))
                && (is_amount || lists("none data", value))
        };
        let pairs = query.split('&').map(|pair| match pair.split_once('=') {
            Some((name, value)) if is_public(name, value) => pair.to_owned(),
            Some((name, value)) => format!("{name}={}", self.hide(name, value)),
            None => self.hide("query", pair),
        });
        format!("{hidden}?{}", pairs.collect::<Vec<_>>().join("&"))
    }

    /// The placeholder for a value, which is named after `what` that value is.
    fn hide(&mut self, what: &str, value: &str) -> String {
        if value.trim().is_empty() || lone_placeholder(value).is_some() {
            return value.to_owned();
        }
        let base = what
            .trim()
            .to_ascii_uppercase()
            .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let known = self.known.entry(base.clone()).or_default();
        if !known.contains_key(value) {
            let mut names = (known.len() + 1..).map(|number| match number {
                1 if !base.is_empty() => base.clone(),
                _ => format!("{base}_{number}"),
            });
            let name = names
                .find(|name| !self.secrets.0.contains_key(name))
                .unwrap_or_default();
            known.insert(value.to_owned(), placeholder(&name));
            self.secrets.0.insert(name, value.to_owned());
        }
        known[value].clone()
    }
}
