//! The file that a workload of random reads is given.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ioduel_sys::proc;
use ioduel_sys::units::Size;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};
use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};

use super::file_system::FileSystem;
use super::scratch;

/// The free space that is left to others.
const SPARE_ROOM: u64 = 64 << 20;
const BLOCK: usize = 4096;

/// What `O_DIRECT` does on a file system.
#[derive(Deserialize, PartialEq, Serialize)]
pub enum DirectIo {
    Works,
    /// It is accepted, but reads come from memory all the same.
    Ignored,
    Refused,
}

/// Writes a file of `size` bytes to the disk. It is removed when the worker ends.
pub fn make(size: u64) -> Result<(PathBuf, FileSystem, DirectIo)> {
    let folder = scratch::folder(scratch::Access::Everyone, None)?;
    let space = rustix::fs::statvfs(&folder)?;
    let free = space.f_bavail.saturating_mul(space.f_frsize);
    ensure!(
        size + SPARE_ROOM <= free,
        "the data file needs {}, and {} has only {} to spare; lower --data-size, or set TMPDIR",
        Size(size),
        folder.parent().unwrap_or(&folder).display(),
        Size(free.saturating_sub(SPARE_ROOM) >> 20 << 20)
    );
    let path = folder.join("data");
    write(&path, size).with_context(|| format!("cannot write {}", path.display()))?;
    let system = FileSystem::serving(&folder);
    let direct = direct_io(&path, &system)?;
    Ok((path, system, direct))
}

/// The bytes are random and no two blocks are equal, so that no file system or disk can store
/// fewer of them.
fn write(path: &Path, size: u64) -> std::io::Result<()> {
    let (mut file, mut piece) = (File::create(path)?, vec![0; 1 << 20]);
    Xoshiro256PlusPlus::seed_from_u64(0).fill_bytes(&mut piece);
    for start in (0..size).step_by(piece.len()) {
        for block in piece.chunks_mut(BLOCK) {
            block[..8].copy_from_slice(&start.to_le_bytes());
        }
        file.write_all(&piece[..(size - start).min(1 << 20) as usize])?;
    }
    // Dirty pages would be written back during a turn.
    file.sync_all()
}

/// Reads a block that is cached, and sees whether the kernel went to the disk for it.
fn direct_io(path: &Path, system: &FileSystem) -> Result<DirectIo> {
    #[repr(align(4096))]
    struct Aligned([u8; BLOCK]);
    let from_disk = || proc::number(&proc::read("/proc/thread-self/io")?, "read_bytes");
    let (file, before) = (File::open(path)?, from_disk());
    if rustix::fs::fcntl_setfl(&file, OFlags::DIRECT).is_err()
        || file.read_at(&mut Aligned([0; BLOCK]).0, 0).is_err()
    {
        return Ok(DirectIo::Refused);
    }
    Ok(
        if system.is_in_memory() || before.is_some() && from_disk() == before {
            DirectIo::Ignored
        } else {
            DirectIo::Works
        },
    )
}
