//! One HTTP handler behind every way that Linux has of waiting for I/O.
//!
//! [`serve`] runs any model on any [`Handler`].

mod front_ends;
pub mod model;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};
use ioduel_common::{Handler, Routes};
pub use ioduel_servers_core::{ServeArgs, front_end};
use ioduel_sys::console::say;

/// The versions of the runtimes in this build.
pub const CRATES: &str = env!("IODUEL_CRATES");

/// The settings of the build that matter most to its speed.
pub const PROFILE: &str = env!("IODUEL_PROFILE");

/// Serves until SIGTERM or SIGINT. `model` may carry options, as in `epoll:trigger=level`.
///
/// Call it before starting any thread: it takes over the process's signals, and `prefork` refuses
/// to fork beside one. The exit code is 0 after a signal, 2 for a bad model or flag, and 1 for any
/// other failure.
pub fn serve(args: ServeArgs, model: &str, handler: &'static dyn Handler) -> ExitCode {
    match model::parse(model) {
        Ok((model, options)) => ioduel_servers_core::run(&args, model, options, handler),
        Err(error) => {
            say(format_args!("error: {error:#}"));
            ExitCode::from(2)
        }
    }
}

/// The whole of an `ioduel-MODEL` binary: reads the command line, and serves the built-in routes.
pub fn main(model: &str) -> ExitCode {
    #[derive(Parser)]
    #[command(version)]
    struct Program {
        /// The model's options, as in trigger=level:accept=herd
        #[arg(value_name = "OPTION=VALUE:...")]
        options: Option<String>,
        #[command(flatten)]
        args: ServeArgs,
    }
    const IN_SHORT_HELP: [&str; 6] = ["options", "listen", "workers", "cpus", "root", "tls"];
    let name = &*format!("ioduel-{model}").leak();
    let command = Program::command()
        .name(name)
        .bin_name(name)
        .about(format!("Serve ioduel's routes on {model}"))
        .mut_args(|arg| {
            let is_rare = !IN_SHORT_HELP.contains(&arg.get_id().as_str());
            arg.hide_short_help(is_rare)
        });
    let parsed = Program::from_arg_matches(&command.get_matches());
    let Program { options, args } = parsed.unwrap_or_else(|error| error.exit());
    serve(
        args,
        &options.map_or(model.to_owned(), |options| format!("{model}:{options}")),
        &Routes,
    )
}
