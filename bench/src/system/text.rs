//! Reading what the kernel says of itself.

/// A small file of /proc or /sys, trimmed.
pub fn read(path: impl AsRef<std::path::Path>) -> Option<String> {
    std::fs::read_to_string(path)
        .ok()
        .map(|text| text.trim().to_owned())
}
