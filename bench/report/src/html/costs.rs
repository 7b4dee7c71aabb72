//! What a request costs, as a bar for each entry.

use ioduel_results::{Metric, PARTS, PointView, Unit, Workload, format};
use maud::Markup;

use super::bars::{self, Bar, Bars, Shape};
use super::scale::Kind;
use super::view::{self, Group, POINT_COLOURS, View};
use crate::profile;

/// Cool for the kernel's parts and warm for the user's, in the order of [`PARTS`].
const PART_COLOURS: [&str; PARTS.len()] = [
    "#1f77c9", "#56b4e9", "#7b6ee6", "#009e73", "#62c46f", "#8a94a0", "#d55e00", "#e6a800",
    "#cc79a7",
];

fn micros(amount: f64) -> String {
    format::value(amount, Unit::Micros)
}

/// The cost that a point is about: a delivery's, a read's, or else a request's.
fn metric(point: &Workload) -> &'static Metric {
    if point.subscribers > 0 {
        &Metric::CpuPerDelivery
    } else if point.metric == Metric::CpuPerRead {
        &Metric::CpuPerRead
    } else {
        &Metric::Cpu
    }
}

pub fn cpu(view: &View<'_>, group: &Group<'_>) -> Markup {
    const NOTE: &str = "The server's own time. The darker part was in user space, and the rest in the \
        kernel. A grey bar had too few clock ticks to be split.";
    let chart = |points: Vec<PointView<'_>>| {
        let (metric, names) = (metric(points[0].workload), view::names(&points));
        let rows = view.rows(&points, |index, entry| {
            let (total, [dark, pale]) = (entry.summary.figure(metric)?.value, POINT_COLOURS[index]);
            let usage = &entry.summary.usage;
            let user = (usage.user_us.zip(usage.kernel_us))
                .map(|(user, kernel)| total * user / (user + kernel));
            let split = user
                .map(|user| format!("; user {}, kernel {}", micros(user), micros(total - user)));
            Some(Bar {
                shape: Shape::Stack(match user {
                    Some(user) => vec![(user, dark), (total - user, pale)],
                    None => vec![(total, "var(--rule)")],
                }),
                columns: [micros(total), String::new()],
                details: vec![(
                    names[index].clone(),
                    micros(total) + &split.unwrap_or_default(),
                )],
                ..Bar::default()
            })
        });
        Bars {
            rows,
            ..view::chart(&points, &metric.label(), NOTE)
        }
    };
    bars::draw(
        Kind::Linear(Unit::Micros),
        group.charts().into_iter().map(chart),
    )
}

pub fn syscalls(view: &View<'_>, group: &Group<'_>) -> Markup {
    const NOTE: &str = "Counted in a turn that was not scored. Fewer calls need not use less CPU, as one call \
        into io_uring can do the work of many.";
    let chart = |points: Vec<PointView<'_>>| {
        let names = view::names(&points);
        let rows = view.rows(&points, |index, entry| {
            let total = entry.summary.usage.syscalls?;
            let mut calls = Vec::from_iter(entry.cell.syscalls.as_ref()?);
            calls.sort_by(|a, b| b.1.total_cmp(a.1));
            let commonest = calls
                .iter()
                .take(4)
                .map(|(name, count)| format!("{} {name}", format::number(**count)));
            Some(Bar {
                shape: Shape::Value(total, None),
                colour: POINT_COLOURS[index][0],
                columns: [format::number(total), String::new()],
                details: vec![(names[index].clone(), Vec::from_iter(commonest).join(", "))],
                ..Bar::default()
            })
        });
        Bars {
            rows,
            ..view::chart(&points, "system calls per request", NOTE)
        }
    };
    bars::draw(
        Kind::Linear(Unit::Number),
        group.charts().into_iter().map(chart),
    )
}

/// A chart for each point, since here the colours stand for the parts of the system.
pub fn profiles(view: &View<'_>, group: &Group<'_>) -> Markup {
    const NOTE: &str =
        "Each entry's CPU time per request, divided as the samples of its profile fell.";
    let chart = |point: PointView<'_>| {
        let rows = view.rows(&[point], |_, entry| {
            let time = |part| profile::micros(entry, entry.cell.profile.as_ref()?.share(part)?);
            let times: Vec<f64> = PARTS.into_iter().map(time).collect::<Option<_>>()?;
            let details = PARTS
                .iter()
                .zip(&times)
                .map(|(part, &time)| (part.to_string(), micros(time)));
            Some(Bar {
                columns: [micros(times.iter().sum()), String::new()],
                details: details.collect(),
                shape: Shape::Stack(times.into_iter().zip(PART_COLOURS).collect()),
                ..Bar::default()
            })
        });
        Bars {
            legend: PARTS
                .map(str::to_owned)
                .into_iter()
                .zip(PART_COLOURS)
                .collect(),
            rows,
            ..view::chart(&[point], "where the CPU time goes", NOTE)
        }
    };
    bars::draw(
        Kind::Linear(Unit::Micros),
        group.series.concat().into_iter().map(chart),
    )
}
