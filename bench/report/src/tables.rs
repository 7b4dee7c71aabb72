//! The tables of one point: what happened, how sure that is, and why.

use std::collections::BTreeMap;

use ioduel_results::stats;
use ioduel_results::{
    ALPHA, Cell, Comparison, Costs, Interval, Metric, Percentile, Results, Unit, Verdict, Workload,
};

use super::format::{self, MISSING, optional};
use super::{Block, Table, caveats, profile};

pub const LEGEND: &str = "CPU is the server's, per request. Busy is the server's and then the load generator's share of \
    its cores. Errors include statuses from 400 on. Limit is what held the rate back: the server, the load, both, neither, \
    or the offered rate. Ratios are from paired rounds, with 95% intervals that allow for the number of pairs; ×/÷2 is an \
    interval from half to double, and a pair marked * differs in one thing only.";

pub const COSTS_LEGEND: &str = "With load adds the generator's CPU. Queued is time spent waiting for a CPU. Ring's counts \
    io_uring's helper threads, and busiest is the busiest thread's share of the server's CPU.";

/// With fewer, the split of CPU time into user and kernel is off by over a tenth of the total.
const MIN_TICKS: f64 = 100.0;

pub fn of_point(results: &Results, workload: &Workload) -> Vec<Block> {
    let cells = ordered(results, workload);
    if cells.is_empty() {
        return vec![Block::List(caveats::of_point(results, workload))];
    }
    let tables = [
        Some(side_by_side(workload, &cells)),
        ratios(results, workload),
        shown(workload, &cells),
        stages(workload, &cells),
        Some(costs(&cells)),
        syscalls(&cells),
    ];
    let tables = tables
        .into_iter()
        .flatten()
        .chain(by_request(&cells))
        .chain(profile::tables(&cells));
    tables
        .map(Block::Table)
        .chain([Block::List(caveats::of_point(results, workload))])
        .collect()
}

/// The measured cells, by family.
pub fn ordered<'a>(results: &'a Results, workload: &'a Workload) -> Vec<&'a Cell> {
    let mut cells = results.measured(workload);
    cells.sort_by_key(|cell| cell.family);
    cells
}

pub fn row(cell: &Cell, fields: impl IntoIterator<Item = String>) -> Vec<String> {
    [cell.model.clone()].into_iter().chain(fields).collect()
}

pub fn errors(cell: &Cell) -> f64 {
    cell.summary
        .errors
        .values()
        .fold(0.0, |sum, &count| sum + count as f64)
}

fn refusals(cell: &Cell) -> f64 {
    let statuses = cell
        .rounds
        .iter()
        .flat_map(|round| &round.measurement.tally.statuses);
    statuses
        .filter(|(status, _)| stats::is_refusal(status))
        .fold(0.0, |sum, (_, &count)| sum + count as f64)
}

pub fn limit(cell: &Cell) -> Option<String> {
    cell.summary
        .limited_by
        .map(|limit| format!("{limit:?}").to_lowercase())
}

pub fn ticks(cell: &Cell) -> f64 {
    cell.total(|round| round.server.user_ticks as f64 + round.server.kernel_ticks as f64)
}

/// User and kernel microseconds per request: the exact total, split as the clock ticks fell.
pub fn cpu_split(cell: &Cell) -> Option<(f64, f64)> {
    let total = cell.summary.cpu_us_per_request?.value;
    let user = total * cell.total(|round| round.server.user_ticks as f64) / ticks(cell);
    (ticks(cell) >= MIN_TICKS).then_some((user, total - user))
}

pub fn switches(cell: &Cell) -> Option<f64> {
    cell.per_request(|round| Some(round.server.context_switches? as f64))
}

pub fn run_queue(cell: &Cell) -> Option<f64> {
    cell.per_request(|round| Some(round.server.run_queue_seconds? * 1e6))
}

pub fn most(cell: &Cell, of: impl Fn(&Costs) -> u64) -> Option<f64> {
    cell.rounds
        .iter()
        .map(|round| of(&round.server))
        .max()
        .map(|most| most as f64)
}

pub fn side_by_side(workload: &Workload, cells: &[&Cell]) -> Table {
    let mut rows = Vec::new();
    for family in cells.chunk_by(|a, b| a.family == b.family) {
        rows.push(vec![family[0].family.to_string()]);
        for cell in family {
            let (summary, latency) = (&cell.summary, &cell.summary.latency_us);
            let rate = if workload.slo.is_some() {
                summary.slo_rate
            } else {
                summary.rate
            };
            let times = [
                latency.p50,
                latency.p90,
                latency.p99,
                latency.p99_9,
                latency.max,
                summary.cpu_us_per_request.map(|cpu| cpu.value),
            ];
            let percent = |share: Option<f64>| {
                share.map_or(MISSING.to_owned(), |share| format!("{:.0}", share * 100.0))
            };
            let rest = [
                format!(
                    "{}/{}%",
                    percent(summary.server_busy),
                    percent(summary.load_busy)
                ),
                (errors(cell) + refusals(cell)).to_string(),
                limit(cell).unwrap_or(MISSING.to_owned()),
            ];
            let rate = optional(rate.map(|rate| rate.value), Unit::PerSecond).replace("/s", "");
            rows.push(row(
                cell,
                [rate]
                    .into_iter()
                    .chain(times.map(|time| optional(time, Unit::Micros)))
                    .chain(rest),
            ));
        }
    }
    Table::new(
        [
            "model",
            if workload.slo.is_some() {
                "held/s"
            } else {
                "req/s"
            },
            "p50",
            "p90",
            "p99",
            "p99.9",
            "max",
            "CPU",
            "busy",
            "errors",
            "limit",
        ],
        rows,
    )
}

