//! An estimate with its confidence interval.

use serde::Serialize;

/// One observation gives no bounds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Interval {
    pub value: f64,
    pub low: Option<f64>,
    pub high: Option<f64>,
}

impl Interval {
    pub fn new(value: f64, bounds: Option<(f64, f64)>) -> Self {
        let (low, high) = bounds.unzip();
        Self { value, low, high }
    }

    pub fn bounds(self) -> Option<(f64, f64)> {
        self.low.zip(self.high)
    }
}
