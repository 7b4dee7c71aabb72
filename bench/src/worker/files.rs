//! The folder that servers serve: the user's, or a scenario's generated file sets.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use rustix::fs::Advice;
use tempfile::TempDir;

use super::file_system::FileSystem;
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
    /// Its input stays open for as long as we live.
    sweeper: Option<Child>,
}

impl Files {
    pub fn root(&self) -> Option<&Path> {
        self.root.as_deref()
    }

    /// Says where the files lie, if there are any.
    pub fn prepare(
        &mut self,
        root: Option<PathBuf>,
        sets: &[FileSet],
    ) -> Result<Option<FileSystem>> {
        if let Some(root) = root {
            ensure!(root.is_dir(), "--root {} is not a folder", root.display());
            self.root = Some(std::path::absolute(root)?);
        }
        if sets.is_empty() {
            return Ok(self.root().map(FileSystem::serving));
        }
        let parent = std::env::var_os("TMPDIR").map_or_else(fairest_folder, PathBuf::from);
        let folder = tempfile::Builder::new()
            .prefix("ioduel-")
            .permissions(fs::Permissions::from_mode(0o755))
            .tempdir_in(&parent);
        let folder = folder
            .with_context(|| format!("cannot make files in {}; set TMPDIR", parent.display()))?;
        let root = self.root.insert(std::path::absolute(folder.path())?);
        self.sweeper = sweep_after_us(root).ok();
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
        Ok(Some(FileSystem::serving(root)))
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

/// In a container the usual places are on overlayfs, and only a mounted folder is on a disk.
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