/// What a comparison says of its first entry.
pub fn outcome(pair: &Comparison) -> &'static str {
    match pair.verdict {
        Verdict::A => "better",
        Verdict::B => "worse",
        Verdict::Tie => "tie",
        Verdict::Unclear => "unclear",
    }
}

pub fn ratios(results: &Results, workload: &Workload) -> Option<Table> {
    let here: Vec<_> = results
        .comparisons
        .iter()
        .filter(|pair| pair.point == workload.point)
        .collect();
    let cells = results.measured(workload);
    let judgeable = |metric: &Metric| {
        cells
            .iter()
            .any(|cell| metric.objection(workload, cell).is_none())
    };
    // Four columns fit a terminal; the results file has the rest.
    let metrics = stats::judged(workload).into_iter().filter(|metric| {
        *metric == workload.metric
            || metric.percentile() != Some(Percentile::P90) && judgeable(metric)
    });
    let metrics: Vec<_> = metrics
        .take(if workload.open_loop { 3 } else { 4 })
        .collect();
    let row = |(a, b, controlled): (&Cell, &Cell, bool)| {
        let field = |metric: &Metric| {
            let pair = here
                .iter()
                .find(|pair| pair.a == a.model && pair.b == b.model && pair.metric == *metric);
            pair.map_or(MISSING.to_owned(), |pair| {
                format!(
                    "{}x{} {}",
                    format::number(pair.ratio.value),
                    format::reach(pair.ratio),
                    outcome(pair)
                )
            })
        };
        [format!(
            "{} / {}{}",
            a.model,
            b.model,
            if controlled { " *" } else { "" }
        )]
        .into_iter()
        .chain(metrics.iter().map(field))
        .collect()
    };
    let header = ["ratio".to_owned()]
        .into_iter()
        .chain(metrics.iter().map(|metric| metric.label()));
    (!here.is_empty()).then(|| {
        Table::new(
            header,
            stats::verdict::pairs(workload, &cells).into_iter().map(row),
        )
    })
}

/// A figure with its interval, where it has one.
pub fn figure(metric: &Metric, workload: &Workload, cell: &Cell) -> String {
    let reach = Interval::of(&metric.values(workload, cell), ALPHA).map(format::reach);
    optional(metric.mean(workload, cell), metric.unit())
        + &reach.filter(|reach| reach != " ±0.0%").unwrap_or_default()
}

/// The point's own metric where the first table lacks it, and those that the scenario adds.
pub fn shown(workload: &Workload, cells: &[&Cell]) -> Option<Table> {
    let usual = ["rate", "cpu_us_per_request", "p50", "p90", "p99", "p99.9"];
    let own = Some(&workload.metric).filter(|name| !usual.contains(&name.to_string().as_str()));
    let names: Vec<_> = own.into_iter().chain(&workload.show).collect();
    let rows = cells
        .iter()
        .map(|cell| row(cell, names.iter().map(|name| figure(name, workload, cell))));
    (!names.is_empty()).then(|| {
        Table::new(
            ["per round".to_owned()]
                .into_iter()
                .chain(names.iter().map(|name| name.to_string().replace('_', " "))),
            rows,
        )
    })
}

/// Where the time went on the way, and how evenly the replies came.
pub fn stages(workload: &Workload, cells: &[&Cell]) -> Option<Table> {
    let column = |name: &str, field: &dyn Fn(&Cell) -> Option<String>| {
        let fields: Vec<_> = cells.iter().map(|cell| field(cell)).collect();
        fields
            .iter()
            .any(Option::is_some)
            .then(|| (name.to_owned(), fields))
    };
    let times = |histogram: ioduel_results::Histogram| {
        Some(format!(
            "{}/{}",
            format::value(histogram.micros_at(0.5)?, Unit::Micros),
            format::value(histogram.micros_at(0.99)?, Unit::Micros)
        ))
    };
    let per_second = |cell: &Cell| {
        let counts = || {
            cell.rounds
                .iter()
                .flat_map(|round| &round.measurement.tally.replies_per_second)
        };
        counts()
            .nth(1)
            .and_then(|_| Some(format!("{} to {}", counts().min()?, counts().max()?)))
    };
    let connect = column("connect", &|cell| {
        times(cell.pooled(|all| Some(&all.connect)))
    });
    let steadiness = column("replies each second", &per_second);
    if !workload.open_loop && connect.is_none() && steadiness.is_none() {
        return None;
    }
    let columns = [
        connect,
        column("first byte", &|cell| {
            times(cell.pooled(|all| Some(&all.first_byte)))
        }),
        column("total", &|cell| {
            times(cell.pooled(|all| Some(&all.latency)))
        }),
        column("load's own delay", &|cell| {
            times(cell.pooled(|all| Some(&all.lateness)))
        }),
        steadiness,
    ];
    let columns: Vec<_> = columns.into_iter().flatten().collect();
    let rows = cells.iter().enumerate().map(|(index, cell)| {
        row(
            cell,
            columns
                .iter()
                .map(|(_, fields)| fields[index].clone().unwrap_or(MISSING.to_owned())),
        )
    });
    Some(Table::new(
        ["p50/p99".to_owned()]
            .into_iter()
            .chain(columns.iter().map(|(name, _)| name.clone())),
        rows,
    ))
}

