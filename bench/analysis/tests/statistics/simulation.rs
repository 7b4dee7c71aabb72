//! Builds runs from chosen figures.

use ioduel_results::{
    Cell, CellView, Comparison, Costs, GateOutcome, Interval, Measurements, Metric, Plan,
    PointRecord, Program, Results, Round, Tally, Traits, Verdict, Workload,
};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

pub struct Noise(Xoshiro256PlusPlus);

impl Noise {
    pub fn new() -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(7))
    }

    /// A factor whose logarithm is normal.
    pub fn factor(&mut self, deviation: f64) -> f64 {
        let (radius, angle): (f64, f64) = (self.0.random(), self.0.random());
        let normal = (-2.0 * (1.0 - radius).ln()).sqrt() * (std::f64::consts::TAU * angle).cos();
        (deviation * normal).exp()
    }

    /// A number from 0 to 1.
    pub fn uniform(&mut self) -> f64 {
        self.0.random()
    }

    /// The rates of each entry in `rounds` rounds, at these multiples of one rate. The machine's
    /// speed wanders by `drift` a round, and an entry's round is an outlier with that chance.
    pub fn rates(
        &mut self,
        truths: &[f64],
        rounds: usize,
        drift: f64,
        outliers: f64,
    ) -> Vec<Vec<f64>> {
        let (mut machine, mut rates) = (1e5, vec![Vec::new(); truths.len()]);
        for _ in 0..rounds {
            machine *= self.factor(drift);
            for (rates, truth) in rates.iter_mut().zip(truths) {
                let mut rate = machine * truth * self.factor(0.03);
                if self.0.random_bool(outliers) {
                    rate *= self.0.random_range(0.3..0.8);
                }
                rates.push(rate);
            }
        }
        rates
    }
}

/// One second of a saturated server.
pub fn round(number: u64, rate: f64) -> Round {
    let tally = Tally {
        requests: rate as u64,
        scheduled: rate as u64,
        seconds: 1.0,
        cpu_seconds: 0.9,
        ..Tally::default()
    };
    Round {
        round: number,
        measurement: tally.into(),
        server: Costs {
            cpu_seconds: 1.0,
            ..Costs::default()
        },
        load_elasticity: Some(0.0),
        ..Round::default()
    }
}

/// A saturated model that served these rates, one in each round.
pub fn cell(model: &str, rates: &[f64]) -> Cell {
    let program = Program::Model {
        model: model.to_owned(),
        build: None,
    };
    let rounds = (1..).zip(rates).map(|(number, &rate)| round(number, rate));
    Cell {
        family: ioduel_results::Family::Readiness,
        traits: Some(Traits {
            twin: model.starts_with("uring").then(|| "epoll".to_owned()),
            ..Traits::default()
        }),
        rounds: rounds.collect(),
        ..Cell::new(model, program)
    }
}

/// A finished run with no points yet.
pub fn empty_run() -> Results {
    let measurements = Measurements {
        finished: true,
        ..Measurements::default()
    };
    ioduel_analysis::results(Plan::default(), measurements)
}

/// Adds a closed-loop point that is judged by its rate, and whose first entry is the baseline.
pub fn add_point(results: &mut Results, cells: Vec<Cell>) {
    results.plan.points.push(Workload {
        baseline: cells[0].label.clone(),
        metric: Metric::Rate,
        server_cpus: 1,
        load_threads: 1,
        ..Workload::default()
    });
    results.measurements.points.push(PointRecord {
        cells,
        ..PointRecord::default()
    });
}

/// The run after `edit`, analysed again.
pub fn edited(mut results: Results, edit: impl FnOnce(&mut Results)) -> Results {
    edit(&mut results);
    ioduel_analysis::results(results.plan, results.measurements)
}

/// A run of one point, after `edit` has changed each cell.
pub fn run(models: &[&str], rates: &[Vec<f64>], edit: impl Fn(&mut Cell)) -> Results {
    let cells = models.iter().zip(rates);
    let mut cells: Vec<_> = cells.map(|(model, rates)| cell(model, rates)).collect();
    cells.iter_mut().for_each(edit);
    edited(empty_run(), |results| add_point(results, cells))
}

/// Six quiet rounds, in which `uring` is `truth` times as fast as `epoll`.
pub fn pair(truth: f64, edit: impl Fn(&mut Cell)) -> Results {
    let wobble = [1.0, 1.004, 0.996, 1.002, 0.998, 1.001];
    let rates = wobble.map(|wobble| 1e5 * truth * wobble).to_vec();
    run(&["epoll", "uring"], &[vec![1e5; 6], rates], edit)
}

/// The first pair's comparison on the judged metric.
pub fn first_comparison(results: &Results) -> &Comparison {
    &results.analysis.points[0].comparisons[0]
}

pub fn verdict_of(truth: f64, edit: impl Fn(&mut Cell)) -> Verdict {
    first_comparison(&pair(truth, edit)).verdict
}

pub fn entry<'a>(results: &'a Results, label: &str) -> CellView<'a> {
    results.point(0).cell(label).unwrap()
}

/// The run as it would have been with `--fail-over 3`.
pub fn with_gate(results: Results) -> Results {
    edited(results, |results| {
        let settings = &mut results.plan.scenario.settings;
        settings.insert("fail-over".to_owned(), 3.into());
        results.plan.points[0].gated = true;
    })
}

pub fn gate_outcome(results: Results) -> GateOutcome {
    with_gate(results).analysis.gate.unwrap().outcome
}

/// Makes the load generator the limit of these models.
pub fn starved(models: &'static [&str]) -> impl Fn(&mut Cell) {
    move |cell| {
        if models.contains(&cell.label.as_str()) {
            for round in &mut cell.rounds {
                round.load_elasticity = Some(1.0);
                round.server.cpu_seconds = 0.6;
            }
        }
    }
}

pub fn covers(interval: Interval, truth: f64) -> bool {
    let bounds = interval.bounds();
    bounds.is_some_and(|(low, high)| low <= truth && truth <= high)
}
