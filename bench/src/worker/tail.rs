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

/// The last few lines of a child's output as one line, for an error message.
pub fn last_lines(output: &str) -> String {
    let lines = output.lines().map(str::trim);
    let lines = lines.filter(|line| !line.is_empty() && !super::ready::is_routine(line));
    let lines: Vec<_> = lines.collect();
    lines[lines.len().saturating_sub(6)..].join(" | ")
}
