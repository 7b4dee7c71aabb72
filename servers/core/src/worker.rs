//! What each worker is given.

use std::fs::File;
use std::net::TcpListener;
use std::sync::mpsc::Sender;

use crate::announcement::Settings;
use crate::hub::Hub;
use crate::server::Server;

/// One thread or process that accepts and serves connections.
pub struct Worker {
    /// What all workers share.
    pub server: &'static Server,
    /// What this worker's connections share.
    pub hub: &'static Hub,
    /// Blocking, as made. A model that polls it sets it nonblocking.
    pub listener: TcpListener,
    /// With `accept=lock`, the file to hold locked while waiting on the listener.
    pub accept_lock: Option<File>,
    /// To be told when the worker accepts.
    pub ready: Reporter,
    /// Its place among the workers, from 0.
    pub(crate) index: usize,
}

/// The server says that it listens once every worker has used its own.
pub struct Reporter(pub(crate) Sender<Settings>);

impl Reporter {
    /// Says that this worker accepts now. `settings` holds what the front-end chose itself, and
    /// each option whose value in effect may not be the one asked for.
    pub fn report(self, settings: Settings) {
        let _ = self.0.send(settings);
    }
}
