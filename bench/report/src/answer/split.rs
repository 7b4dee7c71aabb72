//! What a mirrored external would save on another runtime, and what its CPU time goes to.

use std::collections::BTreeMap;
use std::fmt;

use ioduel_results::{Cell, Interval, Metric, Results, Unit, Workload};

use super::scope::Scope;
use crate::{figures, format};

/// With this many more system calls a request than its mirror, or this many more that send, a
/// service has I/O that the mirror does not stand for.
const MORE_CALLS: f64 = 1.5;
const MORE_SENDS: f64 = 0.25;
const SENDS: [&str; 7] = [
    "sendto", "sendmsg", "write", "writev", "pwrite64", "sendfile", "connect",
];
/// Where calls cannot be counted, the same is assumed if the service's extra time in the kernel is
/// this share of all its time.
const MORE_KERNEL: f64 = 0.15;

pub struct Split<'a> {
    pub scope: Scope<'a>,
    label: &'a str,
    /// `None` if the service and its mirror could not be compared.
    figures: Option<Figures<'a>>,
}

struct Figures<'a> {
    service: &'a Cell,
    floor: &'a Cell,
    best: &'a Cell,
    /// The service's CPU per request, in microseconds.
    whole: f64,
    io_share: Interval,
    saving: Interval,
}

impl<'a> Split<'a> {
    /// One for each mirrored point that was measured. Those below full load come first, since that
    /// is where services run.
    pub fn all(results: &'a Results) -> Vec<Self> {
        let mut points = Vec::from_iter(results.shown_points());
        points.sort_by_key(|workload| !workload.open_loop);
        let split = |workload: &'a Workload| {
            Some(Self {
                label: &workload.mirror.as_ref()?.of,
                scope: Scope {
                    results,
                    points: vec![workload],
                    metric: Metric::Cpu,
                    context: None,
                },
                figures: Figures::of(results, workload),
            })
        };
        points
            .into_iter()
            .filter(|workload| !results.measured(workload).is_empty())
            .filter_map(split)
            .collect()
    }
}

impl<'a> Figures<'a> {
    fn of(results: &'a Results, workload: &'a Workload) -> Option<Self> {
        let (mirror, cell) = (workload.mirror.as_ref()?, |label| {
            results.cell(workload, label)
        });
        let service = cell(&mirror.of)?;
        Some(Self {
            service,
            floor: cell(&mirror.floor)?,
            best: cell(&mirror.best)?,
            whole: figures::cpu(service)?,
            io_share: mirror.io_share?,
            saving: mirror.saving?,
        })
    }

    /// What the move would do to the service's CPU time. Unless `is_bound`, it may do more.
    fn outcome(&self, is_bound: bool) -> String {
        let (saving, share) = (self.saving, format::share);
        let (at_most, limits) = match is_bound {
            true => ("at most ", ""),
            false => (
                "",
                " on its requests and replies, and perhaps more on its other I/O",
            ),
        };
        match saving.bounds() {
            None => format!(
                "may save {} of its CPU{limits}, though one round gives no range",
                share(saving.value.max(0.0))
            ),
            // No move can save more than receiving and sending take.
            Some((_, high)) if high > self.io_share.value => {
                "has an effect on its CPU that this run is too short to measure".to_owned()
            }
            Some((low, high)) if low > 0.0 => {
                format!(
                    "would save {at_most}{} of its CPU ({} to {}){limits}",
                    share(saving.value),
                    share(low),
                    share(high)
                )
            }
            Some((low, high)) if high < 0.0 => format!(
                "{}would add {} to its CPU ({} to {}){}",
                if is_bound { "would not pay: it " } else { "" },
                share(saving.value),
                share(high),
                share(low),
                if is_bound {
                    ""
                } else {
                    " on its requests and replies, but may save on its other I/O"
                }
            ),
            Some((_, high)) => format!(
                "would save between nothing and {} of its CPU{limits}",
                share(high)
            ),
        }
    }

