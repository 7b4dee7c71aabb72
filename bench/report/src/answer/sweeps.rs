//! What a sweep found: where the gaps are, where the ranking flips, and what grew.

use ioduel_results::stats::verdict;
use ioduel_results::{Cell, Interval, Results, Unit, Workload};

use super::finding::{Finding, Priority};
use super::point::unanswerable;
use super::reasons::FEWEST_CALLS;
use super::tails::missed_target;
use super::wording::{clause, gap, widest};
use crate::format::{self, few, list};
use crate::measure::Measure;
use crate::reading::{Pair, Reading};
use crate::{figures, sweep};

/// One pair of entries, at each point that has it.
type Track<'a> = Vec<Pair<'a>>;

/// From the points that the machine has the cores for, if those make a sweep.
pub fn findings<'a>(
    results: &'a Results,
    series: &[&'a Workload],
    measure: &Measure,
) -> Vec<Finding<'a>> {
    let (answerable, rest): (Vec<&Workload>, Vec<_>) =
        series.iter().partition(|workload| workload.is_answerable());
    let mut findings = if answerable.len() < 2 {
        Vec::new()
    } else {
        along(results, &answerable, measure)
    };
    let missed = answerable.iter().rev().find_map(|&workload| {
        Some((
            workload,
            missed_target(workload, &results.measured(workload))?,
        ))
    });
    findings.extend(missed.map(|(workload, sentence)| {
        Finding::at(
            workload,
            Priority::Always,
            0.0,
            &format!("{}, {sentence}", at([workload])),
        )
    }));
    if let Some(excuse) = rest.last().and_then(|workload| unanswerable(workload)) {
        let sentence = if findings.is_empty() {
            excuse
        } else {
            format!("{}: {excuse}", at(rest.iter().copied()))
        };
        findings.push(Finding::at(series[0], Priority::Always, 0.0, &sentence));
    }
    findings
}

/// `at 16 and 64 connections`
fn at<'a>(points: impl IntoIterator<Item = &'a Workload>) -> String {
    let points: Vec<_> = points.into_iter().collect();
    points.first().map_or_else(String::new, |first| {
        sweep::at(
            first,
            &few(points.iter().map(|workload| sweep::place(workload))),
        )
    })
}

