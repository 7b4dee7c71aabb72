//! What went wrong, or makes the figures mean something other than they seem to. Each kind gets one
//! sentence, however many entries and points it touched.

use std::fmt;

use ioduel_results::{Cell, Limit, Metric, Results, Times, Unit, Workload};

use super::wording::is_or_are;
use crate::format::{self, few};
use crate::reading::Pair;
use crate::{caveats, describe, figures, sweep};

/// One kind of trouble, with what the first entry that had it can say of it.
#[derive(PartialEq)]
enum Kind {
    Failed(String),
    /// It ran into a limit of ioduel's own.
    LimitReached(String),
    Faults(String),
    Skipped(String),
    Unavailable(String),
    /// The side that fell behind the offered rate.
    FellBehind(Limit),
    /// It kept up with the offered rate, with next to no time to spare.
    Strained,
    Pauses(String),
    /// Its verdict against the baseline was withheld, for a reason that no other kind gives.
    Withheld(String),
    /// It answered with this status, which is from 300 to 399.
    Redirects(u16),
    /// It closed connections that the load meant to keep, after about this many requests.
    Reconnects(u64),
    /// The mix held its latency target, and this kind of its requests did not.
    MissesTarget(String),
    CostsUnknown(String),
    /// The requests ask for a wait.
    Timers,
    /// The requests took this long while both sides were idle, and ask for no wait that we know of.
    Waits(String),
}

/// Looks for one kind of trouble in a cell.
type Check = fn(&Results, &Workload, &Cell) -> Option<Kind>;

/// In the order that their findings are told.
const CHECKS: [Check; 12] = [
    |_, _, cell| Some(Kind::Failed(format::shortened(cell.failure.as_ref()?))),
    |_, _, cell| cell.limit_reached.clone().map(Kind::LimitReached),
    |_, _, cell| {
        let is_own = cell.is_faulty() && cell.failure.is_none() && cell.limit_reached.is_none();
        is_own.then(|| {
            Kind::Faults(format::list(
                &cell.summary.faults[..cell.summary.faults.len().min(2)],
            ))
        })
    },
    |_, workload, cell| {
        workload
            .skipped
            .clone()
            .filter(|_| cell.failure.is_none())
            .map(Kind::Skipped)
    },
    |_, _, cell| {
        let status = cell
            .replies
            .iter()
            .map(|reply| reply.status)
            .find(|status| (300..400).contains(status));
        status.map(Kind::Redirects)
    },
    withheld,
    overload,
    |_, _, cell| cell.summary.pauses.map(format::pauses).map(Kind::Pauses),
    |_, workload, cell| reconnects(workload, cell),
    |_, workload, cell| misses_target(workload, cell),
    waits,
    |_, _, cell| cell.costs_unknown.clone().map(Kind::CostsUnknown),
];

pub struct Trouble<'a> {
    kind: Kind,
    /// The entries that had it, and the points at which they did, as a phrase.
    labels: Vec<&'a str>,
    place: String,
}

pub fn all(results: &Results) -> Vec<Trouble<'_>> {
    let cells: Vec<_> = results.shown_cells().collect();
    let mut troubles = Vec::new();
    for check in CHECKS {
        let found = cells.iter().filter_map(|&(workload, cell)| {
            Some((check(results, workload, cell)?, workload, cell))
        });
        let mut found: Vec<_> = found.collect();
        while !found.is_empty() {
            let (kind, workload, cell) = found.remove(0);
            let is_alike = |other: &Kind| match kind {
                Kind::FellBehind(_) | Kind::Redirects(_) | Kind::Withheld(_) => *other == kind,
                _ => std::mem::discriminant(other) == std::mem::discriminant(&kind),
            };
            let alike = found
                .extract_if(.., |(other, ..)| is_alike(other))
                .map(|(_, workload, cell)| (workload, cell));
            let (points, cells): (Vec<_>, Vec<_>) =
                [(workload, cell)].into_iter().chain(alike).unzip();
            let labels = format::distinct(cells.into_iter().map(|cell| cell.model.as_str()));
            troubles.push(Trouble {
                kind,
                labels,
                place: sweep::whereabouts(results, points),
            });
        }
    }
    let failures = troubles
        .iter()
        .take_while(|trouble| matches!(trouble.kind, Kind::Failed(_)))
        .count();
    troubles.splice(failures..failures, unavailable(results));
    troubles
}

