//! What one of our own servers says of itself.

use ioduel_servers::front_end::Settings;
use ioduel_servers::model::Announcement;

/// The outcome of a model's start, as its server printed it.
pub enum Announced {
    Ready {
        port: u16,
        settings: Option<Settings>,
    },
    Unavailable(String),
}

/// Reads all that the server has printed so far.
pub fn read(output: &str) -> Option<Announced> {
    let whole_lines = output
        .split_inclusive('\n')
        .filter(|line| line.ends_with('\n'));
    let mut settings = None;
    for announcement in whole_lines.filter_map(Announcement::parse) {
        match announcement {
            Announcement::Settings(in_effect) => settings = Some(in_effect),
            Announcement::Listening { address, .. } => {
                let port = address.port();
                return Some(Announced::Ready { port, settings });
            }
            Announcement::LimitReached { .. } => {}
            Announcement::Unavailable { reason, .. } => {
                return Some(Announced::Unavailable(reason));
            }
        }
    }
    None
}

/// The first limit that the server has said that it reached.
pub fn limit_reached(output: &str) -> Option<String> {
    output
        .lines()
        .find_map(|line| match Announcement::parse(line)? {
            Announcement::LimitReached { limit, .. } => Some(limit),
            _ => None,
        })
}

/// Whether a line says only that the server has started.
pub fn is_routine(line: &str) -> bool {
    matches!(
        Announcement::parse(line),
        Some(Announcement::Settings(_) | Announcement::Listening { .. })
    )
}
