//! Opens a results file of any released format.

use std::io::{self, BufReader, Read};
use std::path::Path;

use ioduel_sys::units::Usage;
use serde::Deserialize;
use serde_json::Value;

use crate::migrate;
use crate::results::Results;
use crate::secrets::Secrets;
use crate::stats;

/// The version of the results file's format that this build writes and reads.
pub const FORMAT: u64 = 1;

impl Results {
    /// Reads a file, removes any credentials from it, and redoes its statistics from the raw rounds.
    pub fn open(path: &Path) -> Result<Self, Usage> {
        #[derive(Deserialize)]
        struct Preamble {
            format: u64,
            #[serde(default)]
            command: Value,
            #[serde(default)]
            scenario: Value,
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
        let file = std::fs::File::open(path).map_err(|error| wrong(&error))?;
        let mut input = Tee {
            file,
            copy: Vec::new(),
        };
        let Preamble {
            format,
            command,
            scenario,
        } = serde_json::from_reader(BufReader::new(&mut input)).map_err(unreadable)?;
        if format != FORMAT {
            return Err(wrong(&format_args!(
                "it has format {format}, and this ioduel reads format {FORMAT}; upgrade ioduel"
            )));
        }
        let command = Vec::deserialize(command).map_err(unreadable)?;
        let json = String::from_utf8(input.copy).map_err(|error| wrong(&error))?;
        // The values are forgotten afterwards. If a repeat used them, it would run parts of commands
        // that it had not shown to the user.
        let mut secrets = Secrets::default();
        let concealed = secrets.conceal_results(&json, &scenario.to_string(), &command);
        drop(json);
        let mut results: Self = serde_json::from_str(&concealed).map_err(unreadable)?;
        drop(concealed);
        results.command = secrets.conceal_command_line(&command);
        migrate::fill_in(&mut results);
        (0..results.points.len()).for_each(|index| stats::summarise(&mut results, index));
        Ok(results)
    }
}

/// Keeps a copy of all that is read. The input is parsed twice, and a pipe can be read only once.
struct Tee {
    file: std::fs::File,
    copy: Vec<u8>,
}

impl Read for Tee {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        self.copy.extend_from_slice(&buffer[..count]);
        Ok(count)
    }
}
