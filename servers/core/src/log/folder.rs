//! The folder of `--log-dir`, and new files in it.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{mem, thread};

/// How long to wait for another server to leave the folder. One that is stopping takes up to 4 s.
const LOCK_PATIENCE: Duration = Duration::from_secs(5);

/// A new, empty log file.
pub(crate) struct LogFile {
    pub name: String,
    pub path: PathBuf,
    pub file: File,
}

/// Locks the folder, and makes `count` empty files whose names will outlive a crash. No earlier file
/// is ever opened for writing. Also returns how many bytes the earlier ones hold.
pub(crate) fn create_files(folder: &Path, count: usize) -> io::Result<(Vec<LogFile>, u64)> {
    let folder = std::path::absolute(folder)?;
    let missing = folder.ancestors().take_while(|path| !path.exists()).count();
    fs::create_dir_all(&folder)?;
    lock_until_exit(&folder)?;
    let (mut number, mut held) = (0, 0);
    for entry in fs::read_dir(&folder)? {
        let entry = entry?;
        let name = entry.file_name();
        if let Some(Ok(taken)) = name
            .to_str()
            .and_then(|name| name.strip_suffix(".log"))
            .map(str::parse::<u32>)
        {
            number = number.max(u64::from(taken));
            held += entry.metadata()?.len();
        }
    }
    let mut files = Vec::new();
    for number in (number + 1..).take(count) {
        let name = format!("{number:06}.log");
        let path = folder.join(&name);
        let file = File::create_new(&path)?;
        files.push(LogFile { name, path, file });
    }
    for changed in folder.ancestors().take(1 + missing) {
        File::open(changed)?.sync_all()?;
    }
    Ok((files, held))
}

/// Locks the folder until the process exits. A server counts the folder's bytes only once, so two
/// that shared it could each fill `--log-limit`.
fn lock_until_exit(folder: &Path) -> io::Result<()> {
    let (handle, start) = (File::open(folder)?, Instant::now());
    loop {
        match handle.try_lock() {
            Ok(()) => break,
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if start.elapsed() < LOCK_PATIENCE => {
                thread::sleep(Duration::from_millis(10));
            }
            Err(TryLockError::WouldBlock) => {
                let reason = "another server is writing its log there; give each its own folder";
                return Err(io::Error::new(ErrorKind::ResourceBusy, reason));
            }
        }
    }
    mem::forget(handle);
    Ok(())
}
