//! The folder that servers serve: the user's, or a scenario's generated file sets.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use rustix::fs::Advice;
use tempfile::TempDir;

use crate::scenario::FileSet;

/// Shared, as the worker may have to leave while the thread that made it is in a turn.
static GENERATED: Mutex<Option<TempDir>> = Mutex::new(None);

pub fn remove() {
    GENERATED
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .take();
}

#[derive(Default)]
pub struct Files {
    root: Option<PathBuf>,
    cold: Vec<PathBuf>,
}

impl Files {
    pub fn root(&self) -> Option<&Path> {
        self.root.as_deref()
    }

    /// Returns a warning, if there is cause.
    pub fn prepare(&mut self, root: Option<PathBuf>, sets: &[FileSet]) -> Result<Option<String>> {
        if let Some(root) = root {
            ensure!(root.is_dir(), "--root {} is not a folder", root.display());
            self.root = Some(std::path::absolute(root)?);
        }
        if sets.is_empty() {
            return Ok(None);
        }
        // /tmp is often in memory, where nothing can be evicted.
        let parent = std::env::var_os("TMPDIR").unwrap_or_else(|| "/var/tmp".into());
        let folder = tempfile::Builder::new()
            .prefix("ioduel-")
            .permissions(fs::Permissions::from_mode(0o755))
            .tempdir_in(&parent);
        let folder = folder
            .with_context(|| format!("cannot make files in {}; set TMPDIR", parent.display()))?;
        let root = self.root.insert(folder.path().to_owned());
        *GENERATED.lock().unwrap_or_else(PoisonError::into_inner) = Some(folder);
        for set in sets {
            fs::create_dir(root.join(&set.name))?;
            for path in (0..set.count()).map(|index| root.join(format!("{}/{index}", set.name))) {
                let written = File::create(&path).and_then(|mut file| {
                    io::copy(&mut io::repeat(b'x').take(set.size()), &mut file)
                });
                written.with_context(|| format!("cannot write {}", path.display()))?;
                self.cold.extend(set.evict.then_some(path));
            }
        }
        // Dirty pages cannot be evicted, and would be written back during a turn.
        rustix::fs::syncfs(File::open(&root)?)?;
        let in_memory =
            rustix::fs::statfs(&*root)?.f_type == libc::TMPFS_MAGIC as rustix::fs::FsWord;
        let warning = "The files are on tmpfs, so none could be evicted and no read was slow. Set TMPDIR to a folder on a disk.";
        Ok((in_memory && !self.cold.is_empty()).then(|| warning.to_owned()))
    }

    pub fn evict(&self) -> io::Result<()> {
        self.cold.iter().try_for_each(|path| {
            Ok(rustix::fs::fadvise(
                File::open(path)?,
                0,
                None,
                Advice::DontNeed,
            )?)
        })
    }
}
