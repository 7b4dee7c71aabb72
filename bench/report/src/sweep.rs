//! Points that differ along one axis, and the words for them.

use ioduel_results::{Results, Unit, Workload};
use ioduel_sys::units::Span;

use crate::format;

/// Every series of a run. A part with no axis is a series of one point.
pub fn all(results: &Results) -> Vec<Vec<&Workload>> {
    results
        .parts()
        .iter()
        .flat_map(|part| series(part))
        .collect()
}

/// Splits a part's points into runs along its last axis.
pub fn series<'a>(part: &[&'a Workload]) -> Vec<Vec<&'a Workload>> {
    part.chunk_by(|a, b| a.shares_series_with(b))
        .map(<[_]>::to_vec)
        .collect()
}

pub fn axis(workload: &Workload) -> &str {
    workload.axes.last().map_or("", String::as_str)
}

/// The axis in words, where its key alone would not do.
pub fn axis_name(workload: &Workload) -> &str {
    match axis(workload) {
        "bytes" => "reply bytes",
        "idle" => "idle connections",
        "work" => "µs of work",
        "of-peak" => "share of the peak",
        "rate" => "offered rate",
        "pipeline" => "pipeline depth",
        "depth" => "reads at a time",
        "syscall-tax" => "system-call tax",
        key => key,
    }
}

fn setting(workload: &Workload, key: &str) -> String {
    workload
        .point
        .get(key)
        .map_or_else(String::new, |value| format::setting(key, value))
}

/// The point's value on its last axis.
pub fn place(workload: &Workload) -> String {
    setting(workload, axis(workload))
}

/// What sets a point's series apart from the run's others: its part, and its other axes.
pub fn name(workload: &Workload) -> String {
    let others = workload.axes.iter().rev().skip(1).rev();
    let fixed = others.map(|key| format!("{key} {}", setting(workload, key)));
    let part = Some(workload.part.clone()).filter(|part| !part.is_empty());
    part.into_iter().chain(fixed).collect::<Vec<_>>().join(", ")
}

pub fn title(series: &[&Workload]) -> String {
    let (first, last) = (series[0], series[series.len() - 1]);
    let span = format!(
        "{} from {} to {}",
        axis_name(first),
        place(first),
        place(last)
    );
    match name(first) {
        name if name.is_empty() => span,
        name => format!("{name}: {span}"),
    }
}

/// Places on a point's last axis, with their unit: `16 and 64 connections`.
fn amount(workload: &Workload, places: &str) -> String {
    match axis(workload) {
        "idle" | "connections" | "workers" | "subscribers" | "calls" if places == "1" => {
            format!("1 {}", axis_name(workload).trim_end_matches('s'))
        }
        "idle" | "work" | "connections" | "workers" | "subscribers" | "calls" => {
            format!("{places} {}", axis_name(workload))
        }
        "bytes" => format!("{places} a reply"),
        "depth" if places == "1" => "1 read at a time".to_owned(),
        "depth" => format!("{places} reads at a time"),
        "block-size" => format!("{places} a read"),
        "hot-connections" => format!("{places} hot connections"),
        "rate" => format!("{places} requests a second"),
        "pipeline" => format!("{places} pipelined"),
        "of-peak" => format!("{places} of the peak"),
        "syscall-tax" => format!("{places} added to each system call"),
        "path" => places.to_owned(),
        key => format!("{key} {places}"),
    }
}

/// Places on a point's last axis, in a sentence: `at 2000 idle connections`.
pub fn at(workload: &Workload, places: &str) -> String {
    let preposition = if axis(workload) == "path" {
        "for"
    } else {
        "at"
    };
    format!("{preposition} {}", amount(workload, places))
}

