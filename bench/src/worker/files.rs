//! The files that servers are given: a folder to serve, which is the user's or holds a scenario's
//! generated sets, a certificate with its key, a data file, copied replies, and a place for logs.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::IpAddr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ioduel_tls::Identity;
use rustix::fs::Advice;

use super::file_system::FileSystem;
use super::scratch;
use crate::scenario::FileSet;

/// The paths that a worker gives to the servers that it starts.
#[derive(Default)]
pub struct Files {
    root: Option<PathBuf>,
    /// The files that are evicted from the page cache before each turn.
    cold: Vec<PathBuf>,
    /// Where each server gets a folder for its log.
    pub logs: Option<PathBuf>,
    /// The file that `/blocks` reads.
    pub data: Option<PathBuf>,
    /// The copies of a mirrored external's replies.
    pub copies: Option<File>,
    /// The certificate and its key.
    pub identity: Option<[PathBuf; 2]>,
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
        let root = self
            .root
            .insert(scratch::folder(scratch::Access::Everyone, None)?);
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

    /// The folder for logs, which is made under `parent` the first time.
    pub fn log_folder(&mut self, parent: Option<PathBuf>) -> Result<&Path> {
        let folder = match self.logs.take() {
            Some(folder) => folder,
            None => scratch::folder(scratch::Access::Everyone, parent)?,
        };
        Ok(self.logs.insert(folder))
    }

    /// Makes a certificate for these addresses and `localhost`, saves it with its key, and returns
    /// it.
    pub fn make_certificate(&mut self, addresses: &[IpAddr]) -> Result<String> {
        let names = addresses
            .iter()
            .map(IpAddr::to_string)
            .chain(["localhost".to_owned()]);
        let Identity { certificate, key } = Identity::generate(&names.collect::<Vec<_>>())?;
        let folder = scratch::folder(scratch::Access::Owner, None)?;
        let paths = ["cert.pem", "key.pem"].map(|name| folder.join(name));
        for (path, text) in paths.iter().zip([&certificate, &key]) {
            let mut options = File::options();
            let file = options.write(true).create_new(true).mode(0o600).open(path);
            file?.write_all(text.as_bytes())?;
        }
        self.identity = Some(paths);
        Ok(certificate)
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
