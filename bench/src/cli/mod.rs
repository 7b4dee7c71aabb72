//! The command line.

mod color;
mod compare;
mod diff;
mod help;
mod lists;
mod reference;
mod repeat;
mod report;
mod words;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::LazyLock;

use anyhow::Result;
use clap::{FromArgMatches, Parser, Subcommand};
use ioduel_common::protocol::Specimen;
use ioduel_common::{Handler, Routes};
use ioduel_load as load;
use ioduel_servers::ServeArgs;
use ioduel_servers::model::Model;
use ioduel_sys::console::{print, say};
use ioduel_sys::cpus::CpuList;
use ioduel_sys::units::{Span, Usage};

use crate::models::{CRATES, PROFILE};
use crate::worker;

static VERSIONS: LazyLock<String> =
    LazyLock::new(|| [env!("CARGO_PKG_VERSION"), CRATES, PROFILE].join("\n"));

/// Compare epoll, io_uring and the Rust runtimes on one handler, under one load
#[derive(Parser)]
#[command(name = "ioduel", version, long_version = VERSIONS.as_str())]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run models under the same load, and say which is better
    Compare(Box<compare::Args>),
    /// Run one server
    Serve {
        /// A model with any options, as in epoll:trigger=level; see `ioduel models`
        model: String,
        /// Answer with the copied replies in this file, which `compare --mirror` makes
        #[arg(long, hide = true)]
        mirror: Option<PathBuf>,
        /// The work that such a mirror adds to each request
        #[arg(long, hide = true, default_value = "0")]
        mirror_work: Span,
        #[command(flatten)]
        args: ServeArgs,
    },
    /// Send load to any HTTP/1.x server
    Load(Box<load::command::Args>),
    /// List the models, or show one with its options
    Models {
        /// The model to show
        #[arg(conflicts_with = "json")]
        name: Option<String>,
        /// List them as JSON, with their options
        #[arg(long)]
        json: bool,
    },
    /// List the built-in scenarios, or print one to copy and edit
    Scenarios {
        /// The scenario to print
        name: Option<String>,
    },
    /// Show a stored run again, in any format
    Report(report::Args),
    /// Say what changed between two stored runs
    Diff(diff::Args),
    /// Say what on this machine would disturb a measurement
    Doctor,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man,
    /// Print one of the manual's generated pages
    #[command(hide = true)]
    Reference { page: reference::Page },
    #[command(hide = true)]
    Worker {
        #[arg(long)]
        identify: bool,
    },
    #[command(hide = true)]
    Upstream(ServeArgs),
    #[command(hide = true)]
    Floor,
    /// `serve`, with the handler of the black-box suite
    #[command(hide = true)]
    Specimen {
        model: String,
        #[command(flatten)]
        args: ServeArgs,
    },
    #[command(hide = true)]
    Guard {
        #[arg(long)]
        cpus: CpuList,
        #[arg(long, default_value = "0")]
        grace: Span,
        #[arg(long, default_value = "0")]
        tax_steps: u32,
        #[arg(last = true)]
        command: Vec<OsString>,
    },
}

/// Runs the `ioduel` command line, with `handler` behind every model. Call it first in `main`:
/// a comparison starts its servers and workers by running your program again.
pub fn main(handler: &'static dyn Handler) -> ExitCode {
    main_with(&[], handler)
}

/// As [`main`], with `models` beside the built-in ones. For the built-in routes, give
/// [`Routes`](crate::Routes) as the handler.
pub fn main_with(models: &'static [Model], handler: &'static dyn Handler) -> ExitCode {
    let ran = ioduel_servers::model::add(models).and_then(|()| run(parse()?, handler));
    ran.unwrap_or_else(|error| {
        say(format_args!(
            "error: {}",
            format!("{error:#}")
                .lines()
                .map(ioduel_results::format::printable)
                .collect::<Vec<_>>()
                .join("\n")
        ));
        ExitCode::from(match error.downcast_ref() {
            Some(crate::run::Error::Interrupted) => 130,
            _ if error.chain().any(|cause| cause.is::<Usage>()) => 2,
            _ => 1,
        })
    })
}

fn parse() -> Result<Command> {
    let cli = help::command();
    let arguments = words::with_command(&cli)?;
    let matches = cli.get_matches_from(arguments);
    Ok(Cli::from_arg_matches(&matches)?.command)
}

fn run(command: Command, handler: &'static dyn Handler) -> Result<ExitCode> {
    match command {
        Command::Compare(args) => return compare::run(*args),
        Command::Serve {
            model,
            mirror,
            mirror_work,
            args,
        } => {
            let handler = match mirror {
                Some(path) => worker::Copies::handler(&path, mirror_work.0)?,
                None => handler,
            };
            return Ok(ioduel_servers::serve(args, &model, handler));
        }
        Command::Upstream(args) => return Ok(ioduel_servers::serve(args, "epoll", &Routes)),
        Command::Specimen { model, args } => {
            return Ok(ioduel_servers::serve(args, &model, &Specimen));
        }
        Command::Diff(args) => return diff::run(args),
        Command::Guard {
            cpus,
            grace,
            tax_steps,
            command,
        } => {
            cpus.pin(None)?;
            crate::system::tax::impose(tax_steps)?;
            return worker::guard::run(&command, grace.0);
        }
        Command::Load(args) => load::command::run(*args)?,
        Command::Models { name, json } => print(lists::models(name.as_deref(), json)?)?,
        Command::Scenarios { name } => print(lists::scenarios(name.as_deref())?)?,
        Command::Report(args) => report::run(args)?,
        Command::Doctor => print(lists::doctor()?)?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut help::command(), "ioduel", &mut script);
            print(script)?;
        }
        Command::Man => print(help::man_page()?)?,
        Command::Reference { page } => print(reference::render(page))?,
        Command::Floor => worker::floor::run()?,
        Command::Worker { identify } => worker::run(identify)?,
    }
    Ok(ExitCode::SUCCESS)
}
