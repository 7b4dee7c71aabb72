//! Edits the strings of a JSON text without building its tree, which would take many times the room.

/// Passes each string to `edit`, with the nearest key before it, or `None` if it is a key itself.
/// `json` must be valid.
pub fn map_strings(
    json: &str,
    mut edit: impl FnMut(Option<&str>, &str) -> Option<String>,
) -> String {
    let (mut edited, mut rest, mut key) = (String::with_capacity(json.len()), json, "");
    while let Some(start) = rest.find('"') {
        let end = closing_quote(rest, start + 1) + 1;
        let token = &rest[start..end];
        edited.push_str(&rest[..start]);
        rest = &rest[end..];
        let is_key = rest.trim_start().starts_with(':');
        let text: String = serde_json::from_str(token).unwrap_or_default();
        match edit((!is_key).then_some(key), &text).filter(|new| *new != text) {
            Some(new) => edited.push_str(&serde_json::Value::String(new).to_string()),
            None => edited.push_str(token),
        }
        if is_key {
            key = token.trim_matches('"');
        }
    }
    edited + rest
}

fn closing_quote(json: &str, mut at: usize) -> usize {
    while json.as_bytes()[at] != b'"' {
        at += if json.as_bytes()[at] == b'\\' { 2 } else { 1 };
    }
    at
}
