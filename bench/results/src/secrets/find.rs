//! Finds credentials in a text by what stands before them: a telling name, `Bearer`, or a URL's scheme.

use std::ops::Range;

use super::names::{Likelihood, likelihood};

const PLACEHOLDER_START: &str = "{secret:";
/// The schemes of an `Authorization` header, which stay readable.
const SCHEMES: [&str; 6] = [
    "Bearer ",
    "Basic ",
    "Digest ",
    "Negotiate ",
    "Token ",
    "ApiKey ",
];
/// How JSON web tokens and the keys of well-known services start. They need no name.
const TOKEN_STARTS: &str =
    "eyJ ghp_ gho_ ghs_ ghu_ github_pat_ glpat- xoxb- xoxp- sk- sk_live_ sk_test_ AKIA AIza";
/// Programs that take a password after a short flag.
const SHORT_FLAGS: [(&str, &str); 7] = [
    ("sshpass", "-p"),
    ("mysql", "-p"),
    ("mariadb", "-p"),
    ("mongo", "-p"),
    ("docker login", "-p"),
    ("redis-cli", "-a"),
    ("valkey-cli", "-a"),
];

/// What kind of text is searched, which decides where a value ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Syntax {
    /// `Name: value`
    Header,
    /// A URL, or its path and query.
    Url,
    /// JSON, a form, XML, YAML or multipart.
    Body,
    /// A line for `sh`.
    Command,
    /// A message, a log or a reply, in which only unmistakable names count.
    Prose,
}

/// A credential's place in the text, and the name that marked it.
pub struct SecretMatch<'a> {
    pub name: &'a str,
    pub value: Range<usize>,
}

pub fn placeholder(name: &str) -> String {
    format!("{PLACEHOLDER_START}{name}}}")
}

/// The placeholders that the text holds.
pub fn placeholders(text: &str) -> impl Iterator<Item = SecretMatch<'_>> {
    text.match_indices(PLACEHOLDER_START)
        .filter_map(|(start, _)| {
            let rest = &text[start + PLACEHOLDER_START.len()..];
            let (name, after) =
                rest.split_at(rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')?);
            let value = start..text.len() - after.strip_prefix('}')?.len();
            (!name.is_empty()).then_some(SecretMatch { name, value })
        })
}

/// The credentials in the text, in order. None overlaps another.
pub fn credentials(text: &str, syntax: Syntax) -> Vec<SecretMatch<'_>> {
    let (search, mut all, mut at) = (Search { text, syntax }, Vec::new(), 0);
    while let Some(offset) = text[at..].find(is_in_name) {
        let start = at + offset;
        at = search.until(start, |c| !is_in_name(c));
        let word = start..at;
        let found = (search.user_info(&word))
            .or_else(|| search.named_value(&word))
            .or_else(|| search.flag_value(&word))
            .or_else(|| search.token(&word));
        if let Some(found) = found.filter(|found| search.may_be_secret(&text[found.value.clone()]))
        {
            at = at.max(found.value.end);
            all.push(found);
        }
    }
    all
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_-.".contains(c)
}

/// The rules that find credentials in one text. Each takes the range of one word, and finds the
/// credential that this word introduces.
struct Search<'a> {
    text: &'a str,
    syntax: Syntax,
}

