//! Why one entry did better than another, as far as the figures tell.

use std::fmt;

use ioduel_results::{ALPHA, Cell, Interval, Metric, Results, Unit};

use crate::format::{self, list};
use crate::reading::{Pair, Reading};
use crate::{figures, sweep};

/// Fewer saved calls per request than this are no cause of anything.
const FEWEST_CALLS: f64 = 0.3;

/// What one entry does less of than another, at one point.
pub struct Reason<'a> {
    saver: &'a str,
    other: &'a str,
    /// The point as a phrase; empty if the run has no other.
    place: String,
    cause: Cause,
}

enum Cause {
    /// It makes `calls` fewer system calls of `price` µs each. The other spends `whole` µs of CPU on
    /// a request, and `gap` more than it does; `None` if no gap was shown.
    Calls {
        calls: f64,
        price: f64,
        whole: f64,
        gap: Option<f64>,
    },
    /// In `uneven` of the other's `all` rounds, one of its workers had most of the work. `figures`
    /// are its `metric` in those rounds and in the rest.
    Imbalance {
        uneven: usize,
        all: usize,
        metric: Metric,
        figures: (f64, Option<f64>),
    },
    /// Each cost that is clearly lower: its name, both figures, and their unit.
    Costs(Vec<(&'static str, f64, f64, Unit)>),
}

impl<'a> Reason<'a> {
    pub fn of(results: &'a Results, pair: &Pair<'a>) -> Option<Self> {
        let (pair, cause) = [*pair, pair.reversed()].into_iter().find_map(|pair| {
            Some((
                pair,
                imbalance(&pair)
                    .or_else(|| saved_calls(results, &pair))
                    .or_else(|| lower_costs(&pair))?,
            ))
        })?;
        Some(Self {
            saver: &pair.a.model,
            other: &pair.b.model,
            place: sweep::whereabouts(results, [pair.workload]),
            cause,
        })
    }
}

impl fmt::Display for Reason<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            saver,
            other,
            place,
            ..
        } = self;
        let micros = |micros| format::value(micros, Unit::Micros);
        match self.cause {
            Cause::Calls {
                calls,
                price,
                whole,
                gap,
            } => {
                let (plural, worth) = (if calls == 1.0 { "" } else { "s" }, calls * price);
                let account = match gap {
                    None => format!(
                        "only {} of the {} of CPU that a request takes",
                        micros(worth),
                        micros(whole)
                    ),
                    Some(gap) if worth > gap => {
                        format!("all of the {} of CPU that it saves", micros(gap))
                    }
                    Some(gap) => format!(
                        "{} of the {} of CPU that it saves",
                        micros(worth),
                        micros(gap)
                    ),
                };
                let price = micros(price);
                write!(
                    formatter,
                    "Why: {saver} makes {calls} system call{plural} fewer for each request{place}. At {price} each, that is {account}."
                )
            }
            Cause::Imbalance {
                uneven,
                all,
                ref metric,
                figures: (then, otherwise),
            } => {
                let figure = |value| format::rough(value, metric.unit());
                let otherwise =
                    otherwise.map(|value| format!(", and {} in the others", figure(value)));
                write!(
                    formatter,
                    "Why: in {uneven} of {all} rounds{place}, luck gave one worker of {other} most of the work. Its {} was {} in those{}.",
                    metric.label(),
                    figure(then),
                    otherwise.unwrap_or_default()
                )
            }
            Cause::Costs(ref costs) => {
                let words = |&(what, ours, theirs, unit)| {
                    format!(
                        "{what} ({} against {})",
                        format::value(ours, unit),
                        format::value(theirs, unit)
                    )
                };
                let costs = list(&costs.iter().map(words).collect::<Vec<_>>());
                write!(
                    formatter,
                    "Why: for each request{place}, {saver} needs {costs} than {other}."
                )
            }
        }
    }
}

/// Whether the pair's second entry did worse, and left most of its work to one worker in rounds in
/// which the first did not.
fn imbalance(pair: &Pair<'_>) -> Option<Cause> {
    const MOST: f64 = 0.75;
    let values = |cell, is_uneven: bool| {
        let rounds = figures::rounds_by_balance(cell).into_iter();
        let rounds = rounds.filter(|(_, shares)| (shares[0] >= MOST) == is_uneven);
        Vec::from_iter(
            rounds.filter_map(|(round, _)| pair.metric.value(pair.workload, cell, round)),
        )
    };
    let (uneven, even) = (values(pair.b, true), values(pair.b, false));
    if pair.reading != Reading::Better || 2 * values(pair.a, true).len() >= uneven.len() {
        return None;
    }
    let mean = |values: &[f64]| Some(Interval::of(values, ALPHA)?.value);
    Some(Cause::Imbalance {
        uneven: uneven.len(),
        all: uneven.len() + even.len(),
        metric: pair.metric.clone(),
        figures: (mean(&uneven)?, mean(&even)),
    })
}

