//! The command line.

mod compare;
mod diff;
mod lists;
mod repeat;
mod report;

use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::LazyLock;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use ioduel_common::protocol::Specimen;
use ioduel_common::{Handler, Routes};
use ioduel_load as load;
use ioduel_servers::ServeArgs;
use ioduel_servers::model::Model;
use ioduel_sys::console::{print, say};
use ioduel_sys::cpus::CpuList;
use ioduel_sys::units::{Span, Usage};

use crate::worker;

static VERSIONS: LazyLock<String> =
    LazyLock::new(|| format!("{}\n{}", env!("CARGO_PKG_VERSION"), crate::models::CRATES));

const EXAMPLES: &str = "\
Examples:
  ioduel                                      the default comparison, about two minutes
  ioduel compare --models all --bytes 16KiB   every model on one workload
  ioduel compare idle-connections             a classic experiment
  ioduel serve monoio --workers 4             one server
  ioduel load -R 10k -d 30s localhost:8080/   the load generator alone

Exit codes: 0 done, 1 failed, 2 bad flag or file, 3 regression, 4 cannot tell, 130 interrupted.";

/// Compare epoll, io_uring and the Rust runtimes on one handler, under one load
#[derive(Parser)]
#[command(name = "ioduel", version, long_version = VERSIONS.as_str(), after_help = EXAMPLES, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run models under the same load, print the table, write the results (the default)
    Compare(Box<compare::Args>),
    /// Run one server
    #[command(
        after_help = "Examples:\n  ioduel serve tokio\n  ioduel serve uring:sqpoll=on --listen 0.0.0.0:8080 --workers 4 --cpus 0-3"
    )]
    Serve {
        /// A model with any options, as in epoll:trigger=level; see `ioduel models`
        model: String,
        #[command(flatten)]
        args: ServeArgs,
    },
    /// Send load to any HTTP/1.x server
    Load(Box<load::command::Args>),
    /// List the models, their options, and whether they can run here
    Models {
        /// As JSON
        #[arg(long)]
        json: bool,
    },
    /// List the built-in scenarios, or print one as TOML to copy and edit
    Scenarios {
        /// The scenario to print
        name: Option<String>,
    },
    /// Draw stored results again
    Report(report::Args),
    /// Say what changed between two stored runs
    Diff(diff::Args),
    /// Say what on this machine blocks or disturbs a measurement, and the remedy
    Doctor,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man,
    #[command(hide = true)]
    Worker {
        #[arg(long)]
        identify: bool,
    },
    #[command(hide = true)]
    Upstream(ServeArgs),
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
    let mut words: Vec<_> = std::env::args_os().collect();
    let first = words.get(1).map(|word| word.to_string_lossy());
    if first.is_none_or(|word| {
        word.starts_with('-') && !["-h", "--help", "-V", "--version"].contains(&&*word)
    }) {
        words.insert(words.len().min(1), "compare".into());
    }
    let ran = ioduel_servers::model::add(models)
        .and_then(|()| run(Cli::parse_from(words).command, handler));
    ran.unwrap_or_else(|error| {
        say(format_args!(
            "error: {}",
            format!("{error:#}")
                .lines()
                .map(ioduel_report::printable)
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

fn run(command: Command, handler: &'static dyn Handler) -> Result<ExitCode> {
    match command {
        Command::Compare(args) => return compare::run(*args),
        Command::Serve { model, args } => return Ok(ioduel_servers::serve(args, &model, handler)),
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
        Command::Models { json } => print(lists::models(json))?,
        Command::Scenarios { name } => print(lists::scenarios(name.as_deref())?)?,
        Command::Report(args) => report::run(args)?,
        Command::Doctor => print(lists::doctor()?)?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "ioduel", &mut script);
            print(script)?;
        }
        Command::Man => print(man_page()?)?,
        Command::Worker { identify } => worker::run(identify)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// One page, with a section for each command.
fn man_page() -> Result<Vec<u8>> {
    let (mut page, mut cli) = (Vec::new(), Cli::command().disable_help_subcommand(true));
    cli.build();
    let whole = clap_mangen::Man::new(cli.clone());
    whole.render_title(&mut page)?;
    whole.render_name_section(&mut page)?;
    whole.render_synopsis_section(&mut page)?;
    for command in cli
        .get_subcommands()
        .filter(|command| !command.is_hide_set())
    {
        let mut options = Vec::new();
        clap_mangen::Man::new(command.clone()).render_options_section(&mut options)?;
        let options = String::from_utf8(options)?
            .replace(".SH OPTIONS\n", "")
            .replace(".SH ", ".SS ");
        page.extend(
            format!(
                ".SH \"ioduel {}\"\n{}.\n{options}",
                command.get_name(),
                command.get_about().unwrap_or_default()
            )
            .bytes(),
        );
    }
    page.extend(
        format!(
            ".SH EXAMPLES\n.nf\n{}\n.fi\n",
            EXAMPLES
                .trim_start_matches("Examples:\n")
                .replace('-', "\\-")
        )
        .bytes(),
    );
    Ok(page)
}
