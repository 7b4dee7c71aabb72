//! Folders that last as long as the worker does, however it ends.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, PoisonError};
use std::{fs, io};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::file_system::FileSystem;

/// The temporary folders, each with the shell that removes it if the worker is killed. They are
/// global, as the worker may have to exit while the thread that made them is in a turn.
static FOLDERS: Mutex<Vec<(TempDir, Option<Child>)>> = Mutex::new(Vec::new());

/// Who may enter a folder.
#[derive(Clone, Copy)]
pub enum Access {
    Owner = 0o700,
    Everyone = 0o755,
}

/// Makes a temporary folder under `parent`, or else under `TMPDIR`, or else on the most suitable
/// file system.
pub fn folder(access: Access, parent: Option<PathBuf>) -> Result<PathBuf> {
    let remedy = if parent.is_some() { "" } else { "; set TMPDIR" };
    let parent = parent
        .or_else(|| std::env::var_os("TMPDIR").map(PathBuf::from))
        .unwrap_or_else(fairest_folder);
    let folder = tempfile::Builder::new()
        .prefix("ioduel-")
        .permissions(fs::Permissions::from_mode(access as u32))
        .tempdir_in(&parent)
        .with_context(|| format!("cannot make files in {}{remedy}", parent.display()))?;
    let path = std::path::absolute(folder.path())?;
    let mut folders = FOLDERS.lock().unwrap_or_else(PoisonError::into_inner);
    folders.push((folder, sweep_after_us(&path).ok()));
    Ok(path)
}

/// Removes the folders, just before the worker exits.
pub fn remove_all() {
    let mut folders = FOLDERS.lock().unwrap_or_else(PoisonError::into_inner);
    for (folder, sweeper) in folders.drain(..) {
        drop(folder);
        // Another thread may still be making files, so the shell must wait until the worker is gone.
        std::mem::forget(sweeper);
    }
}

/// The usual temporary folder or the current one, whichever is best for file I/O. In a container
/// the usual places are on overlayfs, and only a mounted folder is on a disk.
fn fairest_folder() -> PathBuf {
    // A server may read the files as another user.
    let open_to_all = |folder: &PathBuf| {
        let mut modes = folder.ancestors().map(fs::metadata);
        modes.all(|about| about.is_ok_and(|about| about.permissions().mode() & 1 != 0))
    };
    let usual = ["/var/tmp", "/tmp"].map(PathBuf::from);
    let folders = usual
        .iter()
        .cloned()
        .chain(std::env::current_dir().ok().filter(open_to_all));
    let flaws = |system: FileSystem| (system.tries_reads == Some(false), system.is_in_memory());
    let usable = folders.filter_map(|folder| Some((flaws(FileSystem::writable(&folder)?), folder)));
    let fairest = usable.min_by_key(|(flaws, _)| *flaws);
    fairest.map_or_else(|| usual[0].clone(), |(_, folder)| folder)
}

/// Removes the folder once we are gone, even by SIGKILL: the kernel then closes the shell's input.
fn sweep_after_us(folder: &Path) -> io::Result<Child> {
    Command::new("/bin/sh")
        .args(["-c", r#"trap '' INT TERM HUP; read _; rm -rf -- "$0""#])
        .arg(folder)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
}
