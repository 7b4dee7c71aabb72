//! The names of points, as column headings and as phrases in a sentence.

use crate::format;
use crate::metric::Unit;
use crate::plan::Workload;
use crate::results::PointView;

/// For a swept key: the name of its axis, and a phrase in which `{}` stands for its values.
const AXES: [(&str, &str, &str); 14] = [
    ("block-size", "block size", "with {} blocks"),
    ("bytes", "reply size", "with {} replies"),
    ("calls", "calls per request", "with {} calls"),
    ("connections", "connections", "with {} connections"),
    ("depth", "reads per request", "with {} reads"),
    ("idle", "idle connections", "with {} idle connections"),
    ("of-peak", "load", "at {} load"),
    ("path", "path", "for {}"),
    ("pipeline", "pipeline depth", "at pipeline depth {}"),
    ("rate", "offered req/s", "at {} req/s"),
    ("subscribers", "subscribers", "with {} subscribers"),
    ("syscall-tax", "added per system call", "with {} added"),
    ("work", "work per request", "with {} of work"),
    ("workers", "workers", "with {} workers"),
];

/// The name of the axis that changes fastest; `None` if the point is not in a sweep.
pub fn axis(workload: &Workload) -> Option<&str> {
    let key = workload.axes.last()?;
    let known = AXES.iter().find(|axis| axis.0 == key);
    Some(known.map_or(key, |axis| axis.1))
}

fn value_on(axis: &str, workload: &Workload) -> String {
    let value = workload.key.get(axis);
    value.map_or_else(String::new, |value| format::setting(axis, value))
}

/// `with 16 and 64 connections`
fn phrase_on(axis: &str, values: &[String]) -> String {
    let Some((.., phrase)) = AXES.iter().find(|known| known.0 == axis) else {
        return format!("with {axis} {}", format::list(values));
    };
    let is_singular = values == ["1"] && phrase.starts_with("with");
    let phrase = phrase
        .strip_suffix('s')
        .filter(|_| is_singular)
        .unwrap_or(phrase);
    phrase.replace("{}", &format::list(values))
}

/// What sets a point's series apart from the run's others, such as `with TLS`. It is empty for a
/// run's only sweep.
pub fn series(point: PointView<'_>) -> String {
    let workload = point.workload;
    let part = match (&workload.when, &workload.slo, point.record.offered_rate) {
        (Some(when), ..) => Some(when.clone()).filter(|when| !when.is_empty()),
        _ if !workload.part.is_empty() => Some(format!("in \"{}\"", workload.part)),
        (_, Some(slo), _) => Some(format!("with {} within {}", slo.percentile, slo.limit)),
        _ if !workload.axes.is_empty() => None,
        (.., Some(rate)) => Some(format!("at {}", requests_per_second(rate))),
        _ if workload.open_loop => Some("at partial load".to_owned()),
        _ => Some("at full load".to_owned()),
    };
    let outer_axes = workload.axes.iter().rev().skip(1).rev();
    let fixed = outer_axes.map(|axis| phrase_on(axis, &[value_on(axis, workload)]));
    part.into_iter().chain(fixed).collect::<Vec<_>>().join(" ")
}

/// The heading of a point's column, in a table of one sweep or of points that are in no sweep.
pub fn heading(point: PointView<'_>) -> String {
    let (workload, name) = (point.workload, short_heading(point));
    let has_own_name = !workload.axes.is_empty() || !workload.part.is_empty();
    let measured_rate = (point.record.offered_rate)
        .filter(|_| has_own_name && workload.key.contains_key("of-peak"));
    match measured_rate {
        Some(rate) => format!("{name} ({})", format::value(rate as f64, Unit::PerSecond)),
        None => name,
    }
}

/// As [`heading`], without the rate that a share of a peak came to.
pub fn short_heading(point: PointView<'_>) -> String {
    let workload = point.workload;
    match workload.axes.last() {
        Some(axis) => value_on(axis, workload),
        None if workload.when.is_none() && !workload.part.is_empty() => workload.part.clone(),
        None => series(point),
    }
}

/// Names some columns of one table. A sweep's series is left out, as the table's title has it.
pub fn columns(points: &[PointView<'_>]) -> String {
    let phrases = sweeps(points).map(|points| match points[0].workload.axes.last() {
        Some(axis) => {
            let values = points.iter().map(|point| value_on(axis, point.workload));
            phrase_on(axis, &values.collect::<Vec<_>>())
        }
        None => format::list(&points.iter().copied().map(series).collect::<Vec<_>>()),
    });
    format::list(&phrases.collect::<Vec<_>>())
}

/// Names any points of a run in full.
pub fn points(points: &[PointView<'_>]) -> String {
    let phrase = |points: &[PointView<'_>]| {
        let along = (!points[0].workload.axes.is_empty()).then(|| columns(points));
        let words = format!("{} {}", series(points[0]), along.unwrap_or_default());
        words.trim().to_owned()
    };
    format::few(sweeps(points).map(phrase))
}

/// Splits points into sweeps. A point that is in no sweep stands alone.
pub fn sweeps<'s, 'a>(points: &'s [PointView<'a>]) -> impl Iterator<Item = &'s [PointView<'a>]> {
    points.chunk_by(|a, b| a.workload.shares_series_with(b.workload))
}

/// A point's part and its whole workload.
pub fn title(point: PointView<'_>) -> String {
    let workload = point.workload;
    let has_name = !workload.part.is_empty() && workload.when.as_deref() != Some("");
    let part = has_name.then(|| format!("{}: ", workload.part));
    let rate = (point.record.offered_rate)
        .filter(|_| workload.key.contains_key("of-peak"))
        .map(|rate| format!(" ({})", requests_per_second(rate)));
    part.unwrap_or_default() + &workload.title() + &rate.unwrap_or_default()
}

/// The phrases that the descriptions of all these points share.
pub fn shared_workload(points: &[PointView<'_>]) -> String {
    let first = points[0].workload;
    let mut phrases = first.description.clone();
    // A load curve is described by its points at a fixed rate.
    let described = (points.iter().map(|point| point.workload))
        .filter(|workload| !first.is_saturated_by(workload));
    phrases.retain(|phrase| (described.clone()).all(|other| other.description.contains(phrase)));
    let whose = first
        .peak_of
        .as_ref()
        .filter(|_| first.sweeps_load() && points.len() > 1);
    phrases.extend(whose.map(|whose| format!("load as a share of {whose}'s peak")));
    phrases.join(", ")
}

/// `30.8k req/s`
pub fn requests_per_second(rate: u64) -> String {
    format::value(rate as f64, Unit::PerSecond).replace("/s", " req/s")
}
