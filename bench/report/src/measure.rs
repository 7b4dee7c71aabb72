//! What a point is judged by, for a reader.

use ioduel_results::{
    ALPHA, Cell, Interval, Limit, Metric, Percentile, Results, Times, Unit, Workload,
};

use crate::{figures, sweep};

#[derive(Clone, PartialEq)]
pub enum Measure {
    Metric(Metric),
    /// CPU per request, turned over. It stands in for a rate that the generator or the
    /// upstream limited.
    PerCpuSecond,
}

impl Measure {
    /// The point's own metric, or the nearest one that its figures can answer. The points of a
    /// sweep share one.
    pub fn at(results: &Results, workload: &Workload) -> Self {
        let holds =
            |series: &Vec<&Workload>| series.iter().any(|other| other.point == workload.point);
        let series = sweep::all(results).into_iter().find(holds);
        Self::of(results, &series.unwrap_or_else(|| vec![workload]))
    }

    pub fn of(results: &Results, series: &[&Workload]) -> Self {
        let own = &series[0].metric;
        let cells = || {
            series.iter().flat_map(|&workload| {
                results
                    .measured(workload)
                    .into_iter()
                    .map(move |cell| (workload, cell))
            })
        };
        // By the keys that the series shares: matching every cell to its point would take long.
        let keys = || {
            series[0]
                .axes
                .iter()
                .rev()
                .skip(1)
                .map(String::as_str)
                .chain(["part"])
        };
        let belongs =
            |cell: &&Cell| keys().all(|key| cell.point.get(key) == series[0].point.get(key));
        let measured: Vec<_> = results
            .cells
            .iter()
            .filter(belongs)
            .filter(|cell| !cell.rounds.is_empty())
            .collect();
        let by_load = measured.iter().filter(|cell| {
            matches!(
                cell.summary.limited_by,
                Some(Limit::Load | Limit::Both | Limit::Upstream)
            )
        });
        let is_crowded = series
            .iter()
            .any(|workload| workload.upstream_shares_load_cores());
        let costed = measured.iter().all(|cell| figures::cpu(cell).is_some());
        if *own == Metric::Rate
            && costed
            && (is_crowded || 2 * by_load.count() >= measured.len().max(1))
        {
            return Self::PerCpuSecond;
        }
        let stand_ins = match *own {
            Metric::Latency(Times::Typical, at) => vec![
                Metric::pooled(at),
                Metric::typical(Percentile::P50),
                Metric::pooled(Percentile::P50),
            ],
            Metric::Latency(Times::All, _) => vec![Metric::pooled(Percentile::P50)],
            _ => Vec::new(),
        };
        let judgeable = |metric: &Metric| {
            cells().any(|(workload, cell)| {
                metric.objection(workload, cell).is_none() && metric.mean(workload, cell).is_some()
            })
        };
        let chosen = [own.clone()].into_iter().chain(stand_ins).find(judgeable);
        Self::Metric(chosen.unwrap_or_else(|| own.clone()))
    }

    /// The metric whose comparisons it is read from.
    pub fn metric(&self) -> &Metric {
        match self {
            Self::Metric(metric) => metric,
            Self::PerCpuSecond => &Metric::Cpu,
        }
    }

    pub fn label(&self) -> String {
        match self {
            Self::PerCpuSecond => "requests per CPU second".to_owned(),
            Self::Metric(Metric::Rate) => "requests a second".to_owned(),
            Self::Metric(Metric::Latency(Times::All, at)) => format!("overall {at}"),
            Self::Metric(metric) => metric.label(),
        }
    }

    /// Its name as the subject of a sentence.
    pub fn subject(&self) -> String {
        match self {
            Self::PerCpuSecond => "the rate per CPU second".to_owned(),
            Self::Metric(Metric::Rate) => "the rate".to_owned(),
            _ if self.unit() == Unit::Number => format!("the count of {}", self.label()),
            _ => format!("the {}", self.label()),
        }
    }

    pub fn unit(&self) -> Unit {
        match self {
            Self::Metric(metric) => metric.unit(),
            Self::PerCpuSecond => Unit::PerSecond,
        }
    }

    /// A ratio of [`Self::metric`], in this measure's terms.
    pub fn ratio(&self, ratio: Interval) -> Interval {
        if *self == Self::PerCpuSecond {
            ratio.inverse()
        } else {
            ratio
        }
    }

    /// One for each round.
    pub fn values(&self, workload: &Workload, cell: &Cell) -> Vec<f64> {
        let values = self.metric().values(workload, cell);
        match self {
            Self::Metric(_) => values,
            Self::PerCpuSecond => values.iter().map(|micros| 1e6 / micros).collect(),
        }
    }

    pub fn mean(&self, workload: &Workload, cell: &Cell) -> Option<f64> {
        let mean = self.metric().mean(workload, cell)?;
        Some(if *self == Self::PerCpuSecond {
            1e6 / mean
        } else {
            mean
        })
    }

    /// As the side-by-side table has it, where overall percentiles are of all rounds together.
    pub fn tabled(&self, workload: &Workload, cell: &Cell) -> Option<f64> {
        match self {
            Self::Metric(Metric::Latency(Times::All, at)) => cell.summary.latency_us.at(*at),
            _ => self.mean(workload, cell),
        }
    }

    /// The mean, with bounds where the rounds give any that differ from it.
    pub fn interval(&self, workload: &Workload, cell: &Cell) -> Option<Interval> {
        let bounded = Interval::of(&self.values(workload, cell), ALPHA)
            .filter(|interval| interval.reach().is_some_and(|reach| reach > 1e-9));
        bounded.or(Some(Interval {
            value: self.mean(workload, cell)?,
            low: None,
            high: None,
        }))
    }
}
