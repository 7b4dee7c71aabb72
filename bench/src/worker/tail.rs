//! The end of what a child has printed.

use std::io::Read;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

const KEPT: usize = 64 << 10;

/// Keeps the last 64 KiB of a child's output.
pub struct Tail {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Tail {
    /// Reads all the time, so that a talkative child never blocks on its pipe.
    pub fn follow(mut output: impl Read + Send + 'static) -> Self {
        let bytes = Arc::<Mutex<Vec<u8>>>::default();
        let (shared, mut buffer) = (Arc::clone(&bytes), [0; 4096]);
        let reader = thread::spawn(move || {
            while let Ok(count @ 1..) = output.read(&mut buffer) {
                let mut bytes = shared.lock().unwrap_or_else(PoisonError::into_inner);
                bytes.extend(&buffer[..count]);
                let excess = bytes.len().saturating_sub(KEPT);
                bytes.drain(..excess);
            }
        });
        Self { bytes, reader }
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap_or_else(PoisonError::into_inner))
            .into_owned()
    }

    /// All that is kept of a child that has ended, without the values of any placeholders.
    pub fn whole(&self) -> String {
        let deadline = Instant::now() + Duration::from_millis(500);
        while !self.reader.is_finished() && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(1));
        }
        ioduel_results::secrets::redact(&self.text())
    }
}

/// A clause that adds [`last_lines`] to a message, if there are any.
pub fn quoted(output: &str) -> String {
    match last_lines(output).as_str() {
        "" => String::new(),
        lines => format!("; the end of its output: {lines}"),
    }
}

/// The lines of a child's output that most likely say why it failed, as one line. The frames of a
/// stack trace are left out, and a long output is cut to its end and the last error before that.
pub fn last_lines(output: &str) -> String {
    const MOST: usize = 8;
    let is_frame =
        |line: &str| line.starts_with(char::is_whitespace) && line.trim_start().starts_with("at ");
    let lines = output.lines().filter(|line| !is_frame(line)).map(str::trim);
    let mut lines: Vec<_> = lines
        .filter(|line| !line.is_empty() && !super::ready::is_routine(line))
        .collect();
    let cut = lines.len().saturating_sub(MOST);
    let names_error = |line: &&str| {
        ["error", "exception", "panic"]
            .iter()
            .any(|word| line.to_lowercase().contains(word))
    };
    let cause = lines.drain(..cut).rfind(names_error);
    cause
        .into_iter()
        .chain(lines)
        .collect::<Vec<_>>()
        .join(" | ")
}
