//! A whole run, and views that join its three values by point and by cell.

use crate::analysis::{Analysis, Comparison, PointAnalysis};
use crate::cell::Cell;
use crate::measurements::{Measurements, PointRecord};
use crate::metric::Metric;
use crate::plan::{Plan, PointId, Workload};
use crate::summary::{Limit, Summary};

pub struct Results {
    pub plan: Plan,
    pub measurements: Measurements,
    pub analysis: Analysis,
}

/// One point, as it was planned, measured and analysed.
#[derive(Clone, Copy)]
pub struct PointView<'a> {
    pub id: PointId,
    pub workload: &'a Workload,
    pub record: &'a PointRecord,
    pub analysis: &'a PointAnalysis,
}

/// One entry at one point.
#[derive(Clone, Copy)]
pub struct CellView<'a> {
    pub point: PointView<'a>,
    pub cell: &'a Cell,
    pub summary: &'a Summary,
}

impl Results {
    pub fn point(&self, id: PointId) -> PointView<'_> {
        PointView::new(
            &self.plan,
            &self.measurements,
            &self.analysis.points[id],
            id,
        )
    }

    /// Every point but the probes.
    pub fn points(&self) -> Vec<PointView<'_>> {
        PointView::shown(&self.plan, &self.measurements, &self.analysis.points)
    }

    /// The cells of [`Self::points`].
    pub fn cells(&self) -> impl Iterator<Item = CellView<'_>> {
        self.points().into_iter().flat_map(PointView::cells)
    }
}

impl<'a> PointView<'a> {
    pub fn new(
        plan: &'a Plan,
        measurements: &'a Measurements,
        analysis: &'a PointAnalysis,
        id: PointId,
    ) -> Self {
        Self {
            id,
            workload: &plan.points[id],
            record: &measurements.points[id],
            analysis,
        }
    }

    /// Every point but the probes.
    pub fn shown(
        plan: &'a Plan,
        measurements: &'a Measurements,
        analysed: &'a [PointAnalysis],
    ) -> Vec<Self> {
        (analysed.iter().enumerate())
            .map(|(id, analysis)| Self::new(plan, measurements, analysis, id))
            .filter(|point| !point.workload.probe)
            .collect()
    }

    pub fn cells(self) -> impl Iterator<Item = CellView<'a>> {
        let cells = self.record.cells.iter().zip(&self.analysis.summaries);
        cells.map(move |(cell, summary)| CellView {
            point: self,
            cell,
            summary,
        })
    }

    pub fn cell(self, label: &str) -> Option<CellView<'a>> {
        self.cells().find(|cell| cell.label() == label)
    }

    /// The cells that have at least one round.
    pub fn measured(self) -> Vec<CellView<'a>> {
        self.cells().filter(|cell| cell.is_measured()).collect()
    }

    /// The baseline, or the first measured entry if the baseline has no rounds.
    pub fn baseline(self) -> Option<CellView<'a>> {
        let named = self.cell(&self.workload.baseline);
        let first = || self.cells().find(|cell| cell.is_measured());
        named.filter(|cell| cell.is_measured()).or_else(first)
    }

    pub fn comparison(self, a: &str, b: &str, metric: &Metric) -> Option<&'a Comparison> {
        let mut comparisons = self.analysis.comparisons.iter();
        comparisons.find(|pair| pair.a == a && pair.b == b && pair.metric == *metric)
    }
}

impl<'a> CellView<'a> {
    pub fn label(self) -> &'a str {
        &self.cell.label
    }

    pub fn is_measured(self) -> bool {
        !self.cell.rounds.is_empty()
    }

    /// Whether the entry failed, or had anything else that bars it from winning.
    pub fn is_faulty(self) -> bool {
        !self.summary.faults.is_empty()
    }

    /// Whether the entry, or its disk, fell behind an offered rate that the generator could send.
    pub fn is_overloaded(self) -> bool {
        self.point.record.offered_rate.is_some()
            && matches!(
                self.summary.bottleneck,
                Some(Limit::Server | Limit::Both | Limit::Disk | Limit::Neither)
            )
    }
}
