//! What an axis measures, and where it may have ticks.

use ioduel_results::Unit;
use serde::Serialize;

use crate::format;

/// A place on an axis, and its words.
pub type Tick = (f64, String);

#[derive(Default, Serialize)]
pub struct Axis {
    pub title: String,
    #[serde(flatten)]
    pub scale: Scale,
    /// Values that it takes in, besides those of the marks.
    pub includes: Vec<f64>,
}

#[derive(Serialize)]
#[serde(tag = "scale", rename_all = "lowercase")]
pub enum Scale {
    /// Ratios, on a log scale, so that half and double are equally far from no change.
    Change {
        /// The entry that they are ratios to, if they have one in common.
        baseline: Option<usize>,
        /// Ratios between this and its inverse are a tie.
        tie: f64,
    },
    /// Microseconds, on a log scale.
    Time,
    /// From zero, so that lengths can be compared.
    Linear {
        suffix: &'static str,
        prefixed: bool,
    },
    Stops {
        stops: Vec<Tick>,
    },
}

impl Default for Scale {
    fn default() -> Self {
        Self::of(Unit::Number)
    }
}

impl Scale {
    pub fn of(unit: Unit) -> Self {
        let (suffix, prefixed) = match unit {
            Unit::PerSecond => ("/s", true),
            Unit::Bytes => ("B", true),
            Unit::Micros => ("µs", false),
            Unit::Percent => ("%", false),
            Unit::Number => ("", false),
        };
        Self::Linear { suffix, prefixed }
    }
}

impl Axis {
    pub fn new(title: impl Into<String>, scale: Scale) -> Self {
        Self {
            title: title.into(),
            scale,
            includes: Vec::new(),
        }
    }
}

/// For each log scale, sets of round ticks from the finest to the coarsest. The script takes the
/// first that fits, as only it knows the width and which entries are hidden.
#[derive(Serialize)]
pub struct Ticks {
    change: Vec<Vec<Tick>>,
    time: Vec<Vec<Tick>>,
}

pub fn ticks() -> Ticks {
    let decades = |steps: &[f64], powers: std::ops::Range<i32>| -> Vec<f64> {
        let decade = |power| steps.iter().map(move |step| step * 10f64.powi(power));
        powers.flat_map(decade).collect()
    };
    let around_one = |percent: i32| {
        let percents = (-15..=15).map(|step| 100 + step * percent);
        let ratios = percents.map(|percent| f64::from(percent) / 100.0);
        ratios.filter(|&ratio| ratio > 0.0).collect()
    };
    let changes = [1, 2, 5, 10, 20, 25].map(around_one).into_iter().chain([
        decades(&[1.0, 1.5, 2.0, 3.0, 5.0, 7.0], -2..4),
        decades(&[1.0, 2.0, 5.0], -2..4),
        decades(&[1.0, 3.0], -2..4),
        decades(&[1.0], -2..7),
        vec![0.01, 1.0, 100.0, 1e4],
    ]);
    let times: [&[f64]; 5] = [
        &[1.0, 1.2, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0],
        &[1.0, 1.5, 2.0, 3.0, 5.0, 7.0],
        &[1.0, 2.0, 5.0],
        &[1.0, 3.0],
        &[1.0],
    ];
    let named = |places: Vec<f64>, name: fn(f64) -> String| {
        places.into_iter().map(|at| (at, name(at))).collect()
    };
    Ticks {
        change: changes
            .map(|set| named(set, |ratio| format::gain(ratio - 1.0)))
            .collect(),
        time: times
            .map(|steps| named(decades(steps, -2..9), round_time))
            .into(),
    }
}

/// `2ms`, where a table has `2.00ms`.
fn round_time(micros: f64) -> String {
    let (size, unit) = match micros {
        ..1e3 => (1.0, "µs"),
        ..1e6 => (1e3, "ms"),
        _ => (1e6, "s"),
    };
    format!("{}{unit}", (micros / size) as f32)
}
