//! Suggestions for a name that was mistyped.

/// The known name that is most like `name`, for a "did you mean" message.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> &'a str {
    let name = name.to_lowercase();
    let likeness = |known: &&str| (strsim::jaro_winkler(&name, known) * 1e6) as u64;
    known.into_iter().max_by_key(likeness).unwrap_or_default()
}
