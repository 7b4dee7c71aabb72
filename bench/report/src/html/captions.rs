//! Words that several charts use.

use ioduel_results::{Cell, Limit, Metric, Times, Workload};

use crate::{caveats, format};

pub const CLOSED_LOOP: &str = "Each connection waited for its reply before it asked again, so a \
    slow server was sent less: these are not the times at a given load.";

/// What is measured, for an axis.
pub fn quantity(measure: &Metric) -> String {
    measure.label()
}

pub fn more_is_better(measure: &Metric) -> bool {
    measure.higher_is_better()
}

pub fn title(measure: &Metric) -> String {
    let better = if more_is_better(measure) {
        "more"
    } else {
        "less"
    };
    let title = format!("{}: {better} is better", quantity(measure));
    match measure {
        // A percentile and a request's name keep their case.
        Metric::Latency(Times::Late | Times::Request(_), _) => title,
        _ => format::capitalised(&title),
    }
}

/// What a percentile means. Empty for other measures.
pub fn gloss(measure: &Metric, workload: &Workload) -> String {
    let Metric::Latency(times, percentile) = measure else {
        return String::new();
    };
    let share = (percentile.quantile() * 100.0) as f32;
    let window = match times {
        Times::Typical => "a typical short run of requests",
        _ => "a round",
    };
    let loop_kind = if workload.open_loop { "" } else { CLOSED_LOOP };
    format!(
        "{percentile} is the time that {share}% of requests stay within, here in {window}. {loop_kind} "
    )
}

/// Why a cell's figures are not simply the server's own.
pub fn doubt(workload: &Workload, cell: &Cell) -> Option<String> {
    let reason = match cell.summary.limited_by {
        _ if !cell.summary.faults.is_empty() => {
            return Some(format!("it had {}", format::list(&cell.summary.faults)));
        }
        Some(Limit::Contended) => "other work or a CPU quota held it back",
        Some(Limit::Load) => "the load generator limited it",
        Some(Limit::Upstream) => "the upstream limited it",
        Some(Limit::Both) => "the load generator was at its limit too",
        limit if workload.offered_rate.is_some() && limit != Some(Limit::Rate) => {
            "it missed the offered rate"
        }
        _ if caveats::is_saturated(cell) => "it needed all its CPU for the offered rate",
        _ => return None,
    };
    Some(reason.to_owned())
}

/// A value, and the reason to doubt it.
pub fn qualified(value: String, doubt: Option<&str>) -> String {
    match doubt {
        Some(doubt) => format!("{value}; {doubt}"),
        None => value,
    }
}

/// Why an entry has no figure at a point.
pub fn absence(cell: Option<&Cell>) -> &'static str {
    match cell {
        Some(cell) if cell.failure.is_some() => "failed",
        _ => "no figure",
    }
}
