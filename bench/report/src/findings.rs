//! The closing sentences: which entry is better at what, by how much, how surely, and why.

use ioduel_results::stats::verdict;
use ioduel_results::{Cell, Comparison, Limit, Metric, Results, Unit, Verdict, Workload};

use super::format::{self, list};
use super::{Block, heading, sweep, tables};

pub fn all(results: &Results) -> Vec<Block> {
    let mut blocks = Vec::new();
    for series in results.parts().iter().flat_map(|part| sweep::series(part)) {
        let (title, sentences) = match series.as_slice() {
            [workload] => (heading(workload), of_point(results, workload)),
            _ => (sweep::title(&series), sweep::findings(results, &series)),
        };
        blocks.extend([Block::Paragraph(title), Block::List(sentences)]);
    }
    if blocks.is_empty() {
        blocks.push(Block::Paragraph("Nothing was measured.".to_owned()));
    }
    blocks
}

pub fn unanswerable(workload: &Workload) -> Option<String> {
    let needed = workload.needs_cores.filter(|_| !workload.is_answerable())?;
    Some(format!(
        "Not answerable here: the question needs {needed} server cores, and the run had {}. Its figures are no finding.",
        workload.server_cpus
    ))
}

fn of_point(results: &Results, workload: &Workload) -> Vec<String> {
    if let Some(sentence) = unanswerable(workload) {
        return vec![sentence];
    }
    let cells = results.measured(workload);
    let held = cells
        .iter()
        .filter(|cell| cell.summary.limited_by == Some(Limit::Load))
        .count();
    let load_set_the_pace = workload.metric == Metric::Rate && held > 1 && 2 * held > cells.len();
    let metric = if load_set_the_pace {
        &Metric::Cpu
    } else {
        &workload.metric
    };
    let pairs: Vec<_> = results
        .comparisons
        .iter()
        .filter(|pair| pair.point == workload.point && pair.metric == *metric)
        .collect();
    let (controlled, others): (Vec<_>, Vec<_>) = pairs
        .into_iter()
        .partition(|pair| pair.controlled || cells.len() == 2);
    let excuse =
        "The load generator set the pace, so the rates give no verdict. CPU per request can.";
    let mut sentences = Vec::from_iter(load_set_the_pace.then(|| excuse.to_owned()));
    sentences.extend(
        controlled
            .into_iter()
            .map(|pair| about_pair(results, workload, pair)),
    );
    sentences.extend(against_baseline(metric, &others));
    if cells.len() != 2 {
        sentences.extend(best(workload, metric, &cells));
    }
    sentences.extend(capacities(workload, &cells));
    // At one offered rate, CPU is compared fairly: no entry gains from larger batches.
    if workload.offered_rate.is_some() && *metric != Metric::Cpu && cells.len() > 1 {
        sentences.extend(best(workload, &Metric::Cpu, &cells));
    }
    let faulty = results
        .cells_of(workload)
        .filter(|cell| !cell.summary.faults.is_empty());
    sentences.extend(faulty.map(|cell| {
        format!(
            "{} wins nothing: it had {}.",
            cell.model,
            list(&cell.summary.faults)
        )
    }));
    sentences
}

pub fn about_pair(results: &Results, workload: &Workload, pair: &Comparison) -> String {
    let (metric, Comparison { a, b, .. }) = (&pair.metric, pair);
    let label = metric.label();
    let (winner, loser, ratio) = match pair.verdict {
        Verdict::A => (a, b, pair.ratio),
        Verdict::B => (b, a, pair.ratio.inverse()),
        Verdict::Tie => {
            return format!(
                "{a} and {b} tie on {label}, within {}%: {}.",
                (metric.margin(workload) * 1e4).round() / 100.0,
                format::ratio(pair.ratio)
            );
        }
        Verdict::Unclear => {
            let why = pair
                .withheld
                .as_deref()
                .unwrap_or("the interval is too wide; add --rounds, or give --precision");
            return format!(
                "No verdict on {a} against {b}, at {} the {label}: {why}.",
                format::ratio(pair.ratio)
            );
        }
    };
    let reasons = results
        .cell(workload, winner)
        .zip(results.cell(workload, loser))
        .map(|(winner, loser)| savings(winner, loser))
        .unwrap_or_default();
    let reasons = if reasons.is_empty() {
        String::new()
    } else {
        format!(" Per request it needed {}.", list(&reasons))
    };
    let bound = if pair.bound {
        ", or better, since the load generator was at its limit"
    } else {
        ""
    };
    format!(
        "{winner} beats {loser}, with {} its {label}{bound}.{reasons}",
        format::ratio(ratio)
    )
}

