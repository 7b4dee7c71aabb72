//! One HTTP handler behind every way that Linux has of waiting for I/O.
//!
//! [`serve`] runs any model on any [`Handler`].

mod args;
mod blocking;
mod buffers;
mod clock;
mod files;
mod listen;
#[doc(hidden)]
pub mod model;
mod options;
mod readiness;
mod ring_setup;
mod runtime;
mod server;
mod session;
mod signals;
mod uring;
mod watch;
mod workers;

use std::process::ExitCode;

use clap::Parser;
use ioduel_common::{Handler, Routes};

pub use args::ServeArgs;

/// The versions of the runtimes in this build.
#[doc(hidden)]
pub const CRATES: &str = env!("IODUEL_CRATES");

/// Serves until SIGTERM or SIGINT. `model` may carry options, as in `epoll:trigger=level`.
///
/// Call it before starting any thread: it takes over the process's signals, and `prefork` forks.
/// The exit code is 0 after a signal, 2 for a bad model or flag, and 1 for any other failure.
pub fn serve(args: ServeArgs, model: &str, handler: &'static dyn Handler) -> ExitCode {
    let (code, error) = match server::Server::new(&args, model, handler) {
        Err(error) => (2, error),
        Ok(server) => match workers::run(server, &args) {
            Ok(()) => return ExitCode::SUCCESS,
            Err(error) => (1, error),
        },
    };
    workers::say(format_args!("error: {error:#}"));
    ExitCode::from(code)
}

/// The whole of an `ioduel-MODEL` binary.
#[doc(hidden)]
pub fn main(model: &str) -> ExitCode {
    /// Serve ioduel's routes on this program's model
    #[derive(Parser)]
    #[command(version)]
    struct Program {
        /// The model's options, as in trigger=level:accept=herd
        options: Option<String>,
        #[command(flatten)]
        args: ServeArgs,
    }
    let Program { options, args } = Program::parse();
    serve(
        args,
        &options.map_or(model.to_owned(), |options| format!("{model}:{options}")),
        &Routes,
    )
}
