//! What a request costs, as a bar for each entry.

use ioduel_results::{Metric, PARTS, PointView, Unit, Workload, format, naming};

use super::bars::{self, Bar, Piece};
use super::frame::{Chart, RULE};
use super::looks::Look;
use super::scale::Kind;
use super::view::{self, View};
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

/// A chart's title, with the name of its points unless it shows them all.
fn title(view: &View<'_>, subject: &str, points: &[PointView<'_>]) -> String {
    if points.len() == view.results.points().len() {
        return subject.to_owned();
    }
    format!("{subject} {}", naming::points(points))
}

pub fn cpu(view: &View<'_>, points: &[PointView<'_>]) -> Option<Chart> {
    const NOTE: &str = "The darker part of a bar is time in user space, and the rest is in the kernel. \
        A grey bar had too few clock ticks to be split.";
    let metric = metric(points[0].workload);
    let groups = view.bars(points, |entry, look| {
        let (total, usage) = (entry.summary.figure(metric)?.value, &entry.summary.usage);
        let mut bar = Bar::new(look, micros(total));
        if let Some((user, kernel)) = usage.user_us.zip(usage.kernel_us) {
            let user = total * user / (user + kernel);
            let kernel = Piece {
                is_pale: true,
                ..Piece::solid(total - user, look.colour)
            };
            bar.details = Some(format!(
                "user {}, kernel {}",
                micros(user),
                micros(kernel.length)
            ));
            bar.pieces = vec![Piece::solid(user, look.colour), kernel];
        } else {
            bar.pieces = vec![Piece::solid(total, RULE)];
        }
        Some(bar)
    });
    let subject = format!("user and kernel {}", metric.label());
    let caption = view.caption(&title(view, &subject, points), view::workload(points), NOTE);
    bars::draw(&caption, Kind::Linear(Unit::Micros), &[], &groups)
}

pub fn syscalls(view: &View<'_>, points: &[PointView<'_>]) -> Option<Chart> {
    const NOTE: &str = "Counted in a turn that was not scored. Fewer calls need not use less CPU, as one call \
        into io_uring can do the work of many.";
    let groups = view.bars(points, |entry, look| {
        let total = entry.summary.usage.syscalls?;
        let mut calls: Vec<_> = entry.cell.syscalls.as_ref()?.iter().collect();
        calls.sort_by(|a, b| b.1.total_cmp(a.1));
        let commonest = (calls.iter().take(4))
            .map(|(name, count)| format!("{} {name}", format::number(**count)));
        Some(Bar {
            pieces: vec![Piece::solid(total, look.colour)],
            details: Some(commonest.collect::<Vec<_>>().join(", ")),
            ..Bar::new(look, format::number(total))
        })
    });
    let title = title(view, "system calls per request", points);
    let caption = view.caption(&title, view::workload(points), NOTE);
    bars::draw(&caption, Kind::Linear(Unit::Number), &[], &groups)
}

/// Here the colours stand for the parts of the system.
pub fn profile(view: &View<'_>, point: PointView<'_>) -> Option<Chart> {
    const NOTE: &str =
        "Each entry's CPU time per request, divided as the samples of its profile fell.";
    let groups = view.bars(&[point], |entry, look| {
        let time = |part| profile::micros(entry, entry.cell.profile.as_ref()?.share(part)?);
        let times: Vec<f64> = PARTS.into_iter().map(time).collect::<Option<_>>()?;
        let details =
            (PARTS.iter().zip(&times)).map(|(part, &time)| format!("{part} {}", micros(time)));
        let pieces = times.iter().zip(PART_COLOURS);
        Some(Bar {
            pieces: pieces
                .map(|(&time, colour)| Piece::solid(time, colour))
                .collect(),
            details: Some(details.collect::<Vec<_>>().join(", ")),
            ..Bar::new(look, micros(times.iter().sum()))
        })
    });
    let legend = PARTS.into_iter().zip(PART_COLOURS);
    let legend: Vec<_> = legend
        .map(|(part, colour)| Look::plain(part, colour))
        .collect();
    let title = title(view, "where the CPU time goes", &[point]);
    let caption = view.caption(&title, naming::title(point), NOTE);
    bars::draw(&caption, Kind::Linear(Unit::Micros), &legend, &groups)
}
