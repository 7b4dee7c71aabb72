//! The terms of the tables and the answer, each given once.

use ioduel_results::{Family, Metric, Percentile, Results, Times};

use crate::format::distinct;
use crate::sweep;

pub const RANGES: &str = "A range in brackets holds the true figure with 95% confidence.";

pub const RATIOS: &str = "Each pair is compared round by round. A range in brackets holds the true gap with 95% \
    confidence, allowing for the number of pairs. A pair marked * differs in one thing only.";

pub const COSTS: &str = "With load adds the load generator's CPU. Queued is time spent waiting for a CPU. Ring's counts \
    io_uring's helper threads, and busiest is the busiest thread's share of the server's CPU.";

const CPU: &str = "CPU: the server's time per request.";

/// For the full side-by-side tables.
pub fn of(results: &Results) -> String {
    let rest = "Busy: the server's, then the load generator's, then any upstream's share of its cores. Errors: requests with no reply, or a \
        status from 400 on. Limit: what held the rate back, whether the server, the load generator, both, neither, the \
        offered rate, or other work (contended).";
    format!("{} {CPU} {rest}", latency(results))
}

/// For the short tables, whose column names these are.
pub fn brief(results: &Results, names: &[String]) -> String {
    let any = |holds: fn(&str) -> bool| names.iter().flat_map(|name| name.split(' ')).any(holds);
    let swept = sweep::all(results).iter().any(|series| series.len() > 1);
    let baseline = match distinct(
        results
            .points
            .iter()
            .map(|workload| workload.baseline.as_str()),
    )[..]
    {
        [label] if results.cells.iter().any(|cell| cell.model == label) => label,
        _ => "the baseline",
    };
    let terms = [
        any(|word| Percentile::named(word).is_some()).then(|| latency(results)),
        (names.iter())
            .any(|name| name.split(' ').any(|word| word == "CPU") && !name.contains("delivery"))
            .then(|| CPU.to_owned()),
        any(|word| word == "limit").then(|| "Limit: which side had no time to spare.".to_owned()),
        (swept && families_of(results).len() > 1).then(|| {
            format!(
                "Beside each figure is its gap to {baseline}: = is a small one, ? has no verdict."
            )
        }),
        Some(RANGES.to_owned()),
        families(results),
    ];
    terms.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

/// What a percentile is, in the forms that this run uses.
pub fn latency(results: &Results) -> String {
    let mut terms = vec!["p99: 99% of requests took at most this long".to_owned()];
    if results
        .cells
        .iter()
        .any(|cell| cell.summary.typical_us.p50.is_some())
    {
        terms[0] += ", overall or in a typical short run of requests, which leaves out rare stalls";
    }
    let metrics = results
        .points
        .iter()
        .flat_map(|workload| workload.show.iter().chain([&workload.metric]));
    terms.extend(distinct(metrics.filter_map(|metric| match metric {
        Metric::Latency(Times::Late, _) => {
            Some("Lateness: that time, less the wait that was asked for".to_owned())
        }
        Metric::Latency(Times::Delivery, _) | Metric::CpuPerDelivery => Some(
            "Delivery: one event reaching one subscriber, timed from when it was due to be published"
                .to_owned(),
        ),
        Metric::Latency(Times::Request(_), _) => {
            Some("A name before it picks those requests from the mix".to_owned())
        }
        _ => None,
    })));
    terms.join(". ") + "."
}

/// Which entries use what, where the short tables do not show it.
fn families(results: &Results) -> Option<String> {
    let mut entries = families_of(results);
    entries.sort_by_key(|(family, _)| *family);
    let families: Vec<_> = entries.chunk_by(|a, b| a.0 == b.0).collect();
    let older_calls = results
        .cells
        .iter()
        .any(|cell| matches!(cell.program.model_name(), Some("poll" | "select")));
    let sentence = |entries: &&[(Family, &str)]| {
        let family = match entries[0].0 {
            Family::Readiness if older_calls => "On epoll, poll or select",
            Family::Readiness => "On epoll",
            Family::Completion => "On io_uring",
            Family::Hybrid => "Partly on io_uring",
            Family::Blocking => "Blocking",
            Family::External => "Outside servers",
        };
        let labels: Vec<_> = entries.iter().map(|(_, label)| *label).collect();
        format!("{family}: {}.", labels.join(", "))
    };
    (families.len() > 1).then(|| families.iter().map(sentence).collect::<Vec<_>>().join(" "))
}

fn families_of(results: &Results) -> Vec<(Family, &str)> {
    distinct(
        results
            .cells
            .iter()
            .map(|cell| (cell.family, cell.model.as_str())),
    )
}
