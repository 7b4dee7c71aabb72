//! `files=cached`: one worker's open files.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::root::Root;
use crate::counters::{Counters, Limit};
use crate::{clock, lock};

/// After this long a path is opened again, which finds a file that was replaced or deleted. The
/// content is never kept, so a change to it shows at once.
const FRESH_MILLIS: u64 = 750;

/// The files that one worker keeps open.
pub(crate) struct Cache {
    most: usize,
    counters: &'static Counters,
    /// Each path's file, and the time at which it becomes stale.
    open: Mutex<HashMap<OsString, (Arc<File>, u64)>>,
}

impl Cache {
    pub fn new(most: usize, counters: &'static Counters) -> Self {
        Self {
            most: most.max(1),
            counters,
            open: Mutex::default(),
        }
    }

    /// Opens a file, or returns it from the cache. Once the cache is full, other files are opened
    /// for each request until the next sweep.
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
        } else {
            self.counters.reach(Limit::CachedFiles);
        }
        Ok(file)
    }

    pub fn sweep(&self) {
        let now = clock::millis();
        lock(&self.open).retain(|_, (_, stale_at)| now < *stale_at);
    }
}
