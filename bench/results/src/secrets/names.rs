//! Tells from the name of a header, field, flag or variable whether its value is a credential.

/// How surely a name marks a credential.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Likelihood {
    No,
    /// Such as `key` or `session`, which are ordinary words in a message.
    InSettings,
    Anywhere,
}

/// A word that ends in one of these marks a credential, as `PGPASSWORD` and `accesstoken` do.
const ENDINGS: &str = "password passwd passphrase secret secrets token credential credentials \
    authorization cookie apikey accesskey secretkey privatekey authkey sessid sessionid requirepass masterauth";
/// These mark one when they are a whole word.
const WORDS: &str = "pass pwd pw auth authentication key jwt bearer session sid sig signature hmac otp pin \
    creds csrf xsrf assertion";
/// A name that ends in one of these is about a credential, or a service, and does not hold one.
const LAST_WORDS: &str = "file path dir url uri host port addr address endpoint service server name user \
    username type mode method format algorithm header prefix size length bits count limit ttl timeout \
    lifetime expiry cache cores cpus enabled required";
/// These make a name harmless, as in `--no-auth` and `sort_key`.
const FIRST_WORDS: &str =
    "no skip disable max min public sort cache partition routing primary idempotency";

pub fn likelihood(name: &str) -> Likelihood {
    let words = words(name);
    let has = |list: &str, word: &String| list.split(' ').any(|listed| listed == word);
    let is_marked = |word: &String| ENDINGS.split(' ').any(|ending| word.ends_with(ending));
    if words.last().is_none_or(|last| has(LAST_WORDS, last)) || has(FIRST_WORDS, &words[0]) {
        return Likelihood::No;
    }
    match words.iter().rposition(|word| has(WORDS, word)) {
        _ if words.iter().any(is_marked) => Likelihood::Anywhere,
        Some(at @ 1..) if ["key", "pass", "pwd", "auth"].contains(&&*words[at]) => {
            Likelihood::Anywhere
        }
        Some(_) => Likelihood::InSettings,
        None => Likelihood::No,
    }
}

/// The name as a placeholder has it: `X-Api-Key` and `xApiKey` both give `X_API_KEY`.
pub fn constant_case(name: &str) -> String {
    words(name).join("_").to_ascii_uppercase()
}

/// Splits at all but letters, and where camel case starts a word.
fn words(name: &str) -> Vec<String> {
    let (mut spaced, mut previous) = (String::new(), ' ');
    for letter in name.chars() {
        if letter.is_ascii_uppercase() && previous.is_ascii_lowercase() {
            spaced.push(' ');
        }
        spaced.push(letter.to_ascii_lowercase());
        previous = letter;
    }
    let words = spaced.split(|letter: char| !letter.is_ascii_lowercase());
    words
        .filter(|word| !word.is_empty())
        .map(str::to_owned)
        .collect()
}
