//! Why one entry did better than another, as far as the figures tell.

use ioduel_results::{Cell, Metric, Results, Unit};

use crate::figures;
use crate::format::{self, list};
use crate::measure::Measure;
use crate::reading::{Pair, Reading};

/// Fewer saved calls per request are no cause of anything.
pub const FEWEST_CALLS: f64 = 0.3;

/// Sets the price of the system calls that one entry saves against the CPU time that it saves. It
/// says nothing where that price is a small part of the gap, or more than the gap can be.
pub fn account(results: &Results, pair: &Pair<'_>) -> Option<String> {
    if !matches!(
        pair.measure.metric(),
        Metric::Rate | Metric::SloRate | Metric::Cpu
    ) {
        return None;
    }
    let cpu = pair.by(results, &Measure::Metric(Metric::Cpu))?;
    let more_in_b = figures::syscalls(pair.b)? - figures::syscalls(pair.a)?;
    let (saver, other, ratio, lead) = if more_in_b > 0.0 {
        (pair.a, pair.b, cpu.ratio, Reading::Better)
    } else {
        (pair.b, pair.a, cpu.ratio.inverse(), Reading::Worse)
    };
    // From the figures as they are printed, so that the reader's arithmetic agrees.
    let printed = |value: f64| format::number(value).parse::<f64>().ok();
    let (calls, price) = (
        (more_in_b.abs() * 10.0).round() / 10.0,
        printed(figures::syscall_price(results, pair.workload)?)?,
    );
    let (worth, whole, (low, high)) = (calls * price, figures::cpu(other)?, ratio.bounds()?);
    let (gap, most) = (whole - figures::cpu(saver)?, whole * (1.0 - low));
    if calls < FEWEST_CALLS || worth > most || cpu.reading == Reading::Withheld {
        return None;
    }
    let micros = |micros| format::value(micros, Unit::Micros);
    let saved = format!(
        "{calls} system call{} saved, at {} each,",
        if calls == 1.0 { "" } else { "s" },
        micros(price)
    );
    let (saver, other) = (&saver.model, &other.model);
    match pair.reading {
        Reading::Within(_) => Some(format!(
            "{saved} come to only {} of the {} of CPU that {other} spends on a request.",
            micros(worth),
            micros(whole)
        )),
        reading if reading != lead || high >= 1.0 || worth < gap / 3.0 => None,
        _ if worth > gap => Some(format!(
            "{saved} cover the {} of CPU that {saver} saves on a request.",
            micros(gap)
        )),
        _ => Some(format!(
            "{saved} are {} of the {} of CPU that {saver} saves on a request.",
            micros(worth),
            micros(gap)
        )),
    }
}

/// What the better entry clearly did less of, the largest kinds first.
pub fn savings(pair: &Pair<'_>) -> Option<String> {
    let (winner, loser) = match pair.reading {
        Reading::Better => (pair.a, pair.b),
        Reading::Worse => (pair.b, pair.a),
        _ => return None,
    };
    let cpu = figures::cpu(loser).filter(|_| pair.measure.unit() != Unit::Bytes)?;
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
    let costs: [(&str, Cost, Unit, f64); 5] = [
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
        (
            "less time waiting for a CPU",
            figures::run_queue,
            Unit::Micros,
            0.2 * cpu,
        ),
    ];
    let saving = |(what, cost, unit, least): (&str, Cost, Unit, f64)| {
        let (ours, theirs) = (cost(winner)?, cost(loser)?);
        (theirs - ours > least).then(|| {
            format!(
                "{what} ({} against {})",
                format::value(ours, unit),
                format::value(theirs, unit)
            )
        })
    };
    let savings: Vec<_> = costs.into_iter().filter_map(saving).take(3).collect();
    (!savings.is_empty())
        .then(|| format!("Per request, {} needed {}.", winner.model, list(&savings)))
}
