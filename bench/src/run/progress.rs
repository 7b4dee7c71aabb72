//! A bar on a terminal, and a line per point elsewhere. It redraws between turns, never during one.

use std::io::IsTerminal;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use ioduel_sys::console::say;

use crate::scenario::Point;

pub struct Progress(ProgressBar);

/// About how long one entry takes in one round, in milliseconds.
pub fn cost(point: &Point) -> u64 {
    let turn = point
        .duration()
        .unwrap_or(Duration::from_secs(2))
        .as_millis() as u64;
    turn * if point.slo.is_some() { 8 } else { 1 } + 300 + point.spec.sockets() as u64 / 5
}

impl Progress {
    pub fn new(points: &[Point]) -> Self {
        let total = points
            .iter()
            .map(|point| cost(point) * point.rounds() * point.entries.len() as u64)
            .sum();
        let style = ProgressStyle::with_template("{bar:24} {prefix} left  {wide_msg}")
            .expect("the template is valid");
        Self(ProgressBar::new(total).with_style(style))
    }

    pub fn point(&self, title: &str) {
        self.log(format_args!(
            "measuring {title} ({} left in all)",
            self.left()
        ));
    }

    /// Says what the bar would show.
    pub fn log(&self, line: std::fmt::Arguments<'_>) {
        if !std::io::stderr().is_terminal() {
            say(line);
        }
    }

    pub fn show(&self, message: String) {
        self.0.set_prefix(self.left());
        self.0.set_message(message);
    }

    pub fn advance(&self, cost: u64) {
        self.0.inc(cost);
        self.0.set_prefix(self.left());
    }

    pub fn extend(&self, cost: u64) {
        self.0.inc_length(cost);
    }

    pub fn warn(&self, warning: &str) {
        self.0.suspend(|| {
            say(format_args!(
                "warning: {}",
                ioduel_report::printable(warning)
            ))
        });
    }

    /// The estimate, corrected by how the part that is done compared with its own.
    fn left(&self) -> String {
        let (done, total) = (
            self.0.position() as f64,
            self.0.length().unwrap_or(0) as f64,
        );
        let pace = (self.0.elapsed().as_millis() as f64 + 5000.0) / (done + 5000.0);
        let seconds = ((total - done).max(0.0) * pace / 1000.0) as u64;
        format!("{}:{:02}", seconds / 60, seconds % 60)
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