/// A point's series as a phrase, such as `with TLS`. It is empty for a run's only sweep.
fn series_phrase(workload: &Workload) -> String {
    let part = match (&workload.when, &workload.slo, workload.offered_rate) {
        (Some(when), ..) => Some(when.clone()),
        _ if !workload.part.is_empty() => Some(format!("in \"{}\"", workload.part)),
        (_, Some(slo), _) => Some(format!("with {} within {}", slo.percentile, slo.limit)),
        _ if !workload.axes.is_empty() => None,
        (.., Some(rate)) => {
            let rate = format::value(rate as f64, Unit::PerSecond);
            Some(format!(
                "at {} requests a second",
                rate.trim_end_matches("/s")
            ))
        }
        _ => Some("at full load".to_owned()),
    };
    let outer_axes = workload.axes.iter().rev().skip(1).rev();
    let fixed = outer_axes.map(|key| format!("at {key} {}", setting(workload, key)));
    part.into_iter().chain(fixed).collect::<Vec<_>>().join(" ")
}

/// A point's place in its sweep as a phrase, such as `at 16 connections`.
pub fn along_series(workload: &Workload) -> String {
    at(workload, &place(workload))
}

/// One point as a phrase for a sentence.
pub fn when(workload: &Workload) -> String {
    let place = (!workload.axes.is_empty()).then(|| along_series(workload));
    format!("{} {}", series_phrase(workload), place.unwrap_or_default())
        .trim()
        .to_owned()
}

/// Some of a run's points as a phrase: `with TLS and from 16 connections up`, where `word` is `and`.
pub fn whenever<'a>(
    results: &Results,
    points: impl IntoIterator<Item = &'a Workload>,
    word: &str,
) -> String {
    let points: Vec<_> = points.into_iter().collect();
    let phrase = |series: Vec<&Workload>| {
        let is_among =
            |workload: &&Workload| points.iter().any(|other| other.point == workload.point);
        let here: Vec<_> = series.iter().copied().filter(is_among).collect();
        let (&first, &last) = (here.first()?, here.last()?);
        if here.len() == 1 {
            return Some(when(first));
        }
        let span = match [
            series.iter().take(here.len()).all(is_among),
            series.iter().rev().take(here.len()).all(is_among),
        ] {
            _ if !rises(&series) => None,
            [true, true] => Some(format!(
                "from {} to {}",
                place(first),
                amount(last, &place(last))
            )),
            [true, false] => Some(format!("up to {}", amount(last, &place(last)))),
            [false, true] => Some(format!("from {} up", amount(first, &place(first)))),
            [false, false] => None,
        };
        let listed = || {
            at(
                first,
                &format::few_joined(here.iter().map(|workload| place(workload)), word),
            )
        };
        Some(
            format!("{} {}", series_phrase(first), span.unwrap_or_else(listed))
                .trim()
                .to_owned(),
        )
    };
    format::few_joined(all(results).into_iter().filter_map(phrase), word)
}

/// Whether the values on a sweep's last axis are amounts, in rising order.
fn rises(series: &[&Workload]) -> bool {
    let number = |workload: &&Workload| {
        let value = workload.point.get(axis(workload))?;
        let time = || Some(value.as_str()?.parse::<Span>().ok()?.0.as_secs_f64());
        value.as_f64().or_else(time)
    };
    let numbers: Option<Vec<_>> = series.iter().map(number).collect();
    numbers.is_some_and(|numbers| numbers.is_sorted())
}

/// The same as [`whenever`] after a space, or nothing if these are all of the run's points.
pub fn whereabouts<'a>(
    results: &Results,
    points: impl IntoIterator<Item = &'a Workload>,
) -> String {
    let points: Vec<_> = points.into_iter().collect();
    let is_among = |workload: &Workload| points.iter().any(|other| other.point == workload.point);
    match results.shown_points().all(is_among) {
        true => String::new(),
        false => format!(" {}", whenever(results, points, "and"))
            .trim_end()
            .to_owned(),
    }
}

/// ` (/plaintext, peak rate)`: what the titles of all its points share.
pub fn constants(series: &[&Workload]) -> String {
    let everywhere = |words: &&str| {
        series
            .iter()
            .all(|workload| workload.title.split(", ").any(|own| own == *words))
    };
    let shared: Vec<_> = series[0].title.split(", ").filter(everywhere).collect();
    if shared.is_empty() {
        String::new()
    } else {
        format!(" ({})", shared.join(", "))
    }
}
