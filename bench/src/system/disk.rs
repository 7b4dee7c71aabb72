//! What a sync costs on the disk that a log goes to.

use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};

const TRIES: u64 = 40;
const LONGEST: Duration = Duration::from_millis(250);

/// The median time, in microseconds, of a bare loop that appends `length` bytes and syncs them.
pub fn sync_micros(folder: &Path, length: usize) -> io::Result<f64> {
    let (file, record) = (tempfile::NamedTempFile::new_in(folder)?, vec![b'x'; length]);
    let (start, mut times) = (Instant::now(), Vec::new());
    for turn in (0..TRIES).take_while(|&turn| turn < 3 || start.elapsed() < LONGEST) {
        let before = Instant::now();
        file.as_file().write_all_at(&record, turn * length as u64)?;
        file.as_file().sync_data()?;
        times.push(before.elapsed());
    }
    times.sort_unstable();
    Ok(times[times.len() / 2].as_secs_f64() * 1e6)
}
