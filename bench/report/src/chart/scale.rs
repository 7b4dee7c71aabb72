//! Where a value lies along a chart's axis, and where that axis has ticks.

use ioduel_results::{Unit, format};

#[derive(Clone, Copy)]
pub enum Kind {
    /// The change in a quantity, as a signed share. The scale is logarithmic, so that halving and
    /// doubling are equally long. A change within `tie` counts as none.
    Change { tie: f64 },
    /// Microseconds, on a log scale.
    Time,
    /// From zero, so that lengths can be compared.
    Linear(Unit),
}

#[derive(Clone, Copy)]
pub struct Scale {
    pub kind: Kind,
    /// The ends of the axis. They have been through [`Kind::transform`].
    low: f64,
    high: f64,
}

impl Kind {
    fn transform(self, value: f64) -> f64 {
        match self {
            Self::Linear(_) => value,
            Self::Time => value.max(0.1).ln(),
            Self::Change { .. } => value.max(-0.9999).ln_1p(),
        }
    }
}

fn extremes(values: impl IntoIterator<Item = f64>) -> Option<(f64, f64)> {
    let finite = values.into_iter().filter(|value| value.is_finite());
    let spans = finite.map(|value| (value, value));
    spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

impl Scale {
    /// A scale that holds all the values. It follows the bounds of their intervals only so far,
    /// since one wide interval would squeeze every value into a corner.
    pub fn new(kind: Kind, marks: impl IntoIterator<Item = (f64, Option<(f64, f64)>)>) -> Self {
        let (mut values, bounds): (Vec<_>, Vec<_>) = marks.into_iter().unzip();
        match kind {
            Kind::Change { tie } => values.extend([-tie, tie]),
            Kind::Linear(_) => values.push(0.0),
            Kind::Time => {}
        }
        let values = values.into_iter().map(|value| kind.transform(value));
        let (least, most) = extremes(values).unwrap_or_default();
        let bounds = bounds.into_iter().flatten().flat_map(<[f64; 2]>::from);
        let bounds = bounds.map(|bound| kind.transform(bound));
        let (lowest, highest) = extremes(bounds.chain([least, most])).unwrap_or_default();
        let reach = (most - least) / 2.0;
        let (low, high) = (lowest.max(least - reach), highest.min(most + reach));
        let margin = (high - low) / 25.0;
        let (low, high) = match kind {
            Kind::Linear(_) if most == least => (0.0, 1.0),
            Kind::Linear(_) => (least, high + margin),
            Kind::Time => (low - margin.max(0.2), high + margin.max(0.2)),
            Kind::Change { .. } => (low - margin, high + margin),
        };
        Self { kind, low, high }
    }

    fn unclamped(&self, value: f64) -> f64 {
        (self.kind.transform(value) - self.low) / (self.high - self.low)
    }

    /// How far along the axis a value lies, from 0 to 1. One that is beyond an end lies at that end.
    pub fn position(&self, value: f64) -> f64 {
        self.unclamped(value).clamp(0.0, 1.0)
    }

    /// The two ends of the band of changes that count as none.
    pub fn tie(&self) -> Option<(f64, f64)> {
        match self.kind {
            Kind::Change { tie } => Some((-tie / (1.0 + tie), tie)),
            Kind::Time | Kind::Linear(_) => None,
        }
    }

    /// The finest round values that are at least `spacing` of the axis apart, each with its label.
    pub fn ticks(&self, spacing: f64) -> Vec<(f64, String)> {
        let within = |mut values: Vec<f64>| {
            values.retain(|&value| (0.0..=1.0).contains(&self.unclamped(value)));
            values
        };
        let are_apart = |values: &Vec<f64>| {
            let distance = |pair: &[f64]| self.position(pair[1]) - self.position(pair[0]);
            values.windows(2).all(|pair| distance(pair) >= spacing)
        };
        let mut choices = self.round_values().into_iter().map(within);
        let values = choices.find(are_apart).unwrap_or_default();
        values.into_iter().map(|at| (at, self.label(at))).collect()
    }

    /// Sets of round values in rising order, from the finest set to the coarsest.
    fn round_values(&self) -> Vec<Vec<f64>> {
        let decades = |steps: &[f64], every: usize| -> Vec<f64> {
            let powers = (-2..12).step_by(every).map(|power| 10f64.powi(power));
            let decade = |power| steps.iter().map(move |step| step * power);
            powers.flat_map(decade).collect()
        };
        let multiples = |step: f64| {
            (-9..=9)
                .map(|count| f64::from(count) * step)
                .collect::<Vec<_>>()
        };
        match self.kind {
            Kind::Time => vec![
                decades(&[1.0, 1.5, 2.0, 3.0, 5.0, 7.0], 1),
                decades(&[1.0, 2.0, 5.0], 1),
                decades(&[1.0, 3.0], 1),
                decades(&[1.0], 1),
                decades(&[1.0], 2),
            ],
            Kind::Change { .. } => {
                let both_ways = |factors: &[f64]| {
                    let rises = factors.iter().map(|factor| factor - 1.0);
                    let falls = factors.iter().rev().map(|factor| factor.recip() - 1.0);
                    falls.chain([0.0]).chain(rises).collect::<Vec<_>>()
                };
                let even = [0.01, 0.02, 0.05, 0.1, 0.2, 0.25, 0.5].map(multiples);
                let factors: [&[f64]; 4] = [
                    &[2.0, 4.0, 8.0, 16.0],
                    &[3.0, 10.0, 30.0, 100.0],
                    &[10.0, 100.0, 1e3],
                    &[100.0, 1e4],
                ];
                even.into_iter().chain(factors.map(both_ways)).collect()
            }
            Kind::Linear(unit) => {
                let size = match unit {
                    Unit::Bytes => 1024f64.powf(self.high.log(1024.0).floor()),
                    _ => 1.0,
                };
                let steps = decades(&[size, 2.0 * size, 5.0 * size], 1).into_iter();
                steps.map(multiples).collect()
            }
        }
    }

    /// As `2ms`, where a table has `2.00ms`.
    fn label(&self, value: f64) -> String {
        let text = match self.kind {
            _ if value == 0.0 => return "0".to_owned(),
            Kind::Change { .. } => format::change(1.0 + value),
            Kind::Time => format::value(value, Unit::Micros),
            Kind::Linear(unit) => format::value(value, unit),
        };
        let digits = text.trim_end_matches(|c: char| !c.is_ascii_digit());
        if !digits.contains('.') {
            return text;
        }
        digits
            .trim_end_matches('0')
            .trim_end_matches('.')
            .to_owned()
            + &text[digits.len()..]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(kind: Kind, values: &[f64]) -> String {
        let scale = Scale::new(kind, values.iter().map(|&value| (value, None)));
        scale
            .ticks(0.17)
            .into_iter()
            .map(|(_, label)| label)
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[test]
    fn ticks_are_few_and_round() {
        let change = Kind::Change { tie: 0.05 };
        assert_eq!(labels(change, &[-0.13, 0.25]), "-10% 0 +10% +20%");
        assert_eq!(labels(change, &[-0.91, 3.0]), "0.1x 0.33x 0 3x");
        assert_eq!(
            labels(Kind::Time, &[90.0, 20e3]),
            "100µs 300µs 1ms 3ms 10ms"
        );
        assert_eq!(
            labels(Kind::Linear(Unit::Bytes), &[5e3]),
            "0 1KiB 2KiB 3KiB 4KiB 5KiB"
        );
        assert_eq!(
            labels(Kind::Linear(Unit::Number), &[0.0]),
            "0 0.2 0.4 0.6 0.8 1"
        );
    }

    #[test]
    fn a_wide_interval_does_not_squeeze_the_values() {
        let marks = [(-0.5, Some((-0.99, 250.0))), (0.5, None)];
        let scale = Scale::new(Kind::Change { tie: 0.05 }, marks);
        assert!(scale.position(0.5) - scale.position(-0.5) > 0.4);
        assert_eq!(scale.position(250.0), 1.0);
    }
}