impl fmt::Display for Trouble<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (all, first, place) = (few(&self.labels), self.labels[0], &self.place);
        let (is, also) = match &self.labels[1..] {
            [] => (is_or_are(1), String::new()),
            others => (is_or_are(2), format!(" The same goes for {}.", few(others))),
        };
        let bare = |why: &'_ str| why.trim_end_matches('.').to_owned();
        formatter.write_str(&match &self.kind {
            Kind::Failed(why) => format!("{first} failed{place}: {why}.{also}"),
            Kind::LimitReached(limit) => format!("A limit of ioduel's own held {all} back{place}, so there is no verdict: {limit}."),
            Kind::Faults(faults) => format!("{first} had {faults}{place}, so it wins nothing.{also}"),
            Kind::Skipped(why) => format!("Nothing was measured{place}: {why}."),
            Kind::Unavailable(why) => format!("{all} {is} unavailable{place}: {}.", bare(why)),
            Kind::FellBehind(Limit::Load) => format!("The load generator could not offer the rate to {all}{place}, so requests queued."),
            Kind::FellBehind(Limit::Upstream) => format!("The upstream could not answer at the offered rate through {all}{place}, so requests queued."),
            Kind::FellBehind(Limit::Disk) => format!("The disk could not answer at the offered rate through {all}{place}, so requests queued."),
            Kind::FellBehind(_) => format!("{all} could not keep up with the offered rate{place}, so requests queued."),
            Kind::Strained => format!("{all} could barely keep up with the offered rate{place}, so requests queued."),
            Kind::Pauses(pauses) => format!("{first} has pauses of its own{place}, which are not the machine's: about {pauses}.{also}"),
            Kind::Withheld(why) => format!("There is no verdict on {all}{place}: {}.", bare(why)),
            Kind::Redirects(status) => format!("What was measured of {all}{place} is a reply with status {status}, and not the page that it points to."),
            Kind::Reconnects(..=1) => format!("{first} closes its connection after each reply{place}, so it pays for a new one with every request.{also}"),
            Kind::Reconnects(count) => format!("{first} closes its connection after about {count} replies{place}, and pays for each new one.{also}"),
            Kind::MissesTarget(request) => format!("The mix as a whole holds the target{place}, but on {all} these requests miss it: {request}."),
            Kind::CostsUnknown(why) => format!("The CPU time and memory of {all} are unknown: {}.", bare(why)),
            Kind::Timers => format!("Timers decide the result{place}, not I/O: requests ask for a wait, and each server's timer runs late by its own amount."),
            Kind::Waits(time) => format!("Most requests took {time} or more{place} while both sides were mostly idle, so they wait for something. If that is a timer, timers decide the result, not I/O."),
        })
    }
}

/// The entries that cannot run here have no cells.
fn unavailable(results: &Results) -> Vec<Trouble<'_>> {
    let reasons = format::distinct(results.unavailable.iter().map(|missing| &missing.reason));
    let trouble = |reason: &String| {
        let missing = || {
            results
                .unavailable
                .iter()
                .filter(|missing| missing.reason == *reason)
        };
        let points = results
            .shown_points()
            .filter(|workload| missing().any(|missing| missing.is_at(workload)));
        Trouble {
            kind: Kind::Unavailable(reason.clone()),
            labels: missing().map(|missing| missing.model.as_str()).collect(),
            place: sweep::whereabouts(results, points),
        }
    };
    reasons.into_iter().map(trouble).collect()
}

fn withheld(results: &Results, workload: &Workload, cell: &Cell) -> Option<Kind> {
    let is_told = |cell: &Cell| {
        cell.is_faulty() || cell.summary.contention.is_some() || cell.limit_reached.is_some()
    };
    let pairs = Pair::with_baseline(results, workload, workload.judged_metric());
    let pair = pairs
        .iter()
        .find(|pair| pair.a.model == cell.model && !is_told(pair.a) && !is_told(pair.b))?;
    Some(Kind::Withheld(pair.withheld?.to_owned()))
}

