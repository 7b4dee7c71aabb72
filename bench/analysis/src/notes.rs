//! Finds what went wrong in a run, or what makes its figures mean something other than they seem to.

use ioduel_results::{
    CellView, Limit, Measurements, Metric, Note, Plan, PointView, Problem, Table, Times, Unit,
    Verdict, format, naming,
};

use crate::estimate;
use crate::figure::{self, tallies};
use crate::{agreement, comparison, mirror};

/// Every note on a run, each for at most one entry and one point.
pub fn of_run(
    plan: &Plan,
    measurements: &Measurements,
    points: &[PointView<'_>],
    tables: &[Table],
) -> Vec<Note> {
    let mut notes = Vec::new();
    for &point in points {
        for entry in point.cells() {
            let problems = of_cell(plan, measurements, entry).into_iter().flatten();
            notes.extend(problems.map(|problem| Note::of_cell(entry, problem)));
        }
        let is_in = |table: &&Table| table.columns.iter().any(|column| column.id == point.id);
        let metrics: Vec<_> = tables
            .iter()
            .filter(is_in)
            .map(|table| &table.metric)
            .collect();
        let problems = of_point(measurements, point, &metrics)
            .into_iter()
            .flatten();
        notes.extend(problems.map(|problem| Note::of_point(point.id, problem)));
    }
    notes.extend(of_tables(plan, points, tables));
    let problems = of_whole_run(measurements, points).into_iter().flatten();
    let reported = measurements.notes.iter().cloned().map(Problem::Reported);
    notes.extend(reported.chain(problems).map(Note::of_run));
    notes
}

/// What bars the entry from winning, if anything does.
pub fn fault(entry: CellView<'_>) -> Option<Problem> {
    match (&entry.cell.failure, &entry.cell.limit_reached) {
        (Some(failure), _) => Some(Problem::Failed(failure.clone())),
        _ if !entry.is_faulty() => None,
        (_, Some(limit)) => Some(Problem::LimitReached(limit.clone())),
        _ => Some(Problem::Errors(format::few(&entry.summary.faults))),
    }
}

/// Whether the entry's only errors are the requests that it was too far behind to be sent.
fn is_only_overloaded(entry: CellView<'_>) -> bool {
    let summary = entry.summary;
    entry.is_overloaded() && summary.faults.len() == 1 && summary.errors.contains_key("unsent")
}

fn of_cell(plan: &Plan, measurements: &Measurements, entry: CellView<'_>) -> Vec<Option<Problem>> {
    let (point, cell, summary) = (entry.point, entry.cell, entry.summary);
    let baseline =
        (point.baseline()).filter(|other| entry.is_measured() && other.label() != entry.label());
    let mut statuses = cell.replies.iter().map(|reply| reply.status);
    // A scenario that names its pairs, or asks about peers, means to compare unlike servers.
    let mut questions = plan.scenario.questions.iter();
    let is_unmirrored = cell.is_external()
        && entry.is_measured()
        && point.workload.mirror.is_none()
        && point
            .measured()
            .iter()
            .any(|other| !other.cell.is_external())
        && !questions.any(|question| question.change.is_some() || question.peers.is_some());
    let missed_rate_by = (point.record.offered_rate.and(summary.bottleneck))
        .filter(|limit| matches!(limit, Limit::Load | Limit::Upstream));
    let closed_idle = tallies(cell).any(|tally| {
        tally
            .idle_open
            .is_some_and(|open| open < point.workload.idle)
    });
    vec![
        fault(entry).filter(|_| !is_only_overloaded(entry)),
        cell.unavailable.clone().map(Problem::Unavailable),
        cell.limit_reached.clone().map(Problem::LimitReached),
        summary.contention.map(Problem::Disturbed),
        baseline.and_then(|baseline| agreement::difference(entry, baseline)),
        entry.is_overloaded().then(|| match summary.rate {
            Some(rate) if cell.is_external() => Problem::BeyondPeak(rate.value),
            _ => Problem::Overloaded,
        }),
        missed_rate_by.map(Problem::RateLimited),
        statuses
            .find(|status| (300..400).contains(status))
            .map(Problem::Redirected),
        reconnects(entry),
        misses_target(entry),
        cell.costs_unknown.clone().map(Problem::CostsUnknown),
        is_unmirrored.then_some(Problem::NotMirrored),
        (point.workload.mirror.as_ref())
            .filter(|_| !cell.is_external())
            .map(|roles| Problem::Mirrors(roles.of.clone())),
        mirror::other_syscalls(entry),
        (!cell.missing_features.is_empty())
            .then(|| Problem::MissingFeatures(cell.missing_features.clone())),
        cell.build
            .as_ref()
            .map(|build| other_build(measurements, build)),
        closed_idle.then_some(Problem::ClosedIdleConnections),
        (cell.rounds.iter().any(|round| round.server.paused))
            .then_some(Problem::PausedBetweenTurns),
    ]
}

/// `metrics` are those of the tables that hold the point.
fn of_point(
    measurements: &Measurements,
    point: PointView<'_>,
    metrics: &[&Metric],
) -> [Option<Problem>; 8] {
    let (workload, record) = (point.workload, point.record);
    let shows_time = metrics.iter().any(|metric| match metric {
        Metric::Latency(Times::Late, _) => false,
        Metric::Rate => (point.cells()).all(|entry| {
            entry
                .summary
                .bottleneck
                .is_none_or(|limit| limit == Limit::Neither)
        }),
        Metric::Latency(..) | Metric::SloRate => true,
        _ => false,
    });
    // Elsewhere, the title of the table of percentiles says that they are of all turns.
    let is_pooled = point.analysis.undisturbed_share.is_none()
        && point.measured().iter().any(|entry| !entry.is_overloaded())
        && (metrics.iter()).any(|metric| matches!(metric, Metric::Latency(Times::Undisturbed, _)));
    let shows_more_than_cpu = metrics.iter().any(|metric| !metric.is_cpu_time());
    [
        record.skipped.clone().map(Problem::Skipped),
        is_pooled.then_some(Problem::TooFewUndisturbed),
        (workload.crosses_network && metrics.iter().any(|metric| metric.is_cpu_time()))
            .then_some(Problem::CpuOverNetwork),
        shows_time.then(|| waiting(measurements, point)).flatten(),
        (shows_more_than_cpu && workload.upstream_shares_load_cores())
            .then_some(Problem::SharedUpstreamCore),
        (workload.slo.is_some() && record.cells.len() > 1).then_some(Problem::OwnRates),
        drift(point).map(Problem::Drift),
        estimate::median(record.bare_sync_us.iter().copied()).map(Problem::BareSync),
    ]
}

/// Why differences in the tables have no verdict, or are only bounds.
fn of_tables(plan: &Plan, points: &[PointView<'_>], tables: &[Table]) -> Vec<Note> {
    let mut notes = Vec::new();
    for (id, pair) in tables.iter().flat_map(Table::differences) {
        let winner = if pair.verdict == Verdict::A {
            &pair.a
        } else {
            &pair.b
        };
        let winner =
            (points.iter().find(|point| point.id == id)).and_then(|point| point.cell(winner));
        if let Some(winner) = winner.filter(|_| pair.bound) {
            let limit = comparison::outside_limit(&pair.metric, winner);
            let limit = limit
                .filter(|&limit| limit == Limit::Upstream)
                .unwrap_or(Limit::Load);
            notes.push(Note::of_cell(winner, Problem::RateLimited(limit)));
        }
        notes.extend(pair.withheld.clone());
    }
    let unresolved = (tables.iter().flat_map(Table::differences))
        .find(|(_, pair)| pair.verdict == Verdict::Unclear && pair.withheld.is_none());
    notes.extend(unresolved.map(|(id, pair)| {
        let has_fixed_rounds = plan.scenario.has_fixed_rounds(&plan.points[id].part);
        Note::of_run(match pair.ratio.bounds() {
            Some(_) => Problem::Unresolved { has_fixed_rounds },
            None => Problem::OneRound,
        })
    }));
    notes
}

fn of_whole_run(measurements: &Measurements, points: &[PointView<'_>]) -> [Option<Problem>; 8] {
    let cells = || points.iter().flat_map(|point| &point.record.cells);
    let patched = own_versions(measurements)
        .into_iter()
        .filter(|version| version.contains('('));
    let patched = format::list(&patched.collect::<Vec<_>>());
    let timed_rounds = cells().filter(|cell| cell.costs_unknown.is_none());
    let mut timed_rounds = timed_rounds.flat_map(|cell| &cell.rounds);
    let mut profiles = cells().filter_map(|cell| cell.profile.as_ref());
    [
        (!measurements.finished).then_some(Problem::Unfinished),
        (!patched.is_empty()).then_some(Problem::PatchedCrates(patched)),
        (measurements.redone_rounds > 0).then_some(Problem::Suspended(measurements.redone_rounds)),
        timed_rounds
            .any(|round| !round.server.exact_clock)
            .then_some(Problem::InexactClock),
        measurements
            .environment
            .is_loopback()
            .then_some(Problem::Loopback),
        (points.iter().all(|point| point.workload.server_cpus == 1))
            .then_some(Problem::OneServerCore),
        cells()
            .any(|cell| cell.tls.is_some() && !cell.is_external())
            .then_some(Problem::SharedTls),
        profiles
            .any(|profile| !profile.sees_kernel())
            .then_some(Problem::UserOnlyProfiles),
    ]
}

/// Sorts the notes by importance, and joins those that say the same. Entries share a note only if
/// they had exactly the same problem at exactly the same points.
pub fn merge(mut found: Vec<Note>, points: &[PointView<'_>]) -> Vec<Note> {
    // A disturbance is the machine's and not an entry's, so only the worst is reported.
    let disturbances = found.extract_if(.., |note| matches!(note.problem, Problem::Disturbed(_)));
    let share = |note: &Note| match note.problem {
        Problem::Disturbed(contention) => contention.side_and_share().1,
        _ => 0.0,
    };
    let worst = disturbances.max_by(|a, b| share(a).total_cmp(&share(b)));
    found.extend(worst.map(|worst| Note::of_run(worst.problem)));

    // A gate's reason says the same as the note on the errors themselves.
    let failing = found
        .iter()
        .filter(|note| matches!(note.problem, Problem::FailedRequests(_)));
    let failing: Vec<_> = failing.flat_map(|note| note.entries.clone()).collect();
    found.retain(|note| {
        !matches!(
            note.problem,
            Problem::Errors(_) | Problem::DifferentReplies(_)
        ) || note.entries.iter().any(|label| !failing.contains(label))
    });

    let mut by_entry: Vec<Note> = Vec::new();
    for note in found {
        let mut earlier = by_entry.iter_mut();
        match earlier.find(|other| other.entries == note.entries && other.problem == note.problem) {
            Some(other) => other.points.extend(note.points),
            None => by_entry.push(note),
        }
    }
    let mut merged: Vec<Note> = Vec::new();
    for mut note in by_entry {
        note.points.sort_unstable();
        note.points.dedup();
        let mut earlier = merged.iter_mut();
        match earlier.find(|other| other.points == note.points && other.problem == note.problem) {
            Some(other) => other.entries.extend(note.entries),
            None => merged.push(note),
        }
    }
    for note in &mut merged {
        let own = points
            .iter()
            .filter(|point| note.points.contains(&point.id));
        let own: Vec<_> = own.copied().collect();
        if own.len() < points.len() {
            note.place = naming::points(&own);
        }
    }
    merged.sort_by_key(|note| note.problem.importance());
    merged
}

/// The items of a list of versions, as `ioduel --version` prints it.
fn versions(text: &str) -> Vec<String> {
    text.split([',', ';'])
        .map(|item| item.trim().to_owned())
        .filter(|item| !item.is_empty())
        .collect()
}

fn own_versions(measurements: &Measurements) -> Vec<String> {
    let fact = |name| measurements.environment.fact(name).unwrap_or_default();
    let (ioduel, crates, profile) = (fact("ioduel"), fact("crates"), fact("profile"));
    versions(&format!("ioduel {ioduel}; {crates}; {profile}"))
}

fn other_build(measurements: &Measurements, build: &str) -> Problem {
    let (ours, theirs) = (own_versions(measurements), versions(build));
    let different: Vec<_> = theirs
        .iter()
        .filter(|version| !ours.contains(version))
        .collect();
    Problem::OtherBuild(match different[..] {
        [] if ours.iter().all(|version| theirs.contains(version)) => {
            "the same versions as this one".to_owned()
        }
        [] => {
            let unlisted = ours.iter().filter(|version| !theirs.contains(version));
            format!(
                "the same versions, but does not list {}",
                format::few(unlisted)
            )
        }
        _ => format::list(&different),
    })
}

/// An entry that needs far more new connections than the load asked for does more work.
fn reconnects(entry: CellView<'_>) -> Option<Problem> {
    const NOTABLE: f64 = 0.02;
    let own = figure::per_request(entry.cell, |round| {
        Some(round.measurement.tally.connects as f64)
    })?;
    (!entry.is_faulty() && own > 1.5 * entry.point.workload.connects_per_request? + NOTABLE)
        .then(|| Problem::Reconnects(own.recip().round().max(1.0) as u64))
}

/// A target holds for a mix as a whole, so a rare kind of request may miss it at the rate held.
fn misses_target(entry: CellView<'_>) -> Option<Problem> {
    let summary = entry.summary;
    let slo = (entry.point.workload.slo.as_ref()).filter(|_| summary.slo_rate.is_some())?;
    let limit = slo.limit.0.as_secs_f64() * 1e6;
    let whole = summary.latency_us.at(slo.percentile)?;
    let misses = summary
        .readings
        .distributions
        .iter()
        .filter_map(|(times, percentiles)| {
            let (Times::Request(name), Some(own)) = (times, percentiles.at(slo.percentile)) else {
                return None;
            };
            // The search leaves out the machine's stalls, which make every kind of request late alike.
            let stands_out = whole <= limit || own > 2.0 * whole || percentiles.p50? > limit;
            let time = format::value(own, Unit::Micros);
            (own > limit && stands_out)
                .then(|| format!("\"{name}\" ({} of {time})", slo.percentile))
        });
    Some(format::few(misses))
        .filter(|misses| !misses.is_empty())
        .map(Problem::MissesTarget)
}

/// Whether the requests wait for a timer, or seem to.
fn waiting(measurements: &Measurements, point: PointView<'_>) -> Option<Problem> {
    let workload = point.workload;
    if workload.uses_timers || workload.sleep_millis.is_some() {
        return (workload.sleep_millis != Some(0.0)).then_some(Problem::Timers);
    }
    let has_known_wait =
        workload.upstream.is_some() || workload.subscribers > 0 || workload.waits_for_disk();
    if has_known_wait || !measurements.environment.is_loopback() {
        return None;
    }
    let waits: Option<Vec<_>> = point.measured().into_iter().map(idle_wait).collect();
    waits?.into_iter().reduce(f64::min).map(Problem::Waits)
}

/// A user's handler does not say that it waits. The wait shows as slow replies while both sides idle.
fn idle_wait(entry: CellView<'_>) -> Option<f64> {
    const LONG_MICROS: f64 = 500.0;
    let summary = entry.summary;
    let wait = summary.latency_us.p50? - summary.send_delay_us.p50.unwrap_or(0.0);
    // A server that queues for a CPU is not idle, however little it gets to run.
    let queued = figure::total(entry.cell, |round| {
        round.server.run_queue_seconds.unwrap_or(0.0)
    });
    let is_idle = summary.server_busy? < 0.5
        && summary.load_busy? < 0.5
        && summary.contention.is_none()
        && queued < 0.1 * figure::seconds(entry.cell);
    let is_long = wait >= LONG_MICROS.max(4.0 * summary.cpu_us_per_request?.value);
    (is_idle && is_long && !entry.is_faulty()).then_some(wait)
}

/// The CPU per request of the point's slowest round over that of its fastest, if that is notable.
/// Paired rounds keep such a drift out of the ratios, but not out of the absolute figures.
fn drift(point: PointView<'_>) -> Option<f64> {
    const NOTABLE: f64 = 1.2;
    let entries = point.measured();
    let rounds = entries.iter().map(|entry| entry.cell.rounds.len()).min()?;
    let costs = (0..rounds).map(|round| {
        let each = entries.iter().filter_map(|entry| {
            figure::value(
                &Metric::Cpu,
                point.workload,
                entry.cell,
                &entry.cell.rounds[round],
            )
        });
        (each.map(f64::ln).sum::<f64>() / entries.len() as f64).exp()
    });
    let (least, most) = costs.fold((f64::MAX, 0.0), |(least, most), cost| {
        (cost.min(least), cost.max(most))
    });
    Some(most / least).filter(|&ratio| ratio >= NOTABLE)
}