    /// The sentences on what the CPU time goes to.
    fn account(&self, is_bound: bool) -> String {
        // From the figures as they are printed, so that the reader's arithmetic agrees.
        let scale = if self.whole < 20.0 { 10.0 } else { 1.0 };
        let micros = |share: f64| (share * self.whole * scale).round() / scale;
        let (whole, io) = (micros(1.0), micros(self.io_share.value));
        let floor = &self.floor.model;
        let cheapest = match &self.best.model {
            best if best == floor => String::new(),
            best => format!(
                ", and the cheapest other runtime, {best}, does that in {}",
                micros(self.io_share.value - self.saving.value)
            ),
        };
        if io >= whole {
            return format!(
                "Its {whole} µs a request are no more than the {io} that receiving and sending take on {floor}{cheapest}."
            );
        }
        let rest = ((whole - io) * scale).round() / scale;
        let own = if is_bound {
            "its framework and its handler"
        } else {
            "its framework, its handler and its other I/O"
        };
        format!(
            "Of its {whole} µs a request, {io} are receiving and sending on {floor}{cheapest}. The remaining {rest} of the {whole} are {own}."
        )
    }

    /// The sentence on the service's I/O that its mirror does not do, if it has any.
    fn other_io(&self) -> Option<String> {
        let kernel = |cell| Some(figures::cpu_split(cell)?.1);
        let more_kernel = kernel(self.service)
            .zip(kernel(self.floor))
            .map(|(own, mirror)| own - mirror);
        let price = more_kernel.filter(|&micros| micros > 0.0).map(|micros| {
            format!(
                "{} more in the kernel, {} of its CPU",
                format::rough(micros, Unit::Micros),
                format::share(micros / self.whole)
            )
        });
        let Some((own, mirror)) = self
            .service
            .syscalls
            .as_ref()
            .zip(self.floor.syscalls.as_ref())
        else {
            return price.filter(|_| more_kernel >= Some(MORE_KERNEL * self.whole)).map(|price| {
                format!("It spends {price}, so it makes system calls that its mirror does not; run as root to count them.")
            });
        };
        let more = |counts: fn(&str) -> bool| {
            let sum = |calls: &BTreeMap<String, f64>| {
                calls
                    .iter()
                    .filter(|(name, _)| counts(name))
                    .map(|(_, count)| count)
                    .sum::<f64>()
            };
            sum(own) - sum(mirror)
        };
        // How often a server waits follows from how busy it is, and not from its I/O.
        let calls = more(|name| {
            !name.contains("poll") && !name.contains("select") && name != "io_uring_enter"
        });
        let sends = more(|name| SENDS.contains(&name));
        if calls < MORE_CALLS && sends < MORE_SENDS {
            return None;
        }
        let purpose = match sends >= MORE_SENDS {
            true => {
                format!(", {sends:.1} of them to send or write, as for a call to another server")
            }
            false => String::new(),
        };
        let price = price
            .map(|price| format!(" It spends {price}."))
            .unwrap_or_default();
        Some(format!(
            "It makes {:.1} more system calls a request than its mirror{purpose}.{price}",
            calls.max(sends)
        ))
    }
}

impl fmt::Display for Split<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { scope, label, .. } = self;
        let when = scope.when(scope.points.iter().copied());
        let Some(figures) = &self.figures else {
            let words = format!(
                "{when}, this run cannot tell what {label} would save, as it could not be compared with its mirror"
            );
            return formatter.write_str(&scope.sentence(&words));
        };
        let (floor, best, other_io) = (figures.floor, figures.best, figures.other_io());
        let change = match best.uses_ring() && !floor.uses_ring() {
            true => "to io_uring".to_owned(),
            false => format!("from {} to {}", floor.model, best.model),
        };
        let first = match best.model == floor.model {
            true => format!(
                "{when}, receiving and sending take {} of {label}'s CPU",
                format::share(figures.io_share.value.min(1.0))
            ),
            false => format!(
                "{when}, moving {label} {change} {}",
                figures.outcome(other_io.is_none())
            ),
        };
        let uncounted = (other_io.is_none() && figures.service.syscalls.is_none()).then(|| {
            "That holds if it makes no calls or reads of its own, which only root can count."
                .to_owned()
        });
        let sentences = [
            Some(scope.sentence(&first)),
            Some(figures.account(other_io.is_none())),
            other_io,
            uncounted,
        ];
        formatter.write_str(&Vec::from_iter(sentences.into_iter().flatten()).join(" "))
    }
}
