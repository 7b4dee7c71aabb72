//! What a run shows while it goes on: on a terminal, the current estimates and a bar; in a log, a
//! line for each point and the first estimates. It draws between rounds, never during one.

use std::collections::HashSet;
use std::fmt;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use ioduel_report::{Block, Terminal};
use ioduel_results::format::printable;
use ioduel_results::{PointId, Problem, Results, naming};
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
    has_estimates: bool,
    has_logged_estimates: bool,
    warnings: HashSet<String>,
    last_logged: Instant,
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
            has_estimates: false,
            has_logged_estimates: false,
            warnings: HashSet::new(),
            last_logged: Instant::now(),
            has_reported_disturbance: false,
        }
    }

    /// Says that a round of these points begins. A log gets a line for each point's first round.
    pub fn begin_round(&self, results: &Results, points: &[PointId], number: u64, left: TimeLeft) {
        for &id in points.iter().filter(|_| number == 1) {
            let point = results.point(id);
            let line = printable(&if point.workload.probe {
                format!("finding the peak of {}", point.workload.title())
            } else {
                format!("measuring {}", naming::title(point))
            });
            self.log(format_args!("{line} ({left})"));
            if !self.has_estimates {
                self.bar
                    .set_message(self.terminal.draw(&[Block::Paragraph(line)]));
            }
        }
        let elapsed = self.start.elapsed();
        self.bar.update(|bar| {
            bar.set_len((elapsed + left.duration()).as_millis() as u64);
            bar.set_pos(elapsed.as_millis() as u64);
        });
        self.bar.set_prefix(format!("round {number}, {left}"));
    }

    /// Shows the table that holds this point, and warns the first time that the machine is disturbed.
    pub fn show(&mut self, results: &Results, point: PointId) {
        let table = self.terminal.estimates(results, point);
        if !table.is_empty() {
            self.bar.set_message(table);
            self.has_estimates = true;
        }
        let mut notes = results.analysis.answer.notes.iter();
        if let Some(note) = notes.find(|note| matches!(note.problem, Problem::Disturbed(_)))
            && !std::mem::replace(&mut self.has_reported_disturbance, true)
        {
            self.warn(&note.problem.to_string());
        }
    }

    /// Says that every point has had round `number`. A log gets the tables after the first round,
    /// and from then on a line now and then.
    pub fn end_pass(&mut self, results: &Results, number: u64, left: TimeLeft) {
        const QUIET: Duration = Duration::from_secs(20);
        if self.has_estimates && !std::mem::replace(&mut self.has_logged_estimates, true) {
            let tables = self.terminal.all_estimates(results);
            self.log(format_args!(
                "after the first round:\n{}",
                tables.trim_end()
            ));
        } else if self.last_logged.elapsed() >= QUIET {
            self.log(format_args!("round {number} is done ({left})"));
        } else {
            return;
        }
        self.last_logged = Instant::now();
    }

    /// Says in a log what a terminal's bar shows.
    pub fn log(&self, line: fmt::Arguments<'_>) {
        if self.bar.is_hidden() {
            say(line);
        }
    }

    /// As [`Self::warn`], unless the same warning has been given. Returns whether it is new.
    pub fn warn_once(&mut self, warning: String) -> bool {
        let is_new = self.warnings.insert(warning.clone());
        if is_new {
            self.warn(&warning);
        }
        is_new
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
