//! What a run shows while it goes on: on a terminal, the current estimates and a bar; in a log, a
//! line for each point. It draws between rounds, never during one.

use std::fmt;
use std::io::IsTerminal;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use ioduel_report::Terminal;
use ioduel_results::{Results, Workload};
use ioduel_sys::console::{print, say};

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

/// A run's progress display: the bar, the live estimates, and each table as it is finished.
pub struct Progress {
    bar: ProgressBar,
    start: Instant,
    /// How the estimates are drawn on standard error.
    live: Terminal,
    /// How each part's table is printed to standard output as the part ends; `None` if it is not.
    tables: Option<Terminal>,
    /// The number of points whose tables have been printed.
    printed: usize,
    has_logged_estimates: bool,
}

impl Progress {
    pub fn new(live: Terminal, tables: Option<Terminal>) -> Self {
        let style =
            ProgressStyle::with_template("{msg}{bar:24} {prefix}").expect("the template is valid");
        Self {
            bar: ProgressBar::new(1).with_style(style),
            start: Instant::now(),
            live,
            tables,
            printed: 0,
            has_logged_estimates: false,
        }
    }

    /// Says that the rounds of a point begin.
    pub fn begin(&self, workload: &Workload, left: TimeLeft) {
        let verb = if workload.probe {
            "finding the peak of"
        } else {
            "measuring"
        };
        let title = ioduel_report::printable(&workload.title);
        self.log(format_args!("{verb} {title} ({left})"));
        self.bar
            .set_message(self.live.paragraph(&format!("{verb} {title}")));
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

    /// Shows a point's figures so far. A log gets only the run's first.
    pub fn estimates(&mut self, results: &Results, workload: &Workload) {
        if workload.probe {
            return;
        }
        if std::io::stderr().is_terminal() {
            self.bar.set_message(self.live.estimates(results, workload));
        } else if !std::mem::replace(&mut self.has_logged_estimates, true) {
            say(format_args!(
                "{}",
                ioduel_report::first_figures(results, workload)
            ));
        }
    }

    /// Prints the tables of the first `count` points that have not been printed.
    pub fn print_tables(&mut self, results: &Results, count: usize) {
        // A run that ends before its first point still prints its opening.
        if let Some(terminal) = self.tables.filter(|_| self.printed < count || count == 0) {
            let opening = (self.printed == 0).then(|| terminal.opening(results));
            self.print(
                opening.unwrap_or_default() + &terminal.tables(results, self.printed..count),
            );
        }
        self.printed = count;
    }

    /// Prints the table that holds this point again, now that it has had more rounds.
    pub fn print_table_again(&self, results: &Results, workload: &Workload) {
        if let Some(terminal) = self.tables {
            self.print(terminal.table_again(results, workload));
        }
    }

    fn print(&self, text: String) {
        self.bar.set_message("");
        // If stdout is broken, printing the end of the report fails too, and that is reported.
        let _ = self.bar.suspend(|| print(text));
    }

    /// Says in a log what a terminal's bar shows.
    pub fn log(&self, line: fmt::Arguments<'_>) {
        if !std::io::stderr().is_terminal() {
            say(line);
        }
    }

    pub fn warn(&self, warning: &str) {
        let warning = ioduel_report::printable(warning);
        self.bar.suspend(|| say(format_args!("warning: {warning}")));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
