//! What one point found.

use ioduel_results::{Cell, Interval, Metric, Percentile, Results, Times, Unit, Workload};

use super::finding::{Finding, Priority, introduced};
use super::wording::{clause, sequel, was, widest};
use super::{reasons, tails};
use crate::describe;
use crate::format::{self, few, list};
use crate::measure::Measure;
use crate::reading::{Pair, Reading};

/// The gaps that one sentence gives figures for. The table has the rest.
const QUOTED: usize = 3;
/// A ratio that is worth its room even on a measure that was not asked about.
const LARGE: f64 = 2.0;

pub fn unanswerable(workload: &Workload) -> Option<String> {
    let needed = workload.needs_cores.filter(|_| !workload.is_answerable())?;
    Some(format!(
        "Not answerable here: the question needs {needed} server cores, and the run had {}. Its figures are no finding.",
        workload.server_cpus
    ))
}

fn explained(results: &Results, pair: &Pair<'_>) -> String {
    let reason = reasons::account(results, pair).or_else(|| reasons::savings(pair));
    format!(
        "{}.{}",
        clause(pair),
        reason.map_or_else(String::new, |reason| format!(" {reason}"))
    )
}

pub fn findings<'a>(
    results: &'a Results,
    workload: &'a Workload,
    measure: &Measure,
) -> Vec<Finding<'a>> {
    if let Some(sentence) = unanswerable(workload) {
        return vec![Finding::at(workload, Priority::Headline, 0.0, &sentence)];
    }
    let (cells, pairs) = (
        results.measured(workload),
        Pair::with_baseline(results, workload, measure),
    );
    let pace = workload.offered_rate.map_or_else(String::new, |rate| {
        format!(
            "at {} requests a second, ",
            format::value(rate as f64, Unit::PerSecond).replace("/s", "")
        )
    });
    let finding = |priority, size, sentence: String| {
        Finding::at(workload, priority, size, &format!("{pace}{sentence}"))
    };
    let mut findings = Vec::new();

    let size = pairs.iter().map(Pair::size).fold(0.0, f64::max);
    let verdicts = match pairs.as_slice() {
        [pair] if pair.reading != Reading::Withheld && pair.ratio.bounds().is_some() => {
            Some((explained(results, pair), clause(pair) + "."))
        }
        _ => against_baseline(&pairs, Opening::Winner),
    };
    let judged = verdicts.is_some();
    findings.extend(verdicts.map(|(full, terse)| Finding {
        terse: Some(introduced(workload, &format!("{pace}{terse}"))),
        ..finding(Priority::Headline, size, full)
    }));
    // These questions ask how much, as well as who.
    let absolute = matches!(
        measure.metric(),
        Metric::SloRate | Metric::Latency(Times::Late, _)
    ) || measure.unit() == Unit::Bytes;
    if absolute || !judged {
        let sentence =
            capacities(workload, &cells).or_else(|| spread(workload, measure, &cells, judged));
        findings.extend(sentence.map(|sentence| finding(Priority::Headline, size, sentence)));
    }
    findings.extend(
        tails::missed_target(workload, &cells)
            .map(|sentence| Finding::at(workload, Priority::Always, size, &sentence)),
    );

    if pairs.len() > 1 {
        findings.extend(causes(results, workload, measure, &pairs));
    }
    // At one offered rate no entry gains from larger batches, so these too are compared fairly.
    if workload.offered_rate.is_some() {
        let at = measure.metric().percentile().unwrap_or(Percentile::P99);
        let others = match workload.subscribers {
            0 => vec![
                Metric::pooled(at),
                Metric::typical(at),
                Metric::typical(Percentile::P50),
                Metric::Cpu,
            ],
            _ => vec![
                Metric::Latency(Times::Delivery, at),
                Metric::Latency(Times::Delivery, Percentile::P50),
                Metric::CpuPerDelivery,
            ],
        };
        for other in format::distinct(others.into_iter().map(Measure::Metric))
            .iter()
            .filter(|&other| other != measure)
        {
            let mut news = Pair::with_baseline(results, workload, other);
            news.retain(|pair| is_news(pair, &pairs));
            let size = news.iter().map(Pair::size).fold(0.0, f64::max);
            let priority = if size > LARGE.ln() {
                Priority::Reason
            } else {
                Priority::Aside
            };
            findings.extend(
                against_baseline(&news, Opening::LargestGap)
                    .map(|(_, terse)| finding(priority, size, terse)),
            );
        }
    }
    findings
}

