//! What a run shows while it goes on: on a terminal, the current estimates and a bar; in a log, a
//! line for each point. It draws between rounds, never during one.

use std::fmt;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use ioduel_report::{Block, Terminal};
use ioduel_results::format::printable;
use ioduel_results::{PointId, PointView, Problem, Results, naming};
use ioduel_sys::console::say;

/// How much longer a run will take.
#[derive(Clone, Copy)]
pub enum TimeLeft {
    About(Duration),
    /// The run ends sooner if every comparison has its verdict by then.
    AtMost(Duration),
}

impl TimeLeft {
    fn duration(self) -> Duration {
        let (Self::About(time) | Self::AtMost(time)) = self;
        time
    }
}

impl fmt::Display for TimeLeft {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.duration().as_secs_f64().round() as u64;
        let limit = if matches!(self, Self::AtMost(_)) {
            " at most"
        } else {
            ""
        };
        write!(
            formatter,
            "{}:{:02} left{limit}",
            seconds / 60,
            seconds % 60
        )
    }
}

/// A run's progress, on standard error.
pub struct Progress {
    bar: ProgressBar,
    start: Instant,
    terminal: Terminal,
    has_logged_estimates: bool,
    has_reported_disturbance: bool,
}

impl Progress {
    pub fn new(terminal: Terminal) -> Self {
        let style =
            ProgressStyle::with_template("{msg}{bar:24} {prefix}").expect("the template is valid");
        Self {
            bar: ProgressBar::new(1).with_style(style),
            start: Instant::now(),
            terminal,
            has_logged_estimates: false,
            has_reported_disturbance: false,
        }
    }

    /// Says that the rounds of a point begin.
    pub fn begin(&self, point: PointView<'_>, left: TimeLeft) {
        let verb = if point.workload.probe {
            "finding the peak of"
        } else {
            "measuring"
        };
        let line = format!("{verb} {}", printable(&naming::title(point)));
        self.log(format_args!("{line} ({left})"));
        self.bar
            .set_message(self.terminal.draw(&[Block::Paragraph(line)]));
        self.advance(0, left);
    }

    pub fn advance(&self, rounds: u64, left: TimeLeft) {
        let elapsed = self.start.elapsed();
        self.bar.update(|bar| {
            bar.set_len((elapsed + left.duration()).as_millis() as u64);
            bar.set_pos(elapsed.as_millis() as u64);
        });
        self.bar.set_prefix(format!("round {}, {left}", rounds + 1));
    }

    /// Shows the table of a point's figures so far. A log gets only the run's first such table.
    pub fn estimates(&mut self, results: &Results, point: PointId) {
        let table = self.terminal.estimates(results, point);
        if table.is_empty() {
            return;
        }
        if !std::mem::replace(&mut self.has_logged_estimates, true) {
            self.log(format_args!("after the first round:\n{}", table.trim_end()));
        }
        self.bar.set_message(table);
    }

    /// Warns the first time that the analysis finds the machine disturbed.
    pub fn warn_if_disturbed(&mut self, results: &Results) {
        let mut notes = results.analysis.answer.notes.iter();
        if let Some(note) = notes.find(|note| matches!(note.problem, Problem::Disturbed(_)))
            && !std::mem::replace(&mut self.has_reported_disturbance, true)
        {
            self.warn(&note.problem.to_string());
        }
    }

    /// Says in a log what a terminal's bar shows.
    pub fn log(&self, line: fmt::Arguments<'_>) {
        if self.bar.is_hidden() {
            say(line);
        }
    }

    pub fn warn(&self, warning: &str) {
        let warning = printable(warning);
        self.bar.suspend(|| say(format_args!("warning: {warning}")));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
