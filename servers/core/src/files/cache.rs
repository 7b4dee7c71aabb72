//! `files=cached`: one worker's open files.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::root::Root;
use crate::{clock, lock};

/// After this long a path is opened again, which finds a file that was replaced or deleted. The
/// content is never kept, so a change to it shows at once.
const FRESH_MILLIS: u64 = 750;
/// For all workers together.
const MOST_FILES: usize = 1024;

pub(crate) struct Cache {
    most: usize,
    open: Mutex<HashMap<OsString, (Arc<File>, u64)>>,
}

impl Cache {
    /// It takes at most a quarter of the descriptors that the process may have.
    pub fn new(workers: usize) -> Self {
        let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
        let all = limit.map_or(MOST_FILES, |limit| MOST_FILES.min(limit as usize / 4));
        Self {
            most: (all / workers).max(1),
            open: Mutex::default(),
        }
    }

    /// Once the cache is full, other files are opened for each request until the next sweep.
    pub fn open(&self, root: &Root, path: &Path) -> io::Result<Arc<File>> {
        let now = clock::millis();
        if let Some((file, stale_at)) = lock(&self.open).get(path.as_os_str())
            && now < *stale_at
        {
            return Ok(Arc::clone(file));
        }
        let file = Arc::new(root.open(path)?.0);
        let mut open = lock(&self.open);
        if open.len() < self.most || open.contains_key(path.as_os_str()) {
            open.insert(path.into(), (Arc::clone(&file), now + FRESH_MILLIS));
        }
        Ok(file)
    }

    pub fn sweep(&self) {
        let now = clock::millis();
        lock(&self.open).retain(|_, (_, stale_at)| now < *stale_at);
    }
}