/// It is decided, and is no echo of a verdict on latency that was given, nor the machine's doing.
fn is_news(pair: &Pair<'_>, given: &[Pair<'_>]) -> bool {
    let metric = pair.measure.metric();
    let echo = |other: &Pair<'_>| {
        other.has_entries_of(pair)
            && other.reading == pair.reading
            && metric
                .percentile()
                .and(other.measure.metric().percentile())
                .is_some()
    };
    let stalled = |cell: &Cell| matches!((metric, cell.summary.machine_tail), (Metric::Latency(Times::All, at), Some(from)) if *at >= from);
    let loser = if pair.reading == Reading::Better {
        pair.b
    } else {
        pair.a
    };
    pair.reading.is_decided() && !given.iter().any(echo) && !stalled(loser)
}

/// The pairs that isolate one cause, or else the reason for the largest lead.
fn causes<'a>(
    results: &'a Results,
    workload: &'a Workload,
    measure: &Measure,
    headline: &[Pair<'a>],
) -> Vec<Finding<'a>> {
    let mut controlled = Pair::all(results, workload, measure);
    controlled.retain(|pair| {
        !matches!(pair.reading, Reading::Withheld | Reading::Unclear)
            && !headline.iter().any(|given| given.has_entries_of(pair))
    });
    let finding = |pair: &Pair<'a>| {
        let twins = pair.a.program.model_name() != pair.b.program.model_name();
        let opening = match [pair.a, pair.b].map(describe::is_hand_written) {
            [true, true] if twins => "of the hand-written loops, ",
            _ if twins && pair.comparison.controlled => "with only the runtime's I/O changed, ",
            _ => "",
        };
        let account = reasons::account(results, pair);
        let priority = if account.is_some() && !workload.open_loop {
            Priority::Reason
        } else {
            Priority::Aside
        };
        let sentence = format!(
            "{opening}{}.{}",
            clause(pair),
            account.map_or_else(String::new, |account| format!(" {account}"))
        );
        Finding::at(workload, priority, pair.size(), &sentence)
    };
    if !controlled.is_empty() {
        return controlled.iter().map(finding).collect();
    }
    let decided = headline.iter().filter(|pair| pair.reading.is_decided());
    let accounts = decided.filter_map(|pair| Some((pair, reasons::account(results, pair)?)));
    let largest = accounts.max_by(|(a, _), (b, _)| a.size().total_cmp(&b.size()));
    let reason = |(pair, account): (&Pair<'a>, String)| {
        let sentence = format!("between {} and {}, {account}", pair.a.model, pair.b.model);
        Finding::at(workload, Priority::Reason, pair.size(), &sentence)
    };
    largest.map(reason).into_iter().collect()
}

#[derive(PartialEq)]
enum Opening {
    Winner,
    LargestGap,
}

