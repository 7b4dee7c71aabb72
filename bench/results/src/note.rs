//! What a reader must know before quoting a figure. Each kind of problem is worded here, once.

use std::fmt;

use crate::format;
use crate::interval::Interval;
use crate::metric::{Metric, Unit};
use crate::plan::{PointId, ROUNDS_TO_SAMPLE_PLACEMENT};
use crate::results::CellView;
use crate::summary::{Contention, Limit};

/// A problem that each of `entries` had at each of `points`. Empty lists mean the whole run.
#[derive(Clone, Debug, PartialEq)]
pub struct Note {
    pub problem: Problem,
    pub entries: Vec<String>,
    pub points: Vec<PointId>,
    /// The points as a phrase. It is empty if the note holds at every point.
    pub place: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Problem {
    Disturbed(Contention),
    Unfinished,
    Failed(String),
    Unavailable(String),
    Errors(String),
    /// The entry ran into a limit of ioduel's own.
    LimitReached(String),
    Skipped(String),
    DifferentReplies(String),
    DifferentTls(String),
    Overloaded,
    /// An overloaded external answered this many requests per second.
    BeyondPeak(f64),
    /// A gate's candidate failed these requests, and its reference failed none.
    FailedRequests(String),
    /// In a gate's rounds of sustained load, the metric changed by this ratio.
    WorseWhenSustained(Metric, Interval),
    NotSustained,
    CpuOverNetwork,
    /// The load generator, the upstream or the disk limited the rate.
    RateLimited(Limit),
    GeneratorErrors,
    Redirected(u16),
    /// The entry closed connections that the load meant to keep, after about this many requests.
    Reconnects(u64),
    TooFewUndisturbed,
    /// The mix held its latency target, and these of its requests did not.
    MissesTarget(String),
    CostsUnknown(String),
    NoFigure(Metric),
    TooFewSamples(Metric),
    ClosedLoopPercentile,
    SingleProfile,
    TooFewCores {
        needed: usize,
        had: usize,
    },
    TooFewPlacements,
    Timers,
    /// The requests took at least this many microseconds while both sides were idle.
    Waits(f64),
    NotMirrored,
    /// The entries are mirrors of the external with this label.
    Mirrors(String),
    /// A mirrored service's system calls per request, beyond those for its requests and replies.
    OtherSyscalls(String),
    SyscallsNotCounted,
    MissingFeatures(Vec<String>),
    OtherBuild(String),
    PatchedCrates(String),
    OneRound,
    Unresolved {
        has_fixed_rounds: bool,
    },
    WorkloadChanged(Vec<String>),
    RatesDiffer,
    /// The workload of a point that only the old run has for these entries.
    MissingFromNewRun(String),
    /// All entries of a later run changed by about this ratio.
    AllChanged(Metric, f64),
    /// Something that the run itself reported, as a sentence.
    Reported(String),
    Suspended(u64),
    PausedBetweenTurns,
    ClosedIdleConnections,
    /// The slowest round used this many times the CPU of the fastest.
    Drift(f64),
    /// The median microseconds of a bare write and sync.
    BareSync(f64),
    SharedUpstreamCore,
    OwnRates,
    InexactClock,
    Loopback,
    OneServerCore,
    SharedTls,
    UserOnlyProfiles,
}

/// Where a note is shown, in order.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Importance {
    /// Next to the summary.
    Warning,
    /// Under the tables, ahead of the others.
    Failure,
    /// Under the tables.
    Caution,
    /// Only in the detailed report.
    Background,
}

impl Note {
    pub fn of_run(problem: Problem) -> Self {
        Self {
            problem,
            entries: Vec::new(),
            points: Vec::new(),
            place: String::new(),
        }
    }

    pub fn of_point(point: PointId, problem: Problem) -> Self {
        Self {
            points: vec![point],
            ..Self::of_run(problem)
        }
    }

    pub fn of_cell(cell: CellView<'_>, problem: Problem) -> Self {
        Self {
            entries: vec![cell.label().to_owned()],
            ..Self::of_point(cell.point.id, problem)
        }
    }
}

impl fmt::Display for Note {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (entries, problem) = (format::few(&self.entries), self.problem.to_string());
        match (entries.as_str(), self.place.as_str()) {
            _ if matches!(self.problem, Problem::Reported(_)) => formatter.write_str(&problem),
            ("", "") => formatter.write_str(&format::capitalised(&problem)),
            ("", place) => write!(formatter, "{}: {problem}", format::capitalised(place)),
            (entries, "") => write!(formatter, "{entries}: {problem}"),
            (entries, place) => write!(formatter, "{entries}, {place}: {problem}"),
        }
    }
}

