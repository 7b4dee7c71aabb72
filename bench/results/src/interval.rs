//! Student's t on logarithms. Noise on a shared machine multiplies, and ratios are what we report.

use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, StudentsT};

/// The chance that we allow of an interval, or of any in a family, missing the truth.
pub const ALPHA: f64 = 0.05;

/// A mean, usually a geometric one, with its confidence interval. One observation gives no bounds.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct Interval {
    pub value: f64,
    pub low: Option<f64>,
    pub high: Option<f64>,
}

/// The mean of a sample, with what Student's t needs to put bounds on it.
struct Mean {
    mean: f64,
    /// The variance of the mean, not of the sample.
    variance: f64,
    /// Degrees of freedom.
    freedom: f64,
}

impl Mean {
    fn of(values: &[f64]) -> Option<Self> {
        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / count;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        mean.is_finite().then(|| Self {
            mean,
            variance: squares / (count - 1.0) / count,
            freedom: count - 1.0,
        })
    }

    fn of_logs(values: &[f64]) -> Option<Self> {
        Self::of(&Vec::from_iter(values.iter().map(|value| value.ln())))
    }

    fn bounds(&self, alpha: f64) -> Option<(f64, f64)> {
        let student = StudentsT::new(0.0, 1.0, self.freedom).ok()?;
        let reach = student.inverse_cdf(1.0 - alpha / 2.0) * self.variance.sqrt();
        Some((self.mean - reach, self.mean + reach))
    }

    /// Where this is a mean of logarithms: the geometric mean, with its bounds.
    fn exponential(&self, alpha: f64) -> Interval {
        let bounds = self
            .bounds(alpha)
            .map(|(low, high)| (low.exp(), high.exp()));
        let (low, high) = bounds
            .filter(|(low, high)| low.is_normal() && high.is_normal())
            .unzip();
        Interval {
            value: self.mean.exp(),
            low,
            high,
        }
    }
}

impl Interval {
    /// `None` unless there are values, all above zero.
    pub fn of(values: &[f64], alpha: f64) -> Option<Self> {
        Mean::of_logs(values).map(|logs| logs.exponential(alpha))
    }

    /// The plain mean, for values that may be zero or negative.
    pub fn of_differences(values: &[f64], alpha: f64) -> Option<Self> {
        let mean = Mean::of(values)?;
        let (low, high) = mean.bounds(alpha).unzip();
        Some(Self {
            value: mean.mean,
            low,
            high,
        })
    }

    /// `a` over `b`, from samples that share no rounds (Welch).
    pub fn unpaired(a: &[f64], b: &[f64], alpha: f64) -> Option<Self> {
        let (a, b) = (Mean::of_logs(a)?, Mean::of_logs(b)?);
        let variance = a.variance + b.variance;
        let spread = a.variance.powi(2) / a.freedom + b.variance.powi(2) / b.freedom;
        let freedom = if variance == 0.0 {
            a.freedom + b.freedom
        } else {
            variance.powi(2) / spread
        };
        Some(
            Mean {
                mean: a.mean - b.mean,
                variance,
                freedom,
            }
            .exponential(alpha),
        )
    }

    pub fn bounds(self) -> Option<(f64, f64)> {
        self.low.zip(self.high)
    }

    /// How far the upper bound lies from the value, as a share of it.
    pub fn reach(self) -> Option<f64> {
        self.high.map(|high| high / self.value - 1.0)
    }

    pub fn inverse(self) -> Self {
        Self {
            value: self.value.recip(),
            low: self.high.map(f64::recip),
            high: self.low.map(f64::recip),
        }
    }
}
