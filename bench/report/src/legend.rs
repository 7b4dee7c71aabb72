//! The terms of the tables and the answer, each given once.

use ioduel_results::{Metric, Results, Times};

use crate::format::distinct;
use crate::{figures, sweep};

pub const RANGES: &str = "A range in brackets holds the true gap with 95% confidence; + is better.";

pub const RATIOS: &str = "Each pair is compared round by round. A range in brackets holds the true gap with 95% \
    confidence, allowing for the number of pairs. A gap with + is better. A pair marked * differs in one thing only.";

pub const COSTS: &str = "With load adds the load generator's CPU. Queued is time spent waiting for a CPU. Ring's counts \
    io_uring's helper threads, and busiest is the busiest thread's share of the server's CPU.";

const CPU: &str = "CPU: the server's time per request.";

/// The legend of the full side-by-side tables.
pub fn of(results: &Results) -> String {
    let rest = "Busy: the server's, then the load generator's, then any upstream's share of its cores. Errors: requests with no reply, or a \
        status from 400 on. Limit: what held the rate back, whether the server, the load generator, both, neither, the \
        offered rate, or other work (contended).";
    format!("{} {CPU} {rest}", latency(results))
}

/// The legend of the short tables.
pub fn brief(results: &Results) -> String {
    let series = sweep::all(results);
    let has_sweep = series.iter().any(|series| series.len() > 1);
    let has_point = series.iter().any(|series| series.len() == 1);
    let has_percentiles = has_point
        || results
            .shown_points()
            .any(|workload| workload.judged_metric().percentile().is_some());
    let terms = [
        has_point.then(|| CPU.to_owned()),
        has_percentiles.then(|| latency(results)),
(has_point && results.cells.iter().any(|cell| !figures::rounds_by_balance(cell).is_empty())).then(|| "Workers: each one's share of the work, the busiest first.".to_owned()),
        has_sweep.then(|| "In a sweep, + is better than the baseline, - worse, = about the same, and ? not known.".to_owned()),
        Some(RANGES.to_owned()),
        Some("--detail has every table.".to_owned()),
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
        terms.push(
            "Typical: in a typical short run of requests, which leaves out rare stalls".to_owned(),
        );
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
