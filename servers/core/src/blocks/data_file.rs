//! The file in `--data`, and which reads of it are refused.

use std::fs::File;
use std::io::{Seek, SeekFrom};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use anyhow::{Context, ensure};
use ioduel_common::Failure;
use ioduel_common::protocol::{Offsets, UNAVAILABLE};
use rustix::fs::OFlags;

/// No disk takes a direct read of less than this. One with larger sectors refuses more itself.
const SECTOR: u64 = 512;

/// Whether reads of the data file may come from the page cache.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(crate) enum PageCache {
    On,
    Off,
}

/// The data file, which is opened once for all workers.
pub(crate) struct DataFile {
    pub file: File,
    /// Whether it is open with `O_DIRECT`.
    pub is_direct: bool,
    /// Its size when it was opened. Random offsets lie within that.
    size: u64,
}

impl DataFile {
    pub fn open(path: &Path, page_cache: PageCache) -> anyhow::Result<Self> {
        let context = || format!("cannot open --data {}", path.display());
        let kind = path.metadata().with_context(context)?.file_type();
        ensure!(
            kind.is_file() || kind.is_block_device(),
            "--data {} is not a file",
            path.display()
        );
        let mut file = File::open(path).with_context(context)?;
        let is_direct = page_cache == PageCache::Off;
        if is_direct {
            rustix::fs::fcntl_setfl(&file, OFlags::DIRECT).with_context(|| {
                format!("the file system of {} refuses O_DIRECT; give --page-cache on, or a file on a disk", path.display())
            })?;
        }
        let size = file.seek(SeekFrom::End(0)).with_context(context)?;
        Ok(Self {
            file,
            is_direct,
            size,
        })
    }

    /// Refuses a file that Linux AIO would read synchronously, without saying so.
    pub fn check_for_aio(&self) -> anyhow::Result<()> {
        ensure!(
            self.is_direct,
            "reads=aio would block on a file that is read through the page cache; give --page-cache off"
        );
        ensure!(
            !self.file.metadata()?.is_file()
                || rustix::fs::fstatfs(&self.file)?.f_type != libc::TMPFS_MAGIC,
            "reads=aio would block on a file in tmpfs; give --data a file on a disk"
        );
        Ok(())
    }

    /// Whether the file takes this number as an offset or a length.
    pub fn is_aligned(&self, number: u64) -> bool {
        !self.is_direct || number.is_multiple_of(SECTOR)
    }

    /// The offsets of the blocks that are asked for, unless they cannot be read.
    pub fn choose(&self, size: usize, offsets: Offsets) -> Result<Vec<u64>, Failure> {
        let size = size as u64;
        let offsets = match (offsets, self.size / size) {
            (Offsets::At(offsets), _) => offsets,
            (Offsets::Random(_), 0) => return Err(past_the_end()),
            (Offsets::Random(count), blocks) => {
                (0..count).map(|_| fastrand::u64(..blocks) * size).collect()
            }
        };
        // The kernel's offsets are signed, and a ring takes -1 for the file's current position.
        if offsets
            .iter()
            .any(|&offset| offset > i64::MAX as u64 - size)
        {
            return Err(past_the_end());
        }
        if self.is_aligned(size) && offsets.iter().all(|&offset| self.is_aligned(offset)) {
            Ok(offsets)
        } else {
            Err(misaligned())
        }
    }
}

/// Why a server has no data file to read: it was given none, or its model `can_read` none.
pub(crate) fn no_data(can_read: bool) -> Failure {
    if can_read {
        Failure::new(404, "there is no data file; give --data FILE")
    } else {
        Failure::new(
            501,
            format_args!("{UNAVAILABLE}this model cannot read blocks of a file"),
        )
    }
}

pub(super) fn past_the_end() -> Failure {
    Failure::new(416, "a block lies past the end of the data file")
}

pub(super) fn misaligned() -> Failure {
    let reason = "with --page-cache off, the size and each offset must be multiples of the disk's block size, 512 or 4096";
    Failure::new(400, reason)
}