impl Problem {
    pub fn importance(&self) -> Importance {
        use Problem::*;
        match self {
            Disturbed(_) | Unfinished => Importance::Warning,
            Failed(_)
            | Unavailable(_)
            | Errors(_)
            | LimitReached(_)
            | Skipped(_)
            | FailedRequests(_)
            | WorseWhenSustained(..)
            | DifferentReplies(_)
            | DifferentTls(_)
            | MissingFromNewRun(_) => Importance::Failure,
            Suspended(_) | PausedBetweenTurns | Drift(_) | BareSync(_) | InexactClock
            | Loopback | OneServerCore | SharedTls | UserOnlyProfiles => Importance::Background,
            _ => Importance::Caution,
        }
    }
}

/// What happened, and then what to do about it.
impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let micros = |micros: f64| format::value(micros, Unit::Micros);
        let clause = format::shortened;
        formatter.write_str(&match self {
            Self::Disturbed(contention) => {
                let remedy = match contention {
                    Contention::OtherWork { .. } => "Stop them, or avoid their cores with --server-cpus and --load-cpus.",
                    Contention::Hypervisor { .. } => "Run again later, or on dedicated cores.",
                    Contention::Quota { .. } => "Lift the quota, and run again.",
                };
                format!("the machine was disturbed: {contention}. {remedy}")
            }
            Self::Unfinished => "the run did not finish, and only its saved rounds are shown. Run it again.".to_owned(),
            Self::Failed(why) => format!("failed: {}. Any output of its server is in the run's logs/ folder.", clause(why)),
            Self::Unavailable(why) => format!("unavailable: {}.", why.trim_end_matches('.')),
            Self::Errors(faults) => format!("{faults}. An entry with errors cannot win or tie; fix their cause."),
            Self::LimitReached(limit) => format!("no verdict, as a limit of ioduel's own was reached: {limit}."),
            Self::Skipped(why) => format!("nothing was measured: {why}."),
            Self::DifferentReplies(how) => format!("no verdict, as the replies differ ({how}). If that is intended, give --check length or --check status."),
            Self::DifferentTls(how) => format!("no verdict, as the TLS differs ({how}). Configure both alike."),
            Self::Overloaded => "overloaded, so requests queued. Offer a lower rate to compare.".to_owned(),
            Self::BeyondPeak(rate) => format!("overloaded, as it peaks at about {}. Give a lower --rate, or --of-peak 50%.", format::value(*rate, Unit::PerSecond)),
            Self::FailedRequests(how) => format!("fails requests that the baseline answers: {how}."),
            Self::WorseWhenSustained(metric, ratio) => format!("under sustained load, its {} changed by {}. Check for work that it puts off while it is busy.", metric.label(), format::difference(*ratio)),
            Self::NotSustained => "no round had sustained load, which a pass needs. Give --rounds 2 or more.".to_owned(),
            Self::CpuOverNetwork => "over a network, CPU per request leaves out the kernel's work for received packets wherever that runs on another core. Read it together with throughput or latency.".to_owned(),
            Self::RateLimited(Limit::Upstream) => "the upstream limited the throughput. Give it cores of its own with --upstream-cpus, or compare CPU time.".to_owned(),
            Self::RateLimited(Limit::Disk) => "the disk limited the throughput. Compare CPU time, or set TMPDIR to a faster disk.".to_owned(),
            Self::RateLimited(_) => "the load generator limited the throughput. Give it more cores with --load-cpus or --load-host, or compare CPU time.".to_owned(),
            Self::GeneratorErrors => "the load generator failed some requests. Lower --connections, or see `ioduel doctor`.".to_owned(),
            Self::Redirected(status) => format!("the measured reply has status {status}, and is not the page that it points to. Check --path and the Host header."),
            Self::Reconnects(requests) => format!("closes each connection after {}, so its figures include new connections. Turn on its keep-alive.", format::counted(*requests, "request")),
            Self::TooFewUndisturbed => "too few turns were free of stalls, so the percentiles are of all turns, stalls included. Use a quieter machine, or a lower rate.".to_owned(),
            Self::MissesTarget(requests) => format!("the mix as a whole holds the target, but these requests miss it: {requests}. Search for them alone with --path."),
            Self::CostsUnknown(why) => format!("CPU time and memory are unknown: {}. Run the server directly, or give its URL and --pid.", clause(why)),
            Self::NoFigure(metric) => format!("{} could not be compared. Choose another --metric.", metric.label()),
            Self::TooFewSamples(metric) => format!("a round has too few requests to judge {}. Raise --duration, or choose a lower percentile.", metric.label()),
            Self::ClosedLoopPercentile => "at full load, latency only restates the throughput. Give a --rate to judge latency.".to_owned(),
            Self::SingleProfile => "a profile is a single observation, so it gets no verdict.".to_owned(),
            Self::TooFewCores { needed, had } => format!("the question needs {needed} server cores, and the run had {had}. Use a larger machine."),
            Self::TooFewPlacements => format!("which hot connections share a worker is luck, so a verdict needs {ROUNDS_TO_SAMPLE_PLACEMENT} rounds. Raise --rounds or --budget."),
            Self::Timers => "the requests wait on a timer, so timers decide their latency and throughput. Compare CPU time to judge the I/O.".to_owned(),
            Self::Waits(time) => format!("most requests took {} or more while both sides were idle, so they wait for something, perhaps a timer. Compare CPU time to judge the I/O.", micros(*time)),
            Self::NotMirrored => "the models have none of this server's framework or handler, so the difference is not the runtime's alone. --mirror separates the two.".to_owned(),
            Self::Mirrors(service) => format!("these only replay the replies of {service}, so their figures stand for its socket I/O alone."),
            Self::OtherSyscalls(calls) => format!("its other system calls per request were not compared: {calls}. They are part of its kernel time."),
            Self::SyscallsNotCounted => "the estimate covers only the I/O of requests and replies. Run as root to count any other system calls.".to_owned(),
            Self::MissingFeatures(features) => format!("ran without {}, which this kernel lacks. Use a newer kernel.", format::list(features)),
            Self::OtherBuild(versions) => format!("from another build, which has {versions}."),
            Self::PatchedCrates(versions) => format!("this build has {versions}."),
            Self::OneRound => "one round gives no interval, and so no verdict. Raise --rounds.".to_owned(),
            Self::Unresolved { has_fixed_rounds: true } => "to resolve more differences, raise --rounds.".to_owned(),
            Self::Unresolved { has_fixed_rounds: false } => "to resolve more differences, raise --budget.".to_owned(),
            Self::WorkloadChanged(keys) => format!("no verdict, as the workload changed in {}. Repeat the old run with `ioduel compare OLD.json`.", format::list(keys)),
            Self::RatesDiffer => "the runs offered different rates. Give both the same --rate.".to_owned(),
            Self::MissingFromNewRun(workload) => format!("missing from the new run at {workload}. Repeat the old run with `ioduel compare OLD.json`."),
            Self::AllChanged(metric, ratio) => format!("{} changed by about {} for all entries alike. Check whether the machine changed, or code that they all share.", metric.label(), format::change(*ratio)),
            Self::Reported(sentence) => sentence.clone(),
            Self::Suspended(rounds) => format!("the run was suspended, so it repeated {}.", format::counted(*rounds, "round")),
            Self::PausedBetweenTurns => "kept running with no load, and so was stopped between its turns.".to_owned(),
            Self::ClosedIdleConnections => "closed some idle connections, and so had fewer to watch. Raise its idle timeout.".to_owned(),
            Self::Drift(ratio) => format!("the machine's slowest round took {} more CPU time than its fastest. The entries took turns, so the differences allow for that.", format::share(ratio - 1.0)),
            Self::BareSync(time) => format!("a bare write and sync of one record took {}.", micros(*time)),
            Self::SharedUpstreamCore => "the upstream shared the load generator's core, which affects throughput and latency but not the server's CPU time. See --upstream-cpus.".to_owned(),
            Self::OwnRates => "each entry's latency and CPU time are at the rate that it held, so they do not rank the entries. The search leaves out the turns that the machine disturbed.".to_owned(),
            Self::InexactClock => format!("{}.", ioduel_sys::task_clock::TASK_CLOCK_REMEDY),
            Self::Loopback => "on loopback there is no network card, and a sender does part of its receiver's TCP work.".to_owned(),
            Self::OneServerCore => "with one server core, work stealing and accept strategies cannot show their effects.".to_owned(),
            Self::SharedTls => "the models share one TLS layer, on rustls, so no runtime's own TLS adapter is measured.".to_owned(),
            Self::UserOnlyProfiles => "the profiles lack the kernel. Run as root, or set `sysctl kernel.perf_event_paranoid=1`.".to_owned(),
        })
    }
}