fn overload(results: &Results, workload: &Workload, cell: &Cell) -> Option<Kind> {
    let limit = workload
        .offered_rate
        .and(cell.summary.bottleneck)
        .filter(|_| cell.summary.contention.is_none())?;
    // A server that spins is always busy, so the strain must show in its latency too.
    let is_slower = |factor: f64| {
        let means = results
            .cells_of(workload)
            .filter_map(|cell| cell.summary.latency_us.mean);
        cell.summary.latency_us.mean >= means.reduce(f64::min).map(|best| factor * best)
    };
    let is_nearly_full = figures::server_busy(cell).is_some_and(|busy| busy >= 0.9);
    match limit {
        Limit::Rate => (caveats::is_saturated(cell) && is_slower(1.5)
            || is_nearly_full && is_slower(4.0))
        .then_some(Kind::Strained),
        Limit::Load | Limit::Upstream | Limit::Disk => Some(Kind::FellBehind(limit)),
        _ => Some(Kind::FellBehind(Limit::Server)),
    }
}

/// An entry that needs far more new connections than the load asked for does more work for it.
fn reconnects(workload: &Workload, cell: &Cell) -> Option<Kind> {
    const NOTABLE: f64 = 0.02;
    let own = cell.connects_per_request().filter(|_| !cell.is_faulty())?;
    (own > 1.5 * workload.connects_per_request? + NOTABLE)
        .then(|| Kind::Reconnects(own.recip().round() as u64))
}

/// A target holds for a mix as a whole, so a rare kind of request may miss it at the rate held.
fn misses_target(workload: &Workload, cell: &Cell) -> Option<Kind> {
    let slo = workload
        .slo
        .as_ref()
        .filter(|_| cell.summary.slo_rate.is_some())?;
    let (limit, whole) = (
        slo.limit.0.as_secs_f64() * 1e6,
        cell.summary.latency_us.at(slo.percentile)?,
    );
    let miss = |group: &String| {
        let times = cell.pooled(|all| all.groups.get(group));
        let own = times.micros_at(slo.percentile.quantile())?;
        // The search forgives the machine's stalls, which make every kind of request late alike.
        let stands_out = whole <= limit || own > 2.0 * whole || times.micros_at(0.5)? > limit;
        (own > limit && stands_out).then(|| {
            format!(
                "\"{group}\" ({} of {})",
                slo.percentile,
                format::value(own, Unit::Micros)
            )
        })
    };
    let groups = cell
        .rounds
        .first()?
        .measurement
        .tally
        .histograms
        .groups
        .keys();
    Some(few(groups.filter_map(miss)))
        .filter(|misses| !misses.is_empty())
        .map(Kind::MissesTarget)
}

/// Whether the point is judged by how long requests take, and they take long for a timer's sake.
fn waits(results: &Results, workload: &Workload, cell: &Cell) -> Option<Kind> {
    let is_timed = match workload.judged_metric() {
        Metric::Latency(Times::Late, _) => false,
        Metric::Latency(..) | Metric::SloRate => true,
        Metric::Rate => cell
            .summary
            .bottleneck
            .is_none_or(|limit| limit == Limit::Neither),
        _ => false,
    };
    if !is_timed || cell.rounds.is_empty() {
        return None;
    }
    if workload.uses_timers || workload.sleep_millis.is_some() {
        return workload
            .sleep_millis
            .is_none_or(|millis| millis > 0.0)
            .then_some(Kind::Timers);
    }
    let is_loopback = describe::fact(&results.environment.facts, "network") == Some("loopback");
    if !is_loopback
        || workload.upstream.is_some()
        || workload.subscribers > 0
        || workload.waits_for_disk()
    {
        return None;
    }
    let each: Option<Vec<_>> = results
        .measured(workload)
        .into_iter()
        .map(idle_wait)
        .collect();
    Some(Kind::Waits(format::rough(
        each?.into_iter().reduce(f64::min)?,
        Unit::Micros,
    )))
}

/// A user's handler does not say that it waits. It shows in slow replies while both sides idle.
fn idle_wait(cell: &Cell) -> Option<f64> {
    const LONG_MICROS: f64 = 500.0;
    let late = cell
        .rounds
        .first()?
        .measurement
        .lateness_us
        .as_ref()
        .and_then(|late| late.p50);
    let wait = cell.summary.latency_us.p50? - late.unwrap_or(0.0);
    // A server that queues for a CPU is not idle, however little it gets to run.
    let queued = cell.total(|round| round.server.run_queue_seconds.unwrap_or(0.0));
    let is_idle = figures::server_busy(cell)? < 0.5
        && cell.summary.load_busy? < 0.5
        && cell.summary.contention.is_none()
        && queued < 0.1 * cell.total(|round| round.measurement.tally.seconds);
    (is_idle && wait >= LONG_MICROS.max(4.0 * figures::cpu(cell)?) && !cell.is_faulty())
        .then_some(wait)
}
