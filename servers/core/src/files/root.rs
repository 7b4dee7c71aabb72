//! Opening files, which every model does this way, and blocking writes.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::Context;
use rustix::fs::{FileType, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

/// The folder of `--root`, if one was given.
pub(crate) struct Root(Option<OwnedFd>);

impl Root {
    pub fn new(path: Option<&Path>) -> anyhow::Result<Self> {
        let Some(path) = path else {
            return Ok(Self(None));
        };
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let root = rustix::fs::openat2(
            rustix::fs::CWD,
            path,
            flags,
            Mode::empty(),
            ResolveFlags::empty(),
        );
        Ok(Self(Some(root.with_context(|| {
            format!("cannot open --root {}", path.display())
        })?)))
    }

    /// A regular file beneath the root, and its size. Anything else is not found.
    pub fn open(&self, path: &Path) -> io::Result<(File, u64)> {
        let root = self.0.as_ref().ok_or(Errno::NOENT)?;
        // Without `NONBLOCK`, opening a FIFO would wait for a writer.
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let beneath = ResolveFlags::BENEATH | ResolveFlags::NO_MAGICLINKS;
        let file =
            rustix::fs::openat2(root, path, flags, Mode::empty(), beneath).map_err(|errno| {
                match errno {
                    Errno::XDEV | Errno::LOOP | Errno::NXIO | Errno::NODEV => Errno::NOENT,
                    other => other,
                }
            })?;
        let status = rustix::fs::fstat(&file)?;
        if FileType::from_raw_mode(status.st_mode) != FileType::RegularFile {
            return Err(Errno::NOENT.into());
        }
        // A ring read of a nonblocking file may fail with EAGAIN where it should wait for the disk.
        rustix::fs::fcntl_setfl(&file, OFlags::empty())?;
        Ok((file.into(), status.st_size as u64))
    }
}

/// One blocking write, and after it an `fdatasync` if `sync` is set. Returns the count of the write.
pub fn write_at(file: &File, bytes: &[u8], offset: u64, sync: bool) -> io::Result<usize> {
    let count = file.write_at(bytes, offset)?;
    if sync {
        file.sync_data()?;
    }
    Ok(count)
}
