//! What one of our own servers says as it starts.

pub enum Announced {
    Ready { port: u16, settings: Option<String> },
    Unavailable(String),
}

/// Reads all that the server has printed so far.
pub fn read(output: &str) -> Option<Announced> {
    let lines = || {
        output
            .split_inclusive('\n')
            .filter_map(|line| line.strip_suffix('\n'))
    };
    let after = |prefix| lines().find_map(|line| line.strip_prefix(prefix));
    if let Some((_, reason)) = lines().find_map(|line| line.split_once(" is unavailable: ")) {
        return Some(Announced::Unavailable(reason.to_owned()));
    }
    Some(Announced::Ready {
        port: after("listening on http://")?
            .rsplit(':')
            .next()?
            .parse()
            .ok()?,
        settings: after("settings: ").map(str::to_owned),
    })
}

/// Whether a line says only that the server has started.
pub fn is_routine(line: &str) -> bool {
    line.starts_with("settings: ") || line.starts_with("listening on ")
}