/// What the winner clearly did less of, the largest kinds first.
fn savings(winner: &Cell, loser: &Cell) -> Vec<String> {
    let cpu = loser
        .summary
        .cpu_us_per_request
        .map_or(0.0, |cpu| cpu.value);
    // The split is a sample, whose error shrinks with the root of its size.
    let doubt = cpu
        * tables::ticks(winner)
            .min(tables::ticks(loser))
            .sqrt()
            .recip()
            .max(0.05);
    // Clock ticks count part of each system call as user time, up to about this many microseconds.
    const SPILL: f64 = 1.0;
    let calls = loser
        .syscalls_per_request()
        .zip(winner.syscalls_per_request());
    let spilt = calls.map_or(0.0, |(theirs, ours)| SPILL * (theirs - ours).max(0.0));
    type Cost = fn(&Cell) -> Option<f64>;
    let costs: [(&str, Cost, Unit, f64); 5] = [
        (
            "fewer system calls",
            Cell::syscalls_per_request,
            Unit::Number,
            0.3,
        ),
        (
            "fewer context switches",
            tables::switches,
            Unit::Number,
            0.1,
        ),
        (
            "less kernel CPU",
            |cell| Some(tables::cpu_split(cell)?.1),
            Unit::Micros,
            doubt,
        ),
        (
            "less user CPU",
            |cell| Some(tables::cpu_split(cell)?.0),
            Unit::Micros,
            doubt + spilt,
        ),
        (
            "less time in the run queue",
            tables::run_queue,
            Unit::Micros,
            0.2 * cpu,
        ),
    ];
    let saving = |(what, cost, unit, least): (&str, Cost, Unit, f64)| {
        let (ours, theirs) = (cost(winner)?, cost(loser)?);
        (theirs - ours > least).then(|| {
            format!(
                "{what} ({} against {})",
                format::value(ours, unit),
                format::value(theirs, unit)
            )
        })
    };
    costs.into_iter().filter_map(saving).take(3).collect()
}

fn against_baseline(metric: &Metric, pairs: &[&Comparison]) -> Option<String> {
    let kinds = [
        (Verdict::A, "better"),
        (Verdict::B, "worse"),
        (Verdict::Tie, "tied"),
        (Verdict::Unclear, "no verdict"),
    ];
    let clause = |(verdict, word): (Verdict, &str)| {
        let entries: Vec<_> = pairs
            .iter()
            .filter(|pair| pair.verdict == verdict)
            .map(|pair| format!("{} {}", pair.a, format::ratio(pair.ratio)))
            .collect();
        (!entries.is_empty()).then(|| format!("{word}: {}", list(&entries)))
    };
    let clauses: Vec<_> = kinds.into_iter().filter_map(clause).collect();
    Some(format!(
        "Against {} on {}, {}.",
        pairs.first()?.b,
        metric.label(),
        clauses.join("; ")
    ))
}

/// What each entry can carry within a latency target, and what all of them can.
fn capacities(workload: &Workload, cells: &[&Cell]) -> Option<String> {
    let slo = workload.slo.as_ref()?;
    let sound = cells.iter().filter(|cell| cell.summary.faults.is_empty());
    let mut held: Vec<_> = sound
        .filter_map(|cell| Some((&cell.model, cell.summary.slo_rate?)))
        .collect();
    held.sort_by(|(_, a), (_, b)| b.value.total_cmp(&a.value));
    let rate = |rate| format::value(rate, Unit::PerSecond);
    let each: Vec<_> = held
        .iter()
        .map(|(model, held)| format!("{model} holds {}{}", rate(held.value), format::reach(*held)))
        .collect();
    let lows: Option<Vec<f64>> = held.iter().map(|(_, held)| held.low).collect();
    let safe = lows
        .filter(|lows| lows.len() > 1)
        .and_then(|lows| lows.into_iter().reduce(f64::min));
    let safe = safe.map_or_else(String::new, |low| {
        format!(" Up to {}, any of them will do.", rate(low))
    });
    (!each.is_empty()).then(|| {
        format!(
            "With {} within {}, {}.{safe}",
            slo.percentile,
            slo.limit,
            list(&each)
        )
    })
}

fn best(workload: &Workload, metric: &Metric, cells: &[&Cell]) -> Option<String> {
    let leaders = verdict::leaders(workload, metric, cells);
    let (first, rest) = leaders.split_first()?;
    let (name, label, figure) = (
        &first.model,
        metric.label(),
        tables::figure(metric, workload, first),
    );
    let rest: Vec<_> = rest.iter().map(|cell| cell.model.clone()).collect();
    Some(match metric.objection(workload, first) {
        _ if cells.len() == 1 => format!("{name}: {label} {figure}."),
        Some(objection) => format!("{label} is shown but not judged: {objection}."),
        None if rest.is_empty() => format!("{name} has the best {label} of all, {figure}."),
        None => format!(
            "No single best on {label}: {name} leads with {figure}, but is not shown to beat {}.",
            list(&rest)
        ),
    })
}
