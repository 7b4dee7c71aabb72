//! The folder of `--log-dir`, and new files in it.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

pub(crate) struct LogFile {
    pub name: String,
    pub path: PathBuf,
    pub file: File,
}

/// Makes `count` empty files whose names will outlive a crash. No earlier file is ever opened for
/// writing. Also returns how many bytes the earlier ones hold.
pub(crate) fn create_files(folder: &Path, count: usize) -> io::Result<(Vec<LogFile>, u64)> {
    let folder = std::path::absolute(folder)?;
    let missing = folder.ancestors().take_while(|path| !path.exists()).count();
    fs::create_dir_all(&folder)?;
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
    while files.len() < count {
        number += 1;
        let name = format!("{number:06}.log");
        let path = folder.join(&name);
        match File::create_new(&path) {
            // Another server is starting on the same folder.
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            file => files.push(LogFile {
                name,
                path,
                file: file?,
            }),
        }
    }
    for changed in folder.ancestors().take(1 + missing) {
        File::open(changed)?.sync_all()?;
    }
    Ok((files, held))
}
