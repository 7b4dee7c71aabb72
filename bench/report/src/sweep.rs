//! Points that differ along one axis, and the words for them.

use ioduel_results::{Results, Workload};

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
    let along = |a: &&Workload, b: &&Workload| {
        a.axes
            .iter()
            .rev()
            .skip(1)
            .all(|key| a.point.get(key) == b.point.get(key))
    };
    part.chunk_by(along).map(<[_]>::to_vec).collect()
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

/// A point's place in a sentence, as in `at 2000 idle connections`.
pub fn at(workload: &Workload, places: &str) -> String {
    match axis(workload) {
        "idle" | "connections" | "workers" if places == "1" => {
            format!("at 1 {}", axis_name(workload).trim_end_matches('s'))
        }
        "idle" | "work" | "connections" | "workers" => {
            format!("at {places} {}", axis_name(workload))
        }
        "bytes" => format!("with replies of {places}"),
        _ => format!("at {} {places}", axis_name(workload)),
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