pub fn by_request(cells: &[&Cell]) -> Vec<Table> {
    let groups = cells[0].rounds[0]
        .measurement
        .tally
        .histograms
        .groups
        .keys();
    let table = |group: &String| {
        let rows = cells.iter().map(|cell| {
            let histogram = cell.pooled(|all| all.groups.get(group));
            row(
                cell,
                [histogram.len().to_string()].into_iter().chain(
                    [0.5, 0.9, 0.99, 0.999, 1.0]
                        .map(|quantile| optional(histogram.micros_at(quantile), Unit::Micros)),
                ),
            )
        });
        Table::new(
            [group, "requests", "p50", "p90", "p99", "p99.9", "max"],
            rows,
        )
    };
    groups.map(table).collect()
}

pub fn costs(cells: &[&Cell]) -> Table {
    let rows = cells.iter().map(|cell| {
        let (user, kernel) = cpu_split(cell).unzip();
        let whole = cell
            .summary
            .cpu_us_per_request
            .zip(cell.per_request(|round| {
                Some(
                    (round.measurement.tally.cpu_seconds - round.measurement.tally.spin_seconds)
                        * 1e6,
                )
            }));
        let count = |of: fn(&Costs) -> u64| {
            most(cell, of).map_or(MISSING.to_owned(), |count| count.to_string())
        };
        let busiest = cell.total(|round| round.server.busiest_thread())
            / cell.total(|round| round.server.cpu_seconds);
        let fields = [
            optional(user, Unit::Micros),
            optional(kernel, Unit::Micros),
            optional(
                whole.map(|(server, load)| server.value + load),
                Unit::Micros,
            ),
            optional(switches(cell), Unit::Number),
            optional(run_queue(cell), Unit::Micros),
            optional(most(cell, |spent| spent.peak_memory_bytes), Unit::Bytes),
            count(|spent| spent.threads),
            count(|spent| spent.io_uring_threads),
            if busiest > 0.0 {
                format!("{:.0}%", (busiest * 100.0).min(100.0))
            } else {
                MISSING.to_owned()
            },
        ];
        row(cell, fields)
    });
    Table::new(
        [
            "per request",
            "user",
            "kernel",
            "with load",
            "switches",
            "queued",
            "memory",
            "threads",
            "ring's",
            "busiest",
        ],
        rows,
    )
}

pub fn syscalls(cells: &[&Cell]) -> Option<Table> {
    let mut peaks = BTreeMap::<&str, f64>::new();
    for (name, &count) in cells.iter().flat_map(|cell| cell.syscalls.iter().flatten()) {
        let peak = peaks.entry(name).or_default();
        *peak = peak.max(count);
    }
    let mut names: Vec<_> = peaks
        .into_iter()
        .filter(|(_, peak)| *peak >= 0.005)
        .collect();
    names.sort_by(|a, b| b.1.total_cmp(&a.1));
    let mut width = 0;
    let names: Vec<_> = names
        .into_iter()
        .map(|(name, _)| name)
        .take_while(|name| {
            width += name.len().max(4) + 2;
            width < 70
        })
        .collect();
    let rows = cells.iter().map(|cell| {
        let named = names.iter().map(|name| {
            cell.syscalls
                .as_ref()
                .map(|calls| calls.get(*name).copied().unwrap_or(0.0))
        });
        let others = cell.syscalls.as_ref().map(|calls| {
            let unnamed = calls
                .iter()
                .filter(|(name, _)| !names.contains(&name.as_str()));
            unnamed.fold(0.0, |sum, (_, count)| sum + count)
        });
        row(
            cell,
            [cell.syscalls_per_request()]
                .into_iter()
                .chain(named)
                .chain([others])
                .map(|count| optional(count, Unit::Number)),
        )
    });
    cells.iter().any(|cell| cell.syscalls.is_some()).then(|| {
        Table::new(
            ["system calls", "all"]
                .iter()
                .chain(&names)
                .chain(&["others"]),
            rows,
        )
    })
}
