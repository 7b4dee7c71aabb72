//! Builds a table with a row for each entry, a column at a time.

use ioduel_results::{Cell, Metric, Percentile, Unit, Workload};

use crate::block::{Gap, Table};
use crate::figures;
use crate::format::{self, MISSING};
use crate::reading::Pair;

/// A table under construction, with a row for each of `cells`.
pub struct Columns<'a> {
    cells: &'a [&'a Cell],
    table: Table,
    /// The rank and the index of each column that may be left out.
    spare: Vec<(u8, usize)>,
}

impl<'a> Columns<'a> {
    pub fn new(corner: &str, cells: &'a [&'a Cell]) -> Self {
        let rows = cells.iter().map(|cell| vec![cell.model.clone()]);
        Self {
            cells,
            table: Table::new([corner], rows),
            spare: Vec::new(),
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

    /// Adds a column of text, unless no entry has a value for it.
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

    /// Each entry's figure for a metric, under a short name.
    pub fn metric(&mut self, workload: &Workload, metric: &Metric) -> &mut Self {
        let name = match metric {
            Metric::Rate => "req/s".to_owned(),
            Metric::SloRate => "held/s".to_owned(),
            Metric::Cpu => "CPU".to_owned(),
            Metric::CpuPerDelivery => "CPU/delivery".to_owned(),
            Metric::CpuPerRead => "CPU/read".to_owned(),
            Metric::ContextSwitches => "switches".to_owned(),
            Metric::SchedulerShare => "scheduler".to_owned(),
            Metric::UserBytesPerConnection => "user".to_owned(),
            Metric::KernelBytesPerConnection => "kernel".to_owned(),
            Metric::BytesPerConnection => "memory each".to_owned(),
            Metric::BytesPerMillion => "a million".to_owned(),
            _ => metric.label(),
        };
        self.words(name, |cell| {
            Some(format::value(metric.figure(workload, cell)?, metric.unit()).replace("/s", ""))
        })
    }

    /// A column in which `field` words each entry's pair, if it is the first entry of one.
    pub fn gaps(
        &mut self,
        name: impl ToString,
        pairs: &[Pair<'_>],
        field: impl Fn(&Cell, Option<&Pair<'_>>) -> Option<String>,
    ) -> &mut Self {
        let (column, pair) = (self.table.header.len(), |cell: &Cell| {
            pairs.iter().find(|pair| pair.a.model == cell.model)
        });
        let gaps = self.cells.iter().enumerate().filter_map(|(row, cell)| {
            pair(cell).map(|pair| Gap {
                row,
                column,
                reading: pair.reading,
                gain: pair.gain(),
            })
        });
        self.table.gaps.extend(gaps);
        self.words(name, |cell| field(cell, pair(cell)))
    }

    /// Lets a terminal leave the latest column out. Those of the highest rank go first.
    pub fn spare(&mut self, rank: u8) -> &mut Self {
        self.spare.push((rank, self.table.header.len() - 1));
        self
    }

    /// Each percentile in a typical window, where that is known, and over all requests.
    pub fn latencies(&mut self) -> &mut Self {
        let percentiles = &Percentile::ALL[..4];
        let cells = self.cells;
        let has_typical = |at: &&Percentile| {
            cells
                .iter()
                .any(|cell| cell.summary.typical_us.at(**at).is_some())
        };
        for &at in percentiles.iter().filter(has_typical) {
            self.figures(format_args!("typical {at}"), Unit::Micros, |cell| {
                cell.summary.typical_us.at(at)
            });
        }
        for &at in percentiles {
            self.figures(at, Unit::Micros, |cell| cell.summary.latency_us.at(at));
        }
        self.figures("max", Unit::Micros, |cell| cell.summary.latency_us.max)
    }

    pub fn errors(&mut self) -> &mut Self {
        self.words("errors", |cell| {
            Some((figures::errors(cell) + figures::refusals(cell)).to_string())
        })
    }

    pub fn finish(mut self) -> Table {
        self.spare.sort_unstable();
        self.table.spare = self
            .spare
            .into_iter()
            .rev()
            .map(|(_, column)| column)
            .collect();
        self.table
    }
}
