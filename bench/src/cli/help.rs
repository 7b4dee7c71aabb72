//! What `-h`, `--help` and the man page show. `-h` fits a screen of 80 by 24, and `--help` is whole.
//!
//! Flags are declared beside the code that reads them. This module picks and groups them by id.

use anyhow::Result;
use clap::{Arg, Command, CommandFactory};

const EXAMPLES: &str = "  \
  ioduel tokio monoio     two models side by side, in seconds
  ioduel                  the load curve of every runtime, in two minutes
  ioduel gateway          a built-in scenario";

const MORE_EXAMPLES: &str = "  \
  ioduel all --bytes 16KiB                    every model on one workload
  ioduel serve monoio --workers 4             one server
  ioduel load -R 10k -d 30s localhost:8080/   the load generator alone
  ioduel --version                            its version, and each runtime's

Exit codes: 0 done, 1 failed, 2 bad flag or file, 3 a gate found a
regression, 4 a gate cannot tell, 130 interrupted.";

/// The help of a command that has too many flags for one screen.
struct Layout {
    command: &'static str,
    /// The arguments that `-h` shows, each with a description that fits its line.
    common: &'static [(&'static str, &'static str)],
    /// Headings for `--help`, each with the ids of its flags. A flag in no group keeps the heading
    /// that it was declared with.
    groups: &'static [(&'static str, &'static str)],
    examples: &'static str,
    /// Only `--help` shows these.
    more_examples: &'static str,
}

const LAYOUTS: [Layout; 3] = [
    Layout {
        command: "compare",
        common: &[
            ("words", "See `ioduel models` and `ioduel scenarios`"),
            ("quick", "Any scenario in about 20 seconds"),
            ("path", "The request's path [default: /plaintext]"),
            ("bytes", "Ask for replies of this size"),
            ("connections", "Connections that carry requests"),
            ("rate", "Requests a second [default: full load]"),
            ("sweep", "Measure at each of these values"),
            ("external", "Add your own server, by command or URL"),
            ("fail_over", "Exit 3 on a regression of over this %"),
            ("out", "Folder for results.json and report.html"),
        ],
        groups: &[
            ("Output", "detail format color store_inputs"),
            (
                "Servers",
                "models workers tls root log_dir syscall_tax trust",
            ),
            ("Requests", "work sleep calls delay method header body"),
            ("Subscribers", "subscribers slow_subscribers"),
            (
                "Hosts and CPUs",
                "server_cpus load_cpus upstream_cpus server_host load_host server_address \
                 upstream_host upstream_address launcher remote_ioduel",
            ),
            ("Verdicts", "rounds budget"),
        ],
        examples: "  \
  ioduel compare tokio monoio --path /json -c 64
  ioduel compare gateway",
        more_examples: "  \
  ioduel compare --sweep bytes=1KiB,16KiB,256KiB
  ioduel compare --work 50 --slo p99=2ms
  ioduel compare old=compio@./ioduel-old new=compio --fail-over 3
  ioduel compare uring --external 'mine=./server --port {port}'
  ioduel compare --external mine=http://127.0.0.1:8080 --mirror mine
  ioduel compare --path /proxy/index.html --upstream './backend --port {port}'
  ioduel compare theirs/results.json
  ioduel compare payload --server-host big --load-host a --load-host b",
    },
    Layout {
        command: "serve",
        common: &[
            ("model", "A model, with any options; see `ioduel models`"),
            ("listen", "Address to listen on"),
            ("workers", "Worker threads [default: one per CPU]"),
            ("cpus", "CPUs to run on, as in 0-3,8"),
            ("root", "Folder that /files/PATH serves"),
            ("tls", "Speak TLS, with a certificate made at the start"),
        ],
        groups: &[
            (
                "Limits",
                "backlog idle_timeout header_timeout upload_memory reply_memory event_memory \
                 helper_threads cached_files pipe_size",
            ),
            ("TLS", "cert key"),
            (
                "Upstreams",
                "upstream upstream_timeout upstream_connections",
            ),
            ("The log", "log_dir log_limit commits_in_flight"),
            ("The data file", "data page_cache read_memory"),
        ],
        examples: "  ioduel serve tokio",
        more_examples: "  ioduel serve uring:sqpoll=on --listen 0.0.0.0:8080 --workers 4 --cpus 0-3",
    },
    Layout {
        command: "load",
        common: &[
            ("url", "What to request, such as localhost:8080/plaintext"),
            (
                "connections",
                "Connections that carry requests [default: 64]",
            ),
            ("duration", "How long to run [default: 10s]"),
            ("requests", "Stop after this many requests"),
            ("rate", "Requests a second [default: full load]"),
            ("threads", "Generator threads [default: 1]"),
            ("header", "Add or replace a header"),
            ("body", "Request body"),
            ("insecure", "For https://, accept any certificate"),
            ("json", "Also write the measurement as JSON"),
        ],
        groups: &[
            ("Requests", "method arrivals pipeline timeout warmup"),
            (
                "Connections",
                "hot_connections requests_per_connection connect_only idle use_idle",
            ),
            ("Subscribers", "subscribers slow_subscribers"),
            ("TLS", "tls_resume cacert server_name"),
            ("The generator", "seed engine handicap latency"),
        ],
        examples: "  ioduel load -c 256 -d 30s localhost:8080/plaintext",
        more_examples: "  ioduel load -R 10k --body @order.json localhost:8080/echo",
    },
];

/// The whole command line, with its help laid out.
pub fn command() -> Command {
    let examples = format!("Examples:\n{EXAMPLES}");
    super::Cli::command()
        .max_term_width(80)
        .override_usage("ioduel [MODEL|SCENARIO]... [OPTIONS]\n       ioduel COMMAND [-h]")
        .help_template("{about}\n\n{usage-heading} {usage}\n\nCommands:\n{subcommands}{after-help}")
        .after_long_help(format!("{examples}\n{MORE_EXAMPLES}"))
        .after_help(examples)
        .mut_subcommands(|command| {
            match LAYOUTS.iter().find(|one| one.command == command.get_name()) {
                Some(layout) => layout.apply(command),
                None => command,
            }
        })
}

impl Layout {
    fn apply(&self, command: Command) -> Command {
        let examples = format!("Examples:\n{}", self.examples);
        command
            .after_long_help(format!("{examples}\n{}", self.more_examples))
            .after_help(examples)
            .mut_args(|arg| self.place(arg))
    }

    fn place(&self, arg: Arg) -> Arg {
        let id = arg.get_id().to_string();
        if let Some((_, brief)) = self.common.iter().find(|(common, _)| *common == id) {
            let whole = arg.get_long_help().or(arg.get_help()).cloned();
            let arg = arg.long_help(whole.unwrap_or_default());
            return arg.help(*brief).help_heading(None);
        }
        let is_member = |(_, ids): &&(_, &str)| ids.split(' ').any(|member| member == id);
        let arg = arg.hide_short_help(true);
        match self.groups.iter().find(is_member) {
            Some((heading, _)) => arg.help_heading(*heading),
            None if arg.get_help_heading().is_none() => arg.help_heading("More options"),
            None => arg,
        }
    }
}

/// One page, with a section for each command.
pub fn man_page() -> Result<Vec<u8>> {
    let (mut page, mut cli) = (Vec::new(), command().disable_help_subcommand(true));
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
            format!("{EXAMPLES}\n{MORE_EXAMPLES}").replace('-', "\\-")
        )
        .bytes(),
    );
    Ok(page)
}
