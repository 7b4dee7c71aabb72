//! Everything that can be set, whether by a flag or by a key of a scenario file.

use std::path::PathBuf;

use ioduel_load::Flags;
use ioduel_results::{Check, Metric};
use ioduel_sys::units::{Count, Percent, Size, Span};
use serde::{Deserialize, Serialize};

use super::role::Alternatives::{Amount, Length, Pace, Reuse, Target};
use super::role::{Role, Scope};
use super::values::{Delay, FileSet, MixEntry, PageCache, Sleep, Warmup};

const RUN: Role = Scope::Run.role();
const ENTRIES: Role = Scope::Entries.role();
const WORKLOAD: Role = Scope::Workload.role();
const PACING: Role = Scope::Pacing.role();
/// A setting that only chooses what a request asks for.
const REQUEST: Role = WORKLOAD.varying_by_turn(true);

const EXTERNALS: &str = "Other people's servers";
const READS: &str = "Random reads";
const VERDICTS: &str = "Verdicts";

/// Each setting's flag, key, type and role, in one place. The generator's flags are declared by its
/// crate; one that has no role here does not compile.
macro_rules! settings {
    (
        $($(#[doc = $doc:literal])* #[arg $flag_of:tt] $name:ident: $type:ty = $role:expr;)*
        + Flags { $($flag:ident = $flag_role:expr;)* }
        $($(#[doc = $later_doc:literal])* #[arg $later_flag:tt] $later:ident: $later_type:ty = $later_role:expr;)*
    ) => {
        #[derive(clap::Args, Clone, Debug, Default, Deserialize, Serialize)]
        #[group(skip)]
        #[command(mut_args(with_our_default))]
        #[serde(default, rename_all = "kebab-case")]
        pub struct Settings {
            $($(#[doc = $doc])* #[arg $flag_of] pub $name: Option<$type>,)*
            #[command(flatten, next_help_heading = "Load (-d and -n are per model per round)")]
            #[serde(flatten)]
            pub load: Flags,
            $($(#[doc = $later_doc])* #[arg $later_flag] pub $later: Option<$later_type>,)*
        }

        const _: fn(Flags) = |Flags { $($flag: _),* }| ();

        /// The doc comments of the last fields, among which are those that have no flag.
        pub const DOCS: &[(&str, &str)] = &[$((stringify!($later), concat!($($later_doc),*))),*];

        /// By field name.
        const ROLES: &[(&str, Role)] = &[
            $((stringify!($name), $role),)*
            $((stringify!($flag), $flag_role),)*
            $((stringify!($later), $later_role),)*
        ];
    };
}

settings! {
    /// Entries, each [LABEL=]MODEL[:OPTION=VALUE][@PATH], or `all`; see `ioduel models`
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    models: Vec<String> = ENTRIES;

    /// The request's path [default: /plaintext]
    #[arg(long)]
    path: String = REQUEST.swept().replacing_default().titled().among(Target);

    /// Ask for a reply of this size, in place of --path
    #[arg(long, value_name = "SIZE")]
    bytes: Size = REQUEST.swept().replacing_default().titled().among(Amount);

    /// Ask for this much computation per request, in place of --path
    #[arg(long, value_name = "MICROS")]
    work: Count = REQUEST.swept().replacing_default().titled().among(Amount);

    /// Ask for this long a wait per request, as in 5ms or 200us, in place of --path; a bare number
    /// is milliseconds
    #[arg(long, value_name = "DURATION")]
    sleep: Sleep = REQUEST.swept().replacing_default().titled().among(Amount);

    /// Ask for this many calls at once to the upstream per request, in place of --path
    #[arg(long, value_name = "N")]
    calls: Count = REQUEST.swept().replacing_default().titled().among(Amount);

    /// Ask the upstream to take this long over each call, as in 200us; a bare number is microseconds
    #[arg(long, value_name = "DURATION")]
    delay: Delay = REQUEST.swept().replacing_default().titled().among(Amount);

    /// Ask for this many random reads at once per request, in place of --path, from a file that the
    /// run makes [default: 32, where another flag asks for that file]
    #[arg(long, value_name = "N", help_heading = READS)]
    depth: Count = WORKLOAD.swept().replacing_default().titled().among(Amount);
    /// The size of each of those reads [default: 4KiB]
    #[arg(long, value_name = "SIZE", help_heading = READS)]
    block_size: Size = WORKLOAD.swept().replacing_default().titled().among(Amount);
    /// The size of that file [default: 256MiB]
    #[arg(long, value_name = "SIZE", help_heading = READS)]
    data_size: Size = RUN.replacing_default();
    /// Whether its reads may come from the page cache; off is O_DIRECT [default: on]
    #[arg(long, help_heading = READS)]
    page_cache: PageCache = WORKLOAD.swept().replacing_default().titled();
    /// Make each system call of the servers cost this much more, up to 20us
    #[arg(long, value_name = "DURATION")]
    syscall_tax: Span = WORKLOAD.swept().replacing_default().titled();

    /// Every entry speaks TLS, with a certificate that is made for the run
    #[arg(long, num_args = 0, default_missing_value = "true")]
    tls: bool = WORKLOAD;

    /// Folder that /files/PATH serves
    #[arg(long, value_name = "DIR")]
    root: PathBuf = RUN;

    /// Folder in which each server gets one for its log, for as long as it runs [default: a
    /// temporary one, where the routes need it]
    #[arg(long, value_name = "DIR")]
    log_dir: PathBuf = RUN;

    /// Workers per server [default: one per server CPU]
    #[arg(long, value_name = "N")]
    workers: Count = WORKLOAD.swept().titled();

    /// Run exactly this many rounds [default: until the
    /// differences are resolved or --budget is spent]
    #[arg(long, value_name = "N")]
    rounds: Count = PACING;

    /// End the run when this time is spent, if its differences are not resolved sooner [default: up to
    /// 105s, by the size of the run; 10m with --fail-over or --precision]
    #[arg(long, value_name = "DURATION")]
    budget: Span = RUN;

    /// Answer in about 20 seconds, from a smaller run. A note says what was left out
    #[arg(long, num_args = 0, default_missing_value = "true")]
    quick: bool = RUN;

    /// Store commands, header values, queries and bodies in the results, so that the run can be
    /// repeated from that file alone
    #[arg(long, num_args = 0, default_missing_value = "true")]
    store_inputs: bool = RUN;

    /// CPUs for the servers, as in 2-3 [default: a core per worker]
    #[arg(long, value_name = "LIST")]
    server_cpus: String = RUN;

    /// CPUs for the load generator [default: up to two other cores per server core]
    #[arg(long, value_name = "LIST")]
    load_cpus: String = RUN;

    + Flags {
        connections = WORKLOAD.swept().replacing_default().titled().by_default("256, or 1 with --depth at full load");
        hot_connections = PACING.varying_by_turn(false).swept().titled();
        duration = PACING.swept().among(Length).by_default("150ms, or 200ms in open loop; with --rounds or externals, 500ms to 1s");
        requests = PACING.swept().among(Length);
        rate = PACING.swept().replacing_default().titled().among(Pace);
        arrivals = PACING.swept().by_default("uniform; poisson with --hot-connections or --mirror");
        pipeline = WORKLOAD.swept().replacing_default().titled();
        requests_per_connection = WORKLOAD.swept().titled().among(Reuse);
        connect_only = WORKLOAD.replacing_default().among(Reuse);
        tls_resume = WORKLOAD;
        idle = WORKLOAD.swept().titled();
        use_idle = WORKLOAD;
        subscribers = WORKLOAD.swept().replacing_default().titled();
        slow_subscribers = WORKLOAD.swept().titled();
        timeout = WORKLOAD.swept();
        threads = WORKLOAD.swept().by_default("one per load CPU");
        method = WORKLOAD.swept();
        header = WORKLOAD;
        body = WORKLOAD;
        seed = RUN.by_default("a new one for each run");
        engine = WORKLOAD.swept();
        handicap = WORKLOAD.swept();
    }

    /// Run the same load this long before measuring; auto lasts until the cost per request has
    /// settled [default: a fifth of -d, up to 100ms; for externals, auto, once for each process]
    #[arg(long, value_name = "DURATION|auto")]
    warmup: Warmup = PACING;

    /// How long one entry gets the load before the next has its turn [default: about 20ms, or 100ms at a fixed rate with externals]
    #[arg(long, value_name = "DURATION")]
    turn: Span = PACING;

    /// Open loop, at this share of the slowest entry's peak rate
    #[arg(long, value_name = "PERCENT", conflicts_with = "rate")]
    of_peak: Percent = PACING.swept().replacing_default().titled().among(Pace);

    /// With --of-peak: this entry's peak, not the slowest
    #[arg(long, value_name = "LABEL")]
    peak_of: String = PACING;

    /// Any other server: a shell command that gets {port} replaced and PORT set, or the URL of a
    /// server that is running already (repeatable)
    #[arg(long, value_name = "LABEL=COMMAND|URL", help_heading = EXTERNALS)]
    external: Vec<String> = ENTRIES;

    /// The process to measure for a running server, with its children (repeatable) [default: the
    /// one that listens on its port]
    #[arg(long, value_name = "LABEL=N", help_heading = EXTERNALS)]
    pid: Vec<String> = ENTRIES;

    /// A shell command that runs once an external is ready, with HOST and PORT set. Each
    /// `Name: value` line that it prints becomes a request header
    #[arg(long, value_name = "COMMAND", help_heading = EXTERNALS)]
    setup: String = WORKLOAD;

    /// Estimate what this external would save on io_uring, by having the models replay its
    /// replies
    #[arg(long, value_name = "LABEL", help_heading = EXTERNALS)]
    mirror: String = WORKLOAD.replacing_default();
    /// A server for the entries to call, started like an external (repeatable) [default: a built-in
    /// one, where the routes need it]
    #[arg(long, value_name = "[NAME=]COMMAND", help_heading = EXTERNALS)]
    upstream: Vec<String> = RUN;

    /// CPUs for the upstreams [default: spare cores, or else the load generator's]
    #[arg(long, value_name = "LIST", help_heading = EXTERNALS)]
    upstream_cpus: String = RUN;

    /// An external has started when this path answers 2xx [default: when it gives a reply other than 503]
    #[arg(long, value_name = "PATH", help_heading = EXTERNALS)]
    ready: String = WORKLOAD;

    /// What the entries' replies must agree in [default: steady bodies must be equal; where all
    /// vary, the statuses, and the mean lengths within a tenth]
    #[arg(long, value_name = "body|length|status", help_heading = EXTERNALS)]
    check: Check = WORKLOAD;

    /// The entry that the others are compared with [default: the first]
    #[arg(long, value_name = "LABEL", help_heading = VERDICTS)]
    baseline: String = WORKLOAD;

    /// Differences smaller than this are a tie [default: 5%; 10% for latency]
    #[arg(long, value_name = "PERCENT", help_heading = VERDICTS)]
    margin: Percent = PACING;

    /// Add rounds until the intervals of --metric are this narrow, or --budget ends
    #[arg(long, value_name = "PERCENT", help_heading = VERDICTS)]
    precision: Percent = PACING;

    /// What to judge: rate, cpu_us_per_request, p99, undisturbed.p99... [default: at full load,
    /// both CPU and rate; at a fixed rate undisturbed.p99, or CPU for --fail-over]
    #[arg(long, value_name = "NAME", help_heading = VERDICTS)]
    metric: Metric = PACING;

    /// Exit 3 if an entry is this much worse than the baseline, and 4 if the run cannot tell
    #[arg(long, value_name = "PERCENT", help_heading = VERDICTS)]
    fail_over: Percent = RUN;

    /// Find each entry's highest rate that holds this target
    #[arg(long, value_name = "p99=DURATION", conflicts_with_all = ["rate", "of_peak"], help_heading = VERDICTS)]
    slo: String = PACING.varying_by_turn(false).replacing_default().among(Pace);

    /// Sample each server with perf, in a turn that is not scored
    #[arg(long, num_args = 0, default_missing_value = "true", help_heading = VERDICTS)]
    profile: bool = PACING;

    /// A weighted mix of requests, in place of `path`
    #[arg(skip)]
    request: Vec<MixEntry> = REQUEST.among(Target);

    /// Sets of files that the run makes, and the servers serve
    #[arg(skip)]
    files: Vec<FileSet> = RUN;

    /// More metrics to tabulate
    #[arg(skip)]
    show: Vec<Metric> = PACING;

    /// Parts with the same group share a chart
    #[arg(skip)]
    group: String = PACING;

    /// The heading of the part's column, which also names it in the summary, such as `with TLS`
    #[arg(skip)]
    when: String = PACING;

    /// With fewer server cores, the point is left out, or the run is refused if too little is left.
    /// A sweep of `workers` ends at the cores that there are
    #[arg(skip)]
    needs_cores: Count = WORKLOAD;
}

impl Settings {
    /// Whether a setting asks for the data file.
    pub fn asks_for_data(&self) -> bool {
        self.depth.is_some()
            || self.block_size.is_some()
            || self.data_size.is_some()
            || self.page_cache.is_some()
    }

    /// Whether the settings only name models, and say where and for how long to run them.
    pub fn leaves_the_load_open(&self) -> bool {
        const NEUTRAL: [&str; 5] = ["models", "seed", "budget", "server-cpus", "load-cpus"];
        (self.to_layer().keys()).all(|key| NEUTRAL.contains(&key.as_str()))
    }

    /// Whether the user wrote out a path, in place of amounts from which ioduel makes one.
    pub fn has_written_paths(&self) -> bool {
        self.path.is_some()
            || self
                .request
                .iter()
                .flatten()
                .any(|request| request.path.is_some())
    }
}

/// Every key, with its role.
pub fn roles() -> impl Iterator<Item = (String, &'static Role)> {
    ROLES
        .iter()
        .map(|(field, role)| (field.replace('_', "-"), role))
}

pub fn role(key: &str) -> Option<&'static Role> {
    let field = key.replace('-', "_");
    let found = ROLES.iter().find(|(known, _)| *known == field);
    found.map(|(_, role)| role)
}

/// Whether `key` is a setting whose role passes `test`.
pub fn is(key: &str, test: impl FnOnce(&Role) -> bool) -> bool {
    role(key).is_some_and(test)
}

fn with_our_default(flag: clap::Arg) -> clap::Arg {
    let Some(default) = role(flag.get_id().as_str()).and_then(|role| role.default) else {
        return flag;
    };
    let help = flag.get_help().map(ToString::to_string).unwrap_or_default();
    let meaning = help.split(" [default").next().unwrap_or_default();
    flag.help(format!("{meaning} [default: {default}]"))
}
