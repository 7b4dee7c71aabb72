//! One sentence of the answer, and its claim to a place there.

use ioduel_results::{Results, Workload};

use crate::{format, sweep};

#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub enum Priority {
    /// The answer would mislead without it.
    Always,
    /// What a point or a sweep found.
    Headline,
    /// Why that is so.
    Reason,
    Aside,
}

pub struct Finding<'a> {
    pub priority: Priority,
    /// The logarithm of the ratio that it reports. The largest is said first.
    pub size: f64,
    pub text: String,
    /// The same with less in it, for when room is short.
    pub terse: Option<String>,
    pub about: Option<&'a Workload>,
}

impl<'a> Finding<'a> {
    /// Larger than any ratio.
    const TROUBLE: f64 = 1e3;

    /// Something went wrong. These come first, in the order that they are made.
    pub fn trouble(text: String) -> Self {
        Self {
            size: Self::TROUBLE,
            ..Self::remark(Priority::Always, text)
        }
    }

    /// It reports no effect, and so comes last.
    pub fn remark(priority: Priority, text: String) -> Self {
        Self {
            priority,
            size: 0.0,
            text,
            terse: None,
            about: None,
        }
    }

    pub fn at(workload: &'a Workload, priority: Priority, size: f64, sentence: &str) -> Self {
        Self {
            priority,
            size,
            text: introduced(workload, sentence),
            terse: None,
            about: Some(workload),
        }
    }
}

/// With the name of the point's series in front, where it has one.
pub fn introduced(workload: &Workload, sentence: &str) -> String {
    match sweep::name(workload) {
        name if !name.is_empty() => format!("{}: {sentence}", format::capitalised(&name)),
        // Any other first word may be a label, whose case must stay.
        _ if [
            "at ", "with ", "from ", "no ", "the ", "every ", "of ", "between ",
        ]
        .iter()
        .any(|word| sentence.starts_with(word)) =>
        {
            format::capitalised(sentence)
        }
        _ => sentence.to_owned(),
    }
}

/// ` in "large replies"`, or nothing if these are all the run's points.
pub fn whereabouts<'a>(
    results: &Results,
    points: impl IntoIterator<Item = &'a Workload>,
) -> String {
    let points: Vec<_> = points.into_iter().collect();
    let among = |workload: &Workload| points.iter().any(|other| other.point == workload.point);
    if results.points.iter().all(among) {
        return String::new();
    }
    let places = sweep::all(results).into_iter().filter_map(|series| {
        let here: Vec<_> = series.iter().filter(|workload| among(workload)).collect();
        let name = Some(sweep::name(here.first()?)).filter(|name| !name.is_empty());
        let places = format::few(here.iter().map(|workload| sweep::place(workload)));
        let places = (here.len() < series.len()).then(|| sweep::at(series[0], &places));
        let words: Vec<_> = name
            .map(|name| format!("in \"{name}\""))
            .into_iter()
            .chain(places)
            .collect();
        Some(words.join(" ")).filter(|words| !words.is_empty())
    });
    match format::few(places) {
        places if places.is_empty() => places,
        places => format!(" {places}"),
    }
}
