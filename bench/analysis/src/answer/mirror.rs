//! The answer of a run with `--mirror`: where a service's CPU time goes, and what a move would save.

use ioduel_results::{
    Absence, Comparison, Field, Interval, Mirror, MirrorRoles, PointView, ResourceUsage, Row,
    Verdict, format,
};

use super::Finding;
use super::sentences::by_column;
use super::tables::Scope;

pub fn finding(scope: Scope<'_>, roles: &MirrorRoles) -> Finding {
    let MirrorRoles { of: service, floor } = roles;
    let labelled = |label: String, row: Row| Row { label, ..row };
    let mode = |name: &str, time: fn(&ResourceUsage) -> Option<f64>| {
        let row = scope.row(service, None, |point| {
            let time = scope
                .entry(point, service)
                .and_then(|entry| time(&entry.summary.usage).ok_or(Absence::NotMeasured));
            time.map_or_else(Field::Missing, |time| {
                Field::Value(Interval::new(time, None))
            })
        });
        labelled(format!("its {name} time"), row)
    };
    let mut rows = vec![
        labelled(format!("{service}, in all"), scope.value_row(service)),
        mode("user", |usage| usage.user_us),
        mode("kernel", |usage| usage.kernel_us),
        labelled(
            format!("its socket I/O, done by {floor}"),
            scope.value_row(floor),
        ),
    ];
    let moves = scope.points.iter().flat_map(|&point| moves(point));
    for model in format::distinct(moves.map(|pair| &pair.a)) {
        let row = scope.row(model, Some(floor), |point| {
            match self::moves(point).iter().find(|pair| pair.a == *model) {
                Some(pair) => Field::Difference(Box::new(pair.clone())),
                None => Field::Missing(
                    scope
                        .entry(point, model)
                        .err()
                        .unwrap_or(Absence::NotMeasured),
                ),
            }
        });
        rows.push(labelled(format!("{service}, with its I/O on {model}"), row));
    }
    let title = format!(
        "{}, and its estimated change on other runtimes",
        scope.subject()
    );
    Finding {
        table: scope.table(title, rows),
        sentences: vec![worth(scope, service), next_step(scope)],
        spare_sentences: Vec::new(),
    }
}

fn mirror<'a>(point: PointView<'a>) -> Option<&'a Mirror> {
    point.analysis.mirror.as_ref()
}

fn moves<'a>(point: PointView<'a>) -> &'a [Comparison] {
    mirror(point).map_or(&[], |mirror| &mirror.moves)
}

fn best_move<'a>(point: PointView<'a>) -> Option<&'a Comparison> {
    let best = &mirror(point)?.best;
    moves(point).iter().find(|pair| pair.a == *best)
}

/// `Moving the sockets of mine to io_uring is estimated to save 12% of its CPU (on monoio) at full load.`
fn worth(scope: Scope<'_>, service: &str) -> String {
    let uses_ring = |point: &PointView<'_>| {
        let best = best_move(*point).and_then(|pair| point.cell(&pair.a));
        best.is_none_or(|best| best.cell.uses_ring())
    };
    let target = if scope.points.iter().all(uses_ring) {
        "io_uring"
    } else {
        "another model"
    };
    let effects = scope.points.iter().map(|&point| {
        let Some(best) = best_move(point) else {
            return "could not be estimated".to_owned();
        };
        let change = format::change(best.ratio.value);
        let size = change.trim_start_matches(['+', '-']);
        match best.verdict {
            Verdict::A => format!("would save an estimated {size} of its CPU (on {})", best.a),
            Verdict::B => "would save nothing".to_owned(),
            Verdict::Tie => "would make little difference".to_owned(),
            Verdict::Unclear => "has an effect that is unresolved".to_owned(),
        }
    });
    let effects = format::list(&by_column(scope, effects));
    format!("Moving the sockets of {service} to {target} {effects}.")
}

/// `Socket I/O takes 9% of its CPU at full load; to see where the rest goes, …`
fn next_step(scope: Scope<'_>) -> String {
    let shares =
        scope.points.iter().map(
            |&point| match mirror(point).and_then(|mirror| mirror.io_share) {
                Some(share) => format::share(share.value.min(1.0)),
                None => "unknown".to_owned(),
            },
        );
    let with_verdict = |verdict| {
        let mut best = scope.points.iter().filter_map(|&point| best_move(point));
        best.find(|pair| pair.verdict == verdict)
    };
    let step = match (with_verdict(Verdict::A), with_verdict(Verdict::Unclear)) {
        (Some(best), _) => format!(
            "to confirm the saving, port it to {} and give both builds to --external",
            best.a
        ),
        (_, Some(_)) => {
            "to resolve the estimate, run the same command with a larger --budget".to_owned()
        }
        _ if scope.points.iter().all(|&point| moves(point).is_empty()) => {
            "for an estimate, fix what the notes name and run again".to_owned()
        }
        _ => "to see where its time goes, run the same command with --profile".to_owned(),
    };
    let shares = format::list(&by_column(scope, shares));
    format!("The share of its CPU that socket I/O takes is {shares}; {step}.")
}
