//! Pairs as clauses.

use ioduel_results::{Metric, Unit};

use crate::format;
use crate::measure::Measure;
use crate::reading::{Pair, Reading};

/// `monoio served 8% more than tokio (1% to 15%)`, or whatever else the pair's reading allows.
pub fn clause(pair: &Pair<'_>) -> String {
    let (a, b, label) = (&pair.a.model, &pair.b.model, pair.measure.label());
    match pair.reading {
        Reading::Better | Reading::Worse => {
            let (amount, range) = gap(pair);
            let than = if format::is_many_times(pair.ratio) {
                "as"
            } else {
                "than"
            };
            match action(&pair.measure) {
                Some((verb, object)) => format!("{a} {verb} {amount}{object} {than} {b}{range}"),
                None => format!("{a}'s {label} was {amount} {than} {b}'s{range}"),
            }
        }
        Reading::Within(share) => format!(
            "{a} and {b} were within {} of each other in {label}",
            format::share(share)
        ),
        Reading::Unclear if pair.ratio.bounds().is_some() => {
            format!(
                "the gap between {a} and {b} in {label} is unclear{}",
                format::signed_range(pair.ratio)
            )
        }
        Reading::Unclear | Reading::Withheld => format!("there is no verdict on {a} against {b}"),
    }
}

/// A decided pair, after a [`clause`] that had the same measure and reference: `glommio 20% less (15% to 25%)`.
pub fn sequel(pair: &Pair<'_>) -> String {
    let (amount, range) = gap(pair);
    let possessive = if action(&pair.measure).is_some() {
        ""
    } else {
        "'s"
    };
    format!("{}{possessive} {amount}{range}", pair.a.model)
}

/// `8% more` and ` (1% to 15%)`
pub fn gap(pair: &Pair<'_>) -> (String, String) {
    let (amount, range) = format::unsigned(pair.ratio);
    let [more, less, as_much] = match (action(&pair.measure), pair.measure.unit()) {
        (None, _) => ["higher", "lower", "as high"],
        (_, Unit::Number) => ["more", "fewer", "as many"],
        _ => ["more", "less", "as much"],
    };
    let direction = match pair.ratio.value {
        _ if format::is_many_times(pair.ratio) => as_much,
        ..1.0 => less,
        _ => more,
    };
    let bound = if pair.comparison.bound {
        "at least "
    } else {
        ""
    };
    (format!("{bound}{amount} {direction}"), range)
}

/// The verb and the object for a measure that a server does more or less of.
fn action(measure: &Measure) -> Option<(&'static str, String)> {
    let object = format!(" {}", measure.label());
    Some(match measure {
        Measure::PerCpuSecond => ("served", " per CPU second".to_owned()),
        Measure::Metric(Metric::Rate) => ("served", String::new()),
        Measure::Metric(Metric::SloRate) => ("carried", " within the target".to_owned()),
        Measure::Metric(Metric::Cpu | Metric::CpuPerDelivery) => ("used", object),
        Measure::Metric(Metric::RateSpread) => return None,
        Measure::Metric(metric) => match metric.unit() {
            Unit::Bytes => ("used", object),
            Unit::Number => ("had", object),
            _ => return None,
        },
    })
}

/// The widest of the margins that these pairs were within, as text.
pub fn widest(pairs: &[&Pair<'_>]) -> Option<String> {
    let shares = pairs.iter().filter_map(|pair| match pair.reading {
        Reading::Within(share) => Some(share),
        _ => None,
    });
    shares.reduce(f64::max).map(format::share)
}

pub fn was(count: usize) -> &'static str {
    if count == 1 { "was" } else { "were" }
}
