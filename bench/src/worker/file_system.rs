//! What a folder's file system does to a comparison of reads.

use std::fs::{self, File};
use std::io::{IoSliceMut, Write};
use std::path::Path;

use ioduel_sys::proc::Mount;
use rustix::io::{Errno, ReadWriteFlags, preadv2};
use serde::{Deserialize, Serialize};

/// The file system that a folder is on, as far as it affects a comparison of file I/O.
#[derive(Deserialize, Serialize)]
pub struct FileSystem {
    /// The file system's type, as `mount` prints it.
    pub name: Option<String>,
    /// Whether it can try a read without blocking. If not, a ring hands each one to a kernel
    /// thread, however well cached. `None` if there was no file to try.
    pub tries_reads: Option<bool>,
}

impl FileSystem {
    /// Examines a folder without writing to it, by trying a read of a file that is there.
    pub fn serving(folder: &Path) -> Self {
        Self::with(folder, some_file(folder, 4))
    }

    /// Examines a folder by writing a temporary file; `None` if no file can be made there.
    pub fn writable(folder: &Path) -> Option<Self> {
        let mut file = tempfile::tempfile_in(folder).ok()?;
        file.write_all(b"x").ok()?;
        Some(Self::with(folder, Some(file)))
    }

    fn with(folder: &Path, file: Option<File>) -> Self {
        let try_read = |file| {
            preadv2(
                file,
                &mut [IoSliceMut::new(&mut [0])],
                0,
                ReadWriteFlags::NOWAIT,
            )
        };
        Self {
            name: name(folder),
            tries_reads: file.map(|file| try_read(file) != Err(Errno::OPNOTSUPP)),
        }
    }

    /// Whether the files live in memory, so that nothing can be evicted or synced.
    pub fn is_in_memory(&self) -> bool {
        matches!(self.name.as_deref(), Some("tmpfs" | "ramfs"))
    }
}

fn name(folder: &Path) -> Option<String> {
    let folder = folder.canonicalize().ok()?;
    let above = Mount::all()
        .into_iter()
        .filter(|mount| folder.starts_with(&mount.mount_point));
    Some(
        above
            .max_by_key(|mount| mount.mount_point.as_os_str().len())?
            .file_system,
    )
}

fn some_file(folder: &Path, depth: usize) -> Option<File> {
    fs::read_dir(folder)
        .ok()?
        .flatten()
        .take(20)
        .find_map(|entry| match entry.file_type().ok()? {
            kind if kind.is_file() => File::open(entry.path()).ok(),
            kind if kind.is_dir() => some_file(&entry.path(), depth.checked_sub(1)?),
            _ => None,
        })
}
