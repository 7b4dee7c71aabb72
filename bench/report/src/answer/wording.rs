//! Pairs as clauses, and the words that go with each metric.

use ioduel_results::{Metric, Times, Unit};

use crate::format;
use crate::reading::{Pair, Reading};

/// `monoio uses 8% less CPU per request than tokio (1% to 15%)`, or whatever else the pair's
/// reading allows.
pub fn clause(pair: &Pair<'_>) -> String {
    let (a, b, noun) = (&pair.a.model, &pair.b.model, noun(pair.metric));
    match pair.reading {
        Reading::Better | Reading::Worse => {
            let (amount, range) = gap(pair);
            let than = if format::is_many_times(pair.ratio) {
                "as"
            } else {
                "than"
            };
            match verb(pair.metric) {
                Some(verb) => format!("{a} {verb} {amount} {noun} {than} {b}{range}"),
                None => format!("{a}'s {noun} is {amount} {than} {b}'s{range}"),
            }
        }
        Reading::Within(share) => {
            format!("{a} is within {} of {b} in {noun}", format::share(share))
        }
        Reading::Unclear if pair.ratio.bounds().is_some() => format!(
            "the gap between {a} and {b} in {noun} is unclear{}",
            format::signed_range(pair.gain())
        ),
        Reading::Unclear | Reading::Withheld => format!("there is no verdict on {a} against {b}"),
    }
}

/// A decided pair, after a [`clause`] with the same metric and reference: `glommio uses 20% more (15% to 25%)`.
pub fn sequel(pair: &Pair<'_>) -> String {
    let ((amount, range), a) = (gap(pair), &pair.a.model);
    match verb(pair.metric) {
        Some(verb) => format!("{a} {verb} {amount}{range}"),
        None => format!("{a}'s is {amount}{range}"),
    }
}

/// `8% more` and ` (1% to 15%)`
pub fn gap(pair: &Pair<'_>) -> (String, String) {
    let (amount, range) = format::unsigned(pair.ratio);
    let [more, less, as_much] = match (verb(pair.metric), pair.metric.unit()) {
        (None, _) => ["higher", "lower", "as high"],
        (_, Unit::Number | Unit::PerSecond) => ["more", "fewer", "as many"],
        _ => ["more", "less", "as much"],
    };
    let direction = match pair.ratio.value {
        _ if format::is_many_times(pair.ratio) => as_much,
        ..1.0 => less,
        _ => more,
    };
    let bound = if pair.bound { "at least " } else { "" };
    (format!("{bound}{amount} {direction}"), range)
}

/// What a server does more or less of; `None` for a metric that is higher or lower.
fn verb(metric: &Metric) -> Option<&'static str> {
    match (metric, metric.unit()) {
        (Metric::Rate | Metric::SloRate, _) => Some("serves"),
        (_, unit) if metric.is_cpu_time() || unit == Unit::Bytes => Some("uses"),
        (Metric::RateSpread, _) => None,
        (_, Unit::Number) => Some("has"),
        _ => None,
    }
}

/// The metric's name in a sentence.
pub fn noun(metric: &Metric) -> String {
    match metric {
        Metric::Rate | Metric::SloRate => "requests a second".to_owned(),
        Metric::Latency(Times::All, at) => format!("{at} latency"),
        _ => metric.label(),
    }
}

/// The metric as the subject of a sentence.
pub fn subject(metric: &Metric) -> String {
    match (metric, metric.unit()) {
        (Metric::Rate | Metric::SloRate, _) => "the rate".to_owned(),
        (_, Unit::Number) => format!("the count of {}", noun(metric)),
        _ => format!("the {}", noun(metric)),
    }
}

/// What an entry that does better on the metric is, and what the one that does best is.
pub fn adjectives(metric: &Metric) -> [&'static str; 2] {
    match metric {
        _ if metric.is_cpu_time() => ["cheaper", "cheapest"],
        Metric::Rate | Metric::SloRate => ["faster", "fastest"],
        Metric::Latency(Times::Late, _) => ["more punctual", "most punctual"],
        Metric::Latency(..) => ["quicker", "quickest"],
        _ => ["better", "best"],
    }
}

/// The pair with the largest gap among those that read so.
pub fn largest<'a>(pairs: &[Pair<'a>], reading: Reading) -> Option<Pair<'a>> {
    let alike = pairs.iter().copied().filter(|pair| pair.reading == reading);
    alike.max_by(|a, b| a.size().total_cmp(&b.size()))
}

/// The pairs that are within a small share of each other, and the largest of those shares.
pub fn close<'a>(pairs: &[Pair<'a>]) -> Option<(Vec<Pair<'a>>, f64)> {
    let shares = pairs.iter().filter_map(|&pair| match pair.reading {
        Reading::Within(share) => Some((pair, share)),
        _ => None,
    });
    let (pairs, shares): (Vec<_>, Vec<_>) = shares.unzip();
    Some((pairs, shares.into_iter().reduce(f64::max)?))
}

/// What entries that are within this share of each other show.
pub fn difference(share: f64) -> &'static str {
    match share {
        ..=0.1 => "little difference",
        _ => "no clear difference",
    }
}

pub fn is_or_are(count: usize) -> &'static str {
    if count == 1 { "is" } else { "are" }
}
