//! The terms of the tables and the answer, each given once.

use ioduel_results::{Metric, Results, Times};

use crate::format::distinct;
use crate::{figures, sweep};

pub const RANGES: &str = "A range in brackets holds the true gap with 95% confidence. A signed gap is better if it is +.";

pub const RATIOS: &str = "Each pair is compared round by round. A range in brackets holds the true gap with 95% \
    confidence, allowing for the number of pairs. A gap with + is better. A pair marked * differs in one thing only.";

pub const COSTS: &str = "With load adds the load generator's CPU. Queued is time spent waiting for a CPU. Ring's counts \
    io_uring's helper threads, and busiest is the busiest thread's share of the server's CPU.";

const CPU: &str = "CPU: the server's time per request.";
const SWEEP: &str =
    "In a sweep, + is better than the baseline, - worse, = about the same, and ? not known.";
const WORKERS: &str = "Workers: each one's share of the work, the busiest first.";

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
    let has_shares =
        (results.cells.iter()).any(|cell| !figures::rounds_by_balance(cell).is_empty());
    let has_typical = results.shown_points().any(|workload| {
        let mut metrics = workload.show.iter().chain([workload.judged_metric()]);
        metrics.any(|metric| matches!(metric, Metric::Latency(Times::Typical, _)))
    });
    let mirror = results
        .points
        .iter()
        .find_map(|workload| workload.mirror.as_ref());
    let terms = [
        has_point.then(|| CPU.to_owned()),
        has_percentiles.then(|| percentiles(results, has_typical)),
        (has_point && has_shares).then(|| WORKERS.to_owned()),
        mirror.map(|mirror| format!("The models only send copies of {}'s replies.", mirror.of)),
        has_sweep.then(|| SWEEP.to_owned()),
        Some(RANGES.to_owned()),
        Some("--detail has every table.".to_owned()),
    ];
    terms.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

/// What a percentile is, in the forms that this run uses.
pub fn latency(results: &Results) -> String {
    let cells = &results.cells;
    percentiles(
        results,
        cells
            .iter()
            .any(|cell| cell.summary.typical_us.p50.is_some()),
    )
}

fn percentiles(results: &Results, has_typical: bool) -> String {
    let mut terms = vec!["p99: 99% of requests took at most this long".to_owned()];
    if has_typical {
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
