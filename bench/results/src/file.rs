//! Opens a results file of any released format.

use std::path::Path;

use ioduel_sys::units::Usage;
use serde::Deserialize;

use crate::cell::Traits;
use crate::results::Results;
use crate::stats;

pub const FORMAT: u64 = 1;

impl Results {
    /// Reads a file, and redoes its statistics from the raw rounds.
    pub fn open(path: &Path) -> Result<Self, Usage> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u64,
        }
        let wrong = |error: &dyn std::fmt::Display| Usage(format!("{}: {error}", path.display()));
        let unreadable = |error: serde_json::Error| {
            let what = if error.is_eof() {
                "the file is cut short"
            } else {
                "not an ioduel results file"
            };
            wrong(&format_args!("{what}: {error}"))
        };
        let path = if path.is_dir() {
            &path.join("results.json")
        } else {
            path
        };
        let open = || {
            std::fs::File::open(path)
                .map(std::io::BufReader::new)
                .map_err(|error| wrong(&error))
        };
        let Versioned { format } = serde_json::from_reader(open()?).map_err(unreadable)?;
        if format != FORMAT {
            return Err(wrong(&format_args!(
                "it has format {format}, and this ioduel reads format {FORMAT}; upgrade ioduel"
            )));
        }
        let mut results: Self = serde_json::from_reader(open()?).map_err(unreadable)?;
        for cell in results
            .cells
            .iter_mut()
            .filter(|cell| cell.traits.is_none())
        {
            cell.traits = cell.program.model_name().map(first_traits);
        }
        (0..results.points.len()).for_each(|index| stats::summarise(&mut results, index));
        Ok(results)
    }
}

/// The models' traits in the releases whose files do not hold them.
fn first_traits(model: &str) -> Traits {
    let twin = match model {
        "poll" | "select" | "uring" => Some("epoll"),
        "monoio" => Some("monoio-epoll"),
        "compio" => Some("compio-epoll"),
        _ => None,
    };
    Traits {
        twin: twin.map(str::to_owned),
        process_per_connection: model == "prefork",
        mechanism: None,
    }
}
