//! What each worker is given.

use std::fs::File;
use std::net::TcpListener;
use std::sync::mpsc::Sender;

use crate::announcement::Settings;
use crate::context::WorkerContext;
use crate::server::Server;

/// One thread or process that accepts and serves connections. A front-end hands it to
/// [`run_worker`](crate::front_end::run_worker).
pub struct Worker {
    /// What all workers share.
    pub server: &'static Server,
    pub(crate) context: &'static WorkerContext,
    /// It is in blocking mode until the worker's loop changes that.
    pub(crate) listener: TcpListener,
    /// With `accept=lock`, the file to hold locked while waiting on the listener.
    pub(crate) accept_lock: Option<File>,
    /// Takes the settings in effect once the worker accepts. The server says that it listens when
    /// every worker has sent them.
    pub(crate) ready: Sender<Settings>,
    /// Its place among the workers, from 0.
    pub(crate) index: usize,
}