fn size(track: &[Pair<'_>]) -> f64 {
    track.iter().map(Pair::size).fold(0.0, f64::max)
}

fn along<'a>(results: &'a Results, series: &[&'a Workload], measure: &Measure) -> Vec<Finding<'a>> {
    let points: Vec<_> = series
        .iter()
        .map(|workload| Pair::all(results, workload, measure))
        .collect();
    let mut tracks: Vec<Track<'a>> = Vec::new();
    for pair in points.iter().flatten() {
        match tracks
            .iter_mut()
            .find(|track| track[0].has_entries_of(pair))
        {
            Some(track) => track.push(pair.clone()),
            None => tracks.push(vec![pair.clone()]),
        }
    }
    tracks.sort_by(|a, b| size(b).total_cmp(&size(a)));

    let first_with = |holds: &dyn Fn(&Track<'a>) -> bool| tracks.iter().position(holds);
    let reads = |reading| move |track: &Track<'a>| track.iter().any(|pair| pair.reading == reading);
    let controlled = first_with(&|track| track[0].comparison.controlled);
    let featured = [
        controlled,
        first_with(&reads(Reading::Better)),
        first_with(&reads(Reading::Worse)),
        first_with(&|track| flip(track).is_some()),
    ];
    let mut findings = Vec::new();
    for (index, track) in tracks.iter().enumerate() {
        let priced = price(results, track);
        let headline = featured.contains(&Some(index)) || tracks.len() == 1;
        let priority = if headline {
            Priority::Headline
        } else {
            Priority::Aside
        };
        let size = if headline && priced.is_some() {
            size(&tracks[0]) + f64::from(Some(index) == controlled)
        } else {
            size(track)
        };
        if headline || size > 0.0 {
            let sentence = priced.or_else(|| flip(track)).or_else(|| course(track));
            findings
                .extend(sentence.map(|sentence| Finding::at(series[0], priority, size, &sentence)));
        }
    }
    let remarks = [
        convergence(&points),
        growth(results, series[0], series[series.len() - 1], measure),
    ];
    findings.extend(
        remarks
            .into_iter()
            .flatten()
            .map(|sentence| Finding::at(series[0], Priority::Headline, 0.0, &sentence)),
    );
    if findings.is_empty() {
        let sentence = format!(
            "the table has the {} {}, with no verdict.",
            measure.label(),
            at(series.iter().copied())
        );
        findings.push(Finding::at(series[0], Priority::Headline, 0.0, &sentence));
    }
    findings
}

fn largest<'a, 'b>(track: &'b [Pair<'a>], holds: impl Fn(Reading) -> bool) -> Option<&'b Pair<'a>> {
    track
        .iter()
        .filter(|pair| holds(pair.reading))
        .max_by(|a, b| a.size().total_cmp(&b.size()))
}

/// The first change of places, with the largest gap on either side of it.
fn flip(track: &[Pair<'_>]) -> Option<String> {
    let decided: Track<'_> = track
        .iter()
        .filter(|pair| pair.reading.is_decided())
        .cloned()
        .collect();
    let mut runs = decided.chunk_by(|a, b| a.reading == b.reading);
    let (before, after) = (runs.next()?, runs.next()?);
    let (early, late) = (largest(before, |_| true)?, largest(after, |_| true)?);
    let (amount, range) = gap(late);
    Some(format!(
        "with {} between {} and {}, the ranking flips: {} at {}, and {amount}{range} at {}.{}",
        sweep::axis_name(early.workload),
        sweep::place(before.last()?.workload),
        sweep::place(after[0].workload),
        clause(early),
        sweep::place(early.workload),
        sweep::place(late.workload),
        runs.next().map_or_else(String::new, |back| format!(
            " It flips back at {}.",
            sweep::place(back[0].workload)
        )),
    ))
}

/// The largest gap of a pair that keeps its order, and how it fared elsewhere.
fn course(track: &[Pair<'_>]) -> Option<String> {
    let close: Vec<_> = track
        .iter()
        .filter(|pair| matches!(pair.reading, Reading::Within(_)))
        .collect();
    let at_or_throughout = |pairs: Vec<&Pair<'_>>| match pairs.len() {
        count if count == track.len() && count > 2 => "at every point".to_owned(),
        _ => at(pairs.iter().map(|pair| pair.workload)),
    };
    let Some(peak) = largest(track, Reading::is_decided) else {
        let (a, b, label) = (
            &track[0].a.model,
            &track[0].b.model,
            track[0].measure.label(),
        );
        let unclear = track
            .iter()
            .filter(|pair| pair.reading == Reading::Unclear && pair.ratio.bounds().is_some());
        return match widest(&close) {
            Some(share) => Some(format!(
                "{}, {a} and {b} were within {share} of each other in {label}.",
                at_or_throughout(close)
            )),
            None => Some(at_or_throughout(unclear.collect()))
                .filter(|at| !at.is_empty())
                .map(|at| format!("{at}, the gap between {a} and {b} in {label} is unclear.")),
        };
    };
    let places = |pairs: &[&Pair<'_>]| few(pairs.iter().map(|pair| sweep::place(pair.workload)));
    let also: Vec<_> = track
        .iter()
        .filter(|pair| pair.reading == peak.reading && pair.workload.point != peak.workload.point)
        .collect();
    let word = if peak.reading == Reading::Better {
        "better"
    } else {
        "worse"
    };
    let rest = [
        (!also.is_empty()).then(|| format!("also did {word} at {}", places(&also))),
        widest(&close).map(|share| format!("was within {share} at {}", places(&close))),
    ];
    let rest: Vec<_> = rest.into_iter().flatten().collect();
    let rest = if rest.is_empty() {
        String::new()
    } else {
        format!("; it {}", rest.join(", and "))
    };
    Some(format!("{}, {}{rest}.", at([peak.workload]), clause(peak)))
}

/// In a sweep of the tax: how a gap grew with the price of a call, and what that price predicts.
fn price(results: &Results, track: &[Pair<'_>]) -> Option<String> {
    let priced = track.iter().filter(|pair| {
        sweep::axis(pair.workload) == "syscall-tax" && pair.reading != Reading::Withheld
    });
    let mut priced: Vec<_> = priced
        .filter_map(|pair| Some((figures::syscall_price(results, pair.workload)?, pair)))
        .collect();
    priced.sort_by(|a, b| a.0.total_cmp(&b.0));
    let [(cheapest, cheap), .., (dearest, dear)] = priced[..] else {
        return None;
    };
    let sign = match dear.reading {
        Reading::Better => 1.0,
        Reading::Worse => -1.0,
        _ => return None,
    };
    let saved =
        |pair: &Pair<'_>, of: fn(&Cell) -> Option<f64>| Some(sign * (of(pair.b)? - of(pair.a)?));
    let calls = saved(dear, figures::syscalls).filter(|&calls| calls >= FEWEST_CALLS)?;
    let grown = saved(dear, figures::cpu)? - saved(cheap, figures::cpu)?;
    let predicted = calls * dearest - saved(cheap, figures::syscalls)? * cheapest;
    let micros = |micros| format::value(micros, Unit::Micros);
    let before = match cheap.reading {
        Reading::Within(share) => format!("they were within {}", format::share(share)),
        Reading::Unclear | Reading::Withheld => "the gap is unclear".to_owned(),
        _ => {
            let (amount, range) = gap(cheap);
            format!("it was {amount}{range}")
        }
    };
    Some(format!(
        "with a system call at {}, {}; at {} {before}. The gap in CPU per request {} by {}, where the price of the {calls:.1} calls saved predicts {}{}.",
        micros(dearest),
        clause(dear),
        micros(cheapest),
        if grown < 0.0 { "shrank" } else { "grew" },
        micros(grown.abs()),
        if grown < 0.0 { "a rise of " } else { "" },
        micros(predicted),
    ))
}

/// The end of the sweep at which the choice stops mattering.
fn convergence(points: &[Vec<Pair<'_>>]) -> Option<String> {
    let close = |pairs: &&Vec<Pair<'_>>| {
        pairs.len() > 1
            && pairs
                .iter()
                .all(|pair| matches!(pair.reading, Reading::Within(_)))
    };
    let mut last: Vec<_> = points.iter().rev().take_while(close).flatten().collect();
    last.reverse();
    let reference = &last.first()?.b.model;
    last.retain(|pair| pair.b.model == *reference);
    let (places, label) = (
        at(last.iter().map(|pair| pair.workload)),
        last[0].measure.label(),
    );
    Some(format!(
        "{places}, the choice hardly matters: every server was within {} of {reference} in {label}.",
        widest(&last)?
    ))
}

/// Points are measured one after another, so these ratios are unpaired.
fn growth(
    results: &Results,
    first: &Workload,
    last: &Workload,
    measure: &Measure,
) -> Option<String> {
    let cells = figures::ordered(results, first);
    let sound = |cell: &&Cell| cell.summary.faults.is_empty() && cell.summary.contention.is_none();
    let ratios = cells.iter().copied().filter(sound).filter_map(|before| {
        let after = results.cell(last, &before.model).filter(sound)?;
        let ratio = Interval::unpaired(
            &measure.values(last, after),
            &measure.values(first, before),
            verdict::alpha(last, cells.len()),
        )?;
        Some((&before.model, ratio, ratio.bounds()?))
    });
    let mut ratios: Vec<_> = ratios.collect();
    ratios.sort_by(|a, b| b.1.value.ln().abs().total_cmp(&a.1.value.ln().abs()));
    let moved = |verb: &str, holds: fn((f64, f64)) -> bool| {
        let movers: Vec<_> = ratios
            .iter()
            .filter(|(.., bounds)| holds(*bounds))
            .collect();
        let mut ends: Vec<_> = format::distinct([movers.first()?, movers.last()?])
            .into_iter()
            .map(|(model, ratio, _)| {
                let (amount, range) = format::unsigned(*ratio);
                format!(
                    "{}{amount} for {model}{range}",
                    if format::is_many_times(*ratio) {
                        "to "
                    } else {
                        "by "
                    }
                )
            })
            .collect();
        ends.extend((movers.len() > 2).then(|| {
            format!(
                "by amounts in between for {}",
                few(movers[1..movers.len() - 1].iter().map(|(model, ..)| model))
            )
        }));
        Some(format!("{verb} {}", list(&ends)))
    };
    let steady: Vec<_> = ratios
        .iter()
        .filter(|(.., (low, high))| *low <= 1.0 && *high >= 1.0)
        .map(|(model, ..)| model)
        .collect();
    let clauses = [
        moved("rose", |(low, _)| low > 1.0),
        moved("fell", |(_, high)| high < 1.0),
        (!steady.is_empty()).then(|| format!("showed no clear change for {}", few(steady))),
    ];
    let clauses: Vec<_> = clauses.into_iter().flatten().collect();
    (!clauses.is_empty()).then(|| {
        format!(
            "with {} from {} to {}, {} {}.",
            sweep::axis_name(first),
            sweep::place(first),
            sweep::place(last),
            measure.subject(),
            clauses.join("; it ")
        )
    })
}