/// One sentence on pairs that share a reference, and a shorter one with only the largest gaps.
fn against_baseline(pairs: &[Pair<'_>], opening: Opening) -> Option<(String, String)> {
    let (reference, label) = (&pairs.first()?.b.model, pairs[0].measure.label());
    let mut decided: Vec<_> = pairs
        .iter()
        .filter(|pair| pair.reading.is_decided())
        .collect();
    decided.sort_by(|a, b| b.size().total_cmp(&a.size()));
    // The best and the worst are quoted, however large the others' gaps.
    let extreme = |index: usize| {
        decided[..index]
            .iter()
            .all(|earlier| earlier.reading != decided[index].reading)
    };
    let mut spare = QUOTED - (0..decided.len()).filter(|&index| extreme(index)).count();
    let (mut quoted, mut unquoted) = (Vec::new(), Vec::new());
    for (index, &pair) in decided.iter().enumerate() {
        if extreme(index) || spare > 0 {
            spare -= usize::from(!extreme(index));
            quoted.push(pair);
        } else {
            unquoted.push(pair);
        }
    }
    if opening == Opening::Winner {
        quoted.sort_by_key(|pair| pair.reading != Reading::Better);
    }
    let words = |(index, pair)| {
        if index == 0 {
            clause(pair)
        } else {
            sequel(pair)
        }
    };
    let quoted: Vec<_> = quoted.into_iter().enumerate().map(words).collect();
    let names = |pairs: &[&Pair<'_>]| few(pairs.iter().map(|pair| &pair.a.model));
    let mut clauses = Vec::from_iter((!quoted.is_empty()).then(|| list(&quoted)));
    for (reading, word) in [(Reading::Better, "better"), (Reading::Worse, "worse")] {
        let also: Vec<_> = unquoted
            .iter()
            .copied()
            .filter(|pair| pair.reading == reading)
            .collect();
        clauses.extend((!also.is_empty()).then(|| format!("{} also did {word}", names(&also))));
    }
    let close: Vec<_> = pairs
        .iter()
        .filter(|pair| matches!(pair.reading, Reading::Within(_)))
        .collect();
    if let Some(share) = widest(&close) {
        let subject = if close.len() + quoted.len() == pairs.len() && close.len() > 2 {
            "all the others".to_owned()
        } else {
            names(&close)
        };
        let of = if clauses.is_empty() {
            format!(" of {reference} in {label}")
        } else {
            format!(" of {reference}")
        };
        clauses.push(format!("{subject} {} within {share}{of}", was(close.len())));
    }
    let unclear: Vec<_> = pairs
        .iter()
        .filter(|pair| pair.reading == Reading::Unclear && pair.ratio.bounds().is_some())
        .collect();
    if !unclear.is_empty() {
        clauses.push(match clauses.is_empty() {
            true if unclear.len() == pairs.len() => {
                format!("every gap to {reference} in {label} is unclear")
            }
            true => format!(
                "the gap to {reference} in {label} is unclear for {}",
                names(&unclear)
            ),
            false => format!("the gap is unclear for {}", names(&unclear)),
        });
    }
    Some((clauses.join("; ") + ".", clauses.first()?.clone() + "."))
}

/// The figures themselves, from the lowest to the highest.
fn spread(workload: &Workload, measure: &Measure, cells: &[&Cell], judged: bool) -> Option<String> {
    let sound = cells.iter().filter(|cell| cell.summary.faults.is_empty());
    let figure = |cell: &Cell| {
        let value = measure.tabled(workload, cell)?;
        let bounded = measure
            .interval(workload, cell)
            .filter(|interval| (interval.value / value - 1.0).abs() < 1e-9);
        Some(bounded.unwrap_or(Interval {
            value,
            low: None,
            high: None,
        }))
    };
    let mut each: Vec<_> = sound
        .filter_map(|cell| Some((&cell.model, figure(cell)?)))
        .collect();
    each.sort_by(|(_, a), (_, b)| a.value.total_cmp(&b.value));
    let (&(lowest, low), &(highest, high)) = (each.first()?, each.last()?);
    let (label, unit) = (measure.subject(), measure.unit());
    let million = |bytes: f64| format::value(bytes * 1e6, Unit::Bytes);
    let (figures, millions) = if each.len() == 1 {
        (
            format!("{label} of {lowest} came to {}", format::bounded(low, unit)),
            million(low.value),
        )
    } else {
        let [least, most] = [low, high].map(|end| format::value(end.value, unit));
        (
            format!("{label} ran from {least} for {lowest} to {most} for {highest}"),
            format!("{} to {}", million(low.value), million(high.value)),
        )
    };
    Some(match measure.metric() {
        Metric::BytesPerConnection => format!("{figures}, so a million would take {millions}."),
        _ if judged || cells.len() == 1 => figures + ".",
        _ => figures + ", with no verdict.",
    })
}

/// What each entry can carry within a latency target, and what all of them can.
fn capacities(workload: &Workload, cells: &[&Cell]) -> Option<String> {
    let slo = workload.slo.as_ref()?;
    let sound = cells.iter().filter(|cell| cell.summary.faults.is_empty());
    let mut held: Vec<_> = sound
        .filter_map(|cell| Some((&cell.model, cell.summary.slo_rate?)))
        .collect();
    held.sort_by(|(_, a), (_, b)| b.value.total_cmp(&a.value));
    let ends = format::distinct([*held.first()?, *held.last()?]);
    let ends: Vec<_> = ends
        .iter()
        .map(|(model, held)| format!("{model} holds {}", format::bounded(*held, Unit::PerSecond)))
        .collect();
    let between = if held.len() > 2 {
        "; the others lie between"
    } else {
        ""
    };
    let lows: Option<Vec<f64>> = held.iter().map(|(_, held)| held.low).collect();
    let safe = lows
        .filter(|lows| lows.len() > 1 && lows.len() == cells.len())
        .and_then(|lows| lows.into_iter().reduce(f64::min));
    let safe = safe.map_or_else(String::new, |low| {
        format!(
            " Up to {}, any of them will do.",
            format::value(low, Unit::PerSecond)
        )
    });
    Some(format!(
        "with {} within {}, {}{between}.{safe}",
        slo.percentile,
        slo.limit,
        list(&ends)
    ))
}
