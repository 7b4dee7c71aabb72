//! The directory that every server gets as `--root`, and the secret beside it.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};

use rustix::fs::{CWD, Mode, mkfifoat};
use tempfile::{NamedTempFile, TempDir};

pub const SMALL: &[u8] = b"a small file\n";
const SECRET: &[u8] = b"not to be served\n";
/// Files named after their size: on each side of the likely buffer sizes.
pub const SIZES: &[usize] = &[
    0, 1, 4096, 16_385, 65_535, 65_536, 65_537, 262_145, 1_000_003,
];

/// The contents of the file `large`. Its period is prime, so a misplaced block shows.
pub static LARGE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let noise = |index: u32| (index.wrapping_mul(index).wrapping_mul(2_654_435_761) >> 24) as u8;
    let mut bytes = (0..65_521).map(noise).collect::<Vec<u8>>().repeat(1025);
    bytes.truncate(64 << 20);
    bytes
});

static ROOT: OnceLock<PathBuf> = OnceLock::new();

pub fn path() -> &'static Path {
    ROOT.get().unwrap()
}

pub fn create() -> TempDir {
    let outside = tempfile::tempdir().unwrap();
    let root = ROOT.get_or_init(|| outside.path().join("root"));
    fs::create_dir_all(root.join("folder")).unwrap();
    fs::write(outside.path().join("secret"), SECRET).unwrap();
    for name in ["small", "folder/inner", "two words", "é"] {
        fs::write(root.join(name), SMALL).unwrap();
    }
    for size in SIZES {
        fs::write(root.join(size.to_string()), &LARGE[..*size]).unwrap();
    }
    fs::write(root.join("large"), &*LARGE).unwrap();
    symlink("../secret", root.join("relative-link")).unwrap();
    symlink(outside.path().join("secret"), root.join("absolute-link")).unwrap();
    symlink("..", root.join("parent-link")).unwrap();
    symlink("loop", root.join("loop")).unwrap();
    mkfifoat(CWD, root.join("fifo"), Mode::from(0o666)).unwrap();
    UnixListener::bind(root.join("socket")).unwrap();
    // Some servers run as another user, whatever the umask is.
    for path in [
        outside.path(),
        root,
        &root.join("small"),
        &root.join("1000003"),
    ] {
        fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
    }
    outside
}

/// An empty file in the root, and the path to ask for.
pub fn scratch_file() -> (NamedTempFile, String) {
    let file = NamedTempFile::new_in(path()).unwrap();
    let path = format!("/files/{}", file.path().file_name().unwrap().display());
    (file, path)
}