impl<'a> Search<'a> {
    /// `scheme://user:password@host`, `https://token@host`, or `user:password@host` as a word of its own.
    fn user_info(&self, word: &Range<usize>) -> Option<SecretMatch<'a>> {
        let has_scheme = self.text[word.end..].starts_with("://");
        let starts_word = self.before(word.start).is_none_or(|c| " ='\"`".contains(c));
        let start = match has_scheme {
            true => word.end + "://".len(),
            false if starts_word && self.text[word.end..].starts_with(':') => word.start,
            false => return None,
        };
        let rest =
            &self.text[start..self.until(start, |c| c.is_whitespace() || "'\"`".contains(c))];
        let authority = rest.split(['/', '?', '#']).next()?;
        let after_colon = authority.split_once(':').map(|(_, after)| after);
        let is_port = |text: &str| text.starts_with(['$', '{', ':']) || text.parse::<u16>().is_ok();
        let length = match authority.rfind('@') {
            Some(length) => length,
            // People leave a `/`, `?` or `#` in a password unescaped.
            None if has_scheme && !is_port(after_colon?) => rest.rfind('@')?,
            None => return None,
        };
        let is_secret = match rest[..length].split_once(':') {
            Some((_, password)) => self.may_be_secret(password) && !rest.contains("@sha256:"),
            None => self.text[word.clone()].starts_with("http"),
        };
        is_secret.then_some(SecretMatch {
            name: "user info",
            value: start..start + length,
        })
    }

    /// `name=value`, `name: value`, `"name": "value"`, `<name>value<`, or a field of a multipart form.
    fn named_value(&self, word: &Range<usize>) -> Option<SecretMatch<'a>> {
        let (name, before) = (&self.text[word.clone()], &self.text[..word.start]);
        let after_name = &self.text[word.end..];
        let rest = after_name
            .trim_start_matches(['\\', '"', '\'', ']'])
            .trim_start_matches("%5D");
        let is_quoted = rest.len() < after_name.len();
        let rest = if self.syntax == Syntax::Command && !is_quoted {
            rest
        } else {
            rest.trim_start_matches(' ')
        };
        let start_of = |rest: &str| self.text.len() - rest.len();
        let is_placeholder = before.ends_with('{') && name == "secret";
        if !rest.starts_with(['=', ':', '>', '\r', '\n'])
            || is_placeholder
            || !self.is_secret_name(name)
        {
            return None;
        }
        // As in `-H 'Cookie: a b'`, but not `sh -c 'TOKEN=a ./server'`.
        let enclosing = self.before(word.start).filter(|&c| {
            "'\"".contains(c) && !is_quoted && !before[..before.len() - 1].ends_with("-c ")
        });
        let value = if let Some(rest) = rest.strip_prefix('=') {
            let is_spaced = self.syntax != Syntax::Command && after_name.starts_with(' ');
            let start = start_of(if is_spaced {
                rest.trim_start_matches(' ')
            } else {
                rest
            });
            match (self.syntax, enclosing) {
                (Syntax::Url, _) => start..self.until(start, |c| "&# ".contains(c)),
                (_, Some(quote)) if !before.ends_with("=\"") => {
                    start..self.closing(start, &quote.to_string())
                }
                (Syntax::Body, _) => self
                    .quoted(start)
                    .unwrap_or(start..self.until(start, |c| "&\"\r\n".contains(c))),
                _ => self.shell_word(start),
            }
        } else if let Some(rest) = rest
            .strip_prefix(':')
            .filter(|rest| !rest.starts_with([':', '/']))
        {
            let start = self.after_scheme(start_of(rest.trim_start_matches([' ', '\t'])));
            let is_header = self.syntax == Syntax::Header && before.trim().is_empty();
            match (self.syntax, enclosing) {
                _ if is_header => start..self.text.trim_end().len().max(start),
                (Syntax::Url, _) => return None,
                (_, Some(quote)) => start..self.closing(start, &quote.to_string()),
                _ if let Some(value) = self.quoted(start) => {
                    self.after_scheme(value.start).min(value.end)..value.end
                }
                _ if is_quoted => start..self.until(start, |c| ",}]{[ \r\n".contains(c)),
                (Syntax::Body, _) => start..self.until(start, |c| "\r\n".contains(c)),
                _ if rest.starts_with(' ') || before.ends_with("-H ") => self.shell_word(start),
                // Such as `auth:8080`.
                _ => return None,
            }
        } else if let Some(rest) = rest
            .strip_prefix('>')
            .filter(|_| before.ends_with(['<', ':']))
        {
            start_of(rest)..self.until(start_of(rest), |c| c == '<')
        } else if before.ends_with("name=\"") {
            let start = start_of(rest.trim_start());
            start..self.until(start, |c| "\r\n".contains(c))
        } else {
            return None;
        };
        Some(SecretMatch { name, value })
    }

    /// `--password value`, `sshpass -p value` or `curl -u user:password`.
    fn flag_value(&self, word: &Range<usize>) -> Option<SecretMatch<'a>> {
        let (flag, before) = (&self.text[word.clone()], &self.text[..word.start]);
        let is_flag = flag.starts_with('-') || flag == "requirepass";
        if !is_flag || !matches!(self.syntax, Syntax::Command | Syntax::Prose) {
            return None;
        }
        let rest = self.text[word.end..]
            .strip_prefix([' ', '\t', '='])
            .map(str::trim_start);
        let next = rest
            .filter(|rest| !rest.starts_with("--"))
            .map(|rest| self.shell_word(self.text.len() - rest.len()));
        // Only a program's first such flag counts: the `-p` of the `ssh` behind `sshpass` is a port.
        let is_password = |(program, short): &&(&str, &str)| {
            let since = || Some(&before[before.rfind(program)?..]);
            flag.starts_with(short)
                && since().is_some_and(|since| {
                    !since.contains(&format!(" {short}"))
                        && !since.contains([';', '&'])
                        && !since.contains(" ssh ")
                })
        };
        let (name, value) = match SHORT_FLAGS.iter().find(is_password) {
            Some(_) if rest.is_none() || flag.len() > 2 => {
                ("password", self.shell_word(word.start + 2))
            }
            Some(_) => ("password", next?),
            None if ["-u", "--user", "--proxy-user"].contains(&flag) => {
                let (user, password) = self.text[next.clone()?].split_once(':')?;
                let is_owner = user.parse::<u32>().is_ok() || user == password;
                (!is_owner && self.may_be_secret(password)).then_some(("user info", next?))?
            }
            None if self.is_secret_name(flag) => (flag, next?),
            None => return None,
        };
        Some(SecretMatch { name, value })
    }

    /// `Bearer value`, or a token that its own first letters give away.
    fn token(&self, word: &Range<usize>) -> Option<SecretMatch<'a>> {
        let text = &self.text[word.clone()];
        let value = if text.eq_ignore_ascii_case("bearer") && self.text[word.end..].starts_with(' ')
        {
            let start = word.end + 1;
            Some(start..self.until(start, |c| !is_in_name(c) && !"~+/=".contains(c)))
                .filter(|value| value.len() >= 8)?
        } else if text.len() >= 20 && TOKEN_STARTS.split(' ').any(|start| text.starts_with(start)) {
            word.clone()
        } else {
            return None;
        };
        Some(SecretMatch {
            name: "token",
            value,
        })
    }

    fn is_secret_name(&self, name: &str) -> bool {
        likelihood(name)
            >= if self.syntax == Syntax::Prose {
                Likelihood::Anywhere
            } else {
                Likelihood::InSettings
            }
    }

    /// False for what only says where a credential is: a placeholder, a variable or a file.
    fn may_be_secret(&self, value: &str) -> bool {
        let is_variable = value.strip_prefix('$').is_some_and(|name| {
            let is_upper =
                |c: char| c.is_ascii_uppercase() || c.is_ascii_digit() || "_{}".contains(c);
            name.starts_with('(') || name.chars().all(is_upper)
        });
        let is_file = ["./", "../", "~/"]
            .iter()
            .any(|start| value.starts_with(start))
            || [".pem", ".key", ".crt"]
                .iter()
                .any(|end| value.ends_with(end));
        let is_in_shell = matches!(self.syntax, Syntax::Command | Syntax::Prose);
        let is_reference = is_in_shell && (is_variable || is_file)
            || placeholders(value).any(|found| found.value.len() == value.len());
        !is_reference
            && ![
                "", "true", "false", "on", "off", "yes", "no", "none", "null", "{port}",
            ]
            .contains(&value)
    }

    fn before(&self, at: usize) -> Option<char> {
        self.text[..at].chars().next_back()
    }

    /// The first place from `start` on that `ends` accepts, or the end of the text.
    fn until(&self, start: usize, ends: impl Fn(char) -> bool) -> usize {
        self.text[start..]
            .find(ends)
            .map_or(self.text.len(), |length| start + length)
    }

    fn after_scheme(&self, start: usize) -> usize {
        let is_here = |scheme: &&&str| {
            let here = self.text.get(start..start + scheme.len());
            here.is_some_and(|here| here.eq_ignore_ascii_case(scheme))
        };
        start
            + SCHEMES
                .iter()
                .find(is_here)
                .map_or(0, |scheme| scheme.len())
    }

    /// What lies between the quote at `start`, if there is one, and its partner.
    fn quoted(&self, start: usize) -> Option<Range<usize>> {
        let quote = ["\"", "'", "\\\""]
            .into_iter()
            .find(|quote| self.text[start..].starts_with(quote))?;
        let inside = start + quote.len();
        Some(inside..self.closing(inside, quote))
    }

    /// The next `quote` that is not escaped, or the end of the text.
    fn closing(&self, start: usize, quote: &str) -> usize {
        let mut letters = self.text[start..].char_indices();
        while let Some((offset, letter)) = letters.next() {
            if self.text[start + offset..].starts_with(quote) {
                return start + offset;
            }
            if letter == '\\' && quote != "'" {
                letters.next();
            }
        }
        self.text.len()
    }

    /// The shell's word at `start`. If it is one quoted string, the quotes are left out.
    fn shell_word(&self, start: usize) -> Range<usize> {
        let ends_word = |rest: &str| {
            rest.chars()
                .next()
                .is_none_or(|c| c.is_whitespace() || ";&|".contains(c))
        };
        let (first, mut at) = (self.quoted(start), start);
        let past = |inside: &Range<usize>, quote_at: usize| {
            (inside.end + inside.start - quote_at).min(self.text.len())
        };
        while !ends_word(&self.text[at..]) {
            let mut letters = self.text[at..].chars();
            at = match self.quoted(at) {
                // This quote closes a string that the whole assignment lies in.
                Some(inside)
                    if at > start
                        && (inside.end == self.text.len()
                            || ends_word(&self.text[inside.start..])) =>
                {
                    break;
                }
                Some(inside) => past(&inside, at),
                None => {
                    if letters.next() == Some('\\') {
                        letters.next();
                    }
                    self.text.len() - letters.as_str().len()
                }
            };
        }
        first
            .filter(|inside| past(inside, start) == at)
            .unwrap_or(start..at)
    }
}
