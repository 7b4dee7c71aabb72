//! Builds a table with a row for each entry, a column at a time.

use ioduel_results::{Cell, Percentile, Unit, Workload};

use crate::block::Table;
use crate::format::{self, MISSING};
use crate::{figures, text};

pub struct Columns<'a> {
    cells: &'a [&'a Cell],
    table: Table,
}

impl<'a> Columns<'a> {
    pub fn new(corner: &str, cells: &'a [&'a Cell]) -> Self {
        let rows = cells.iter().map(|cell| vec![cell.model.clone()]);
        Self {
            cells,
            table: Table::new([corner], rows),
        }
    }

    pub fn words(
        &mut self,
        name: impl ToString,
        field: impl Fn(&Cell) -> Option<String>,
    ) -> &mut Self {
        self.table.header.push(name.to_string());
        for (row, cell) in self.table.rows.iter_mut().zip(self.cells) {
            row.push(field(cell).unwrap_or_else(|| MISSING.to_owned()));
        }
        self
    }

    /// Left out if no entry has it.
    pub fn words_if_any(
        &mut self,
        name: impl ToString,
        field: impl Fn(&Cell) -> Option<String>,
    ) -> &mut Self {
        if self.cells.iter().any(|cell| field(cell).is_some()) {
            self.words(name, field);
        }
        self
    }

    pub fn figures(
        &mut self,
        name: impl ToString,
        unit: Unit,
        figure: impl Fn(&Cell) -> Option<f64>,
    ) -> &mut Self {
        self.words(name, |cell| Some(format::value(figure(cell)?, unit)))
    }

    /// The rate that was reached, or that held the target.
    pub fn rate(&mut self, workload: &Workload) -> &mut Self {
        let held = workload.slo.is_some();
        self.words(if held { "held/s" } else { "req/s" }, |cell| {
            let rate = if held {
                cell.summary.slo_rate
            } else {
                cell.summary.rate
            };
            Some(format::value(rate?.value, Unit::PerSecond).replace("/s", ""))
        })
    }

    /// Each percentile in a typical window, where that is known, and over all requests.
    pub fn latencies(&mut self) -> &mut Self {
        let percentiles = &Percentile::ALL[..4];
        let windowed = self
            .cells
            .iter()
            .any(|cell| cell.summary.typical_us.p50.is_some());
        for &at in percentiles.iter().filter(|_| windowed) {
            self.figures(format_args!("typical {at}"), Unit::Micros, |cell| {
                cell.summary.typical_us.at(at)
            });
        }
        let overall = if windowed { "overall " } else { "" };
        for &at in percentiles {
            self.figures(format_args!("{overall}{at}"), Unit::Micros, |cell| {
                cell.summary.latency_us.at(at)
            });
        }
        self.figures(format_args!("{overall}max"), Unit::Micros, |cell| {
            cell.summary.latency_us.max
        })
    }

    pub fn errors(&mut self) -> &mut Self {
        self.words("errors", |cell| {
            Some((figures::errors(cell) + figures::refusals(cell)).to_string())
        })
    }

    /// Drops the columns with such names, if the table is too wide for a terminal.
    pub fn give_way(&mut self, spare: impl Fn(&str) -> bool) {
        if !text::fits(&self.table) {
            self.table = self
                .table
                .select(|column| !spare(&self.table.header[column]));
        }
    }

    pub fn finish(self) -> Table {
        self.table
    }
}