/// Sets the price of the system calls that the pair's first entry saves against the CPU time that
/// it saves. `None` where that price is a small part of the gap, or more than the gap can be.
fn saved_calls(results: &Results, pair: &Pair<'_>) -> Option<Cause> {
    if !matches!(pair.metric, Metric::Rate | Metric::SloRate | Metric::Cpu) {
        return None;
    }
    let cpu = Pair::between(
        results,
        pair.workload,
        &Metric::Cpu,
        &pair.a.model,
        &pair.b.model,
    )?;
    // From the figures as they are printed, so that the reader's arithmetic agrees.
    let calls = ((figures::syscalls(pair.b)? - figures::syscalls(pair.a)?) * 10.0).round() / 10.0;
    let price: f64 = format::number(figures::syscall_price(results, pair.workload)?)
        .parse()
        .ok()?;
    let (whole, (low, high)) = (figures::cpu(pair.b)?, cpu.ratio.bounds()?);
    let (worth, gap) = (calls * price, whole - figures::cpu(pair.a)?);
    if calls < FEWEST_CALLS || worth > whole * (1.0 - low) || cpu.reading == Reading::Withheld {
        return None;
    }
    let gap = match pair.reading {
        Reading::Within(_) => None,
        Reading::Better if high < 1.0 && worth >= gap / 3.0 => Some(gap),
        _ => return None,
    };
    Some(Cause::Calls {
        calls,
        price,
        whole,
        gap,
    })
}

/// What the pair's first entry clearly does less of, if it is the better one.
fn lower_costs(pair: &Pair<'_>) -> Option<Cause> {
    let (winner, loser) = (pair.a, pair.b);
    let cpu = figures::cpu(loser)
        .filter(|_| pair.reading == Reading::Better && pair.metric.unit() != Unit::Bytes)?;
    // The split is a sample, whose error shrinks with the root of its size.
    let doubt = cpu
        * figures::ticks(winner)
            .min(figures::ticks(loser))
            .sqrt()
            .recip()
            .max(0.05);
    // Clock ticks count part of each system call as user time, up to about this many microseconds.
    const SPILL: f64 = 1.0;
    let calls = figures::syscalls(loser).zip(figures::syscalls(winner));
    let spilt = calls.map_or(0.0, |(theirs, ours)| SPILL * (theirs - ours).max(0.0));
    type Cost = fn(&Cell) -> Option<f64>;
    let cpu_costs: [(&'static str, Cost, Unit, f64); 4] = [
        (
            "fewer system calls",
            figures::syscalls,
            Unit::Number,
            FEWEST_CALLS,
        ),
        (
            "fewer context switches",
            figures::switches,
            Unit::Number,
            0.1,
        ),
        (
            "less kernel CPU",
            |cell| Some(figures::cpu_split(cell)?.1),
            Unit::Micros,
            doubt,
        ),
        (
            "less user CPU",
            |cell| Some(figures::cpu_split(cell)?.0),
            Unit::Micros,
            doubt + spilt,
        ),
    ];
    let waiting = (
        "less time waiting for a CPU",
        figures::run_queue as Cost,
        Unit::Micros,
        0.2 * cpu,
    );
    let saving = |(what, cost, unit, least): (&'static str, Cost, Unit, f64)| {
        let (ours, theirs) = (cost(winner)?, cost(loser)?);
        // A count that is only a little lower explains nothing, however large it is.
        let least = match unit {
            Unit::Number => least.max(0.1 * theirs),
            _ => least,
        };
        (theirs - ours > least).then_some((what, ours, theirs, unit))
    };
    // A part of the CPU time is no cause if the winner needs no less in all.
    let cpu_costs = (figures::cpu(winner)? < cpu).then_some(cpu_costs);
    let costs = cpu_costs.into_iter().flatten().chain([waiting]);
    let savings: Vec<_> = costs.filter_map(saving).take(2).collect();
    (!savings.is_empty()).then_some(Cause::Costs(savings))
}
