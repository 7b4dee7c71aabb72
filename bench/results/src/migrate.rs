//! Converts what the files of earlier releases recorded differently, or not at all.

use serde::Deserialize;

use crate::cell::{Cell, Traits};
use crate::file::StoredPoint;
use crate::measurements::Measurements;
use crate::metric::Metric;
use crate::plan::Plan;
use crate::question::Question;
use crate::secrets::{Hider, Secrets};

/// The fields of a stored point that only a migration reads.
#[derive(Deserialize)]
pub struct OlderFields {
    title: String,
    /// The third release chose this metric after the rounds. The first two did not have it.
    judged: Option<Metric>,
    /// The first two releases counted their interim tests, in place of `error_share`.
    looks: Option<u32>,
}

/// Hides the private inputs in an older file's text and in its plan. Returns whether it had any.
pub fn hide_inputs(plan: &mut Plan, json: &mut String) -> serde_json::Result<bool> {
    if plan.stores_inputs.is_some() {
        return Ok(false);
    }
    let (mut secrets, scenario) = (Secrets::default(), serde_json::to_string(&plan.scenario)?);
    // This only reserves the names of the placeholders that the file has already.
    let _ = secrets.supply(&scenario, |_| None);
    let mut hider = Hider::new(&mut secrets, Default::default());
    let hidden = serde_json::from_str(&hider.settings(&scenario))?;
    plan.private_scenario = Some(std::mem::replace(&mut plan.scenario, hidden));
    plan.command = hider.command_line(&plan.command);
    *json = hider.settings(json);
    Ok(!secrets.is_empty())
}

/// Older releases quoted inputs, replies and a server's output in their messages.
pub fn hide_messages(measurements: &mut Measurements) {
    const WITHHELD: &str = "the cause is in the results file, where it may quote private text";
    if !measurements.notes.is_empty() {
        let note =
            "The run's own notes are only in its results file, as they may quote private text.";
        measurements.notes = vec![note.to_owned()];
    }
    for cell in (measurements.points.iter_mut()).flat_map(|point| &mut point.cells) {
        for message in [&mut cell.failure, &mut cell.unavailable]
            .into_iter()
            .flatten()
        {
            WITHHELD.clone_into(message);
        }
    }
}

pub fn points(plan: &mut Plan, measurements: &Measurements, points: &mut [StoredPoint]) {
    let has_judged = |point: &StoredPoint| point.workload.probe || point.older.judged.is_some();
    if !points.iter().any(has_judged) {
        from_first_two_releases(plan, measurements, points);
    }
    for point in points {
        let (workload, older) = (&mut point.workload, &mut point.older);
        if workload.description.is_empty() {
            workload.description = older.title.split(", ").map(str::to_owned).collect();
            // The first three releases judged a point by one metric, and ran until it was resolved.
            workload.metric_is_named = true;
        }
        if let Some(judged) = older.judged.take() {
            workload.metric = judged;
        }
        workload.uses_log |= !point.record.bare_sync_us.is_empty();
    }
}

fn from_first_two_releases(
    plan: &mut Plan,
    measurements: &Measurements,
    points: &mut [StoredPoint],
) {
    if plan.scenario.name == "peers" {
        plan.scenario.questions = vec![Question {
            peers: Some(true),
            ..Question::default()
        }];
    }
    let named = plan.scenario.settings.get("metric");
    let named = named.and_then(|name| Metric::deserialize(name).ok());
    let only_searches = points.iter().all(|point| point.workload.slo.is_some());
    for point in points {
        // Each interim test spent half of the remaining chance of error.
        let tests = point.older.looks;
        point.record.error_share = tests.map(|tests| 0.5f64.powi(tests.min(20) as i32));
        let workload = &mut point.workload;
        workload.uses_files = measurements.environment.facts.contains_key("file_system");
        workload.gated = plan.scenario.fail_over().is_some()
            && match &named {
                Some(metric) => workload.can_judge(metric),
                None => only_searches || !workload.open_loop,
            };
    }
}

pub fn cell(cell: &mut Cell) {
    if cell.traits.is_none() {
        cell.traits = cell.program.model_name().map(first_traits);
    }
    // The first three releases listed the missing features only at the end of `settings`.
    let listed = (cell.settings.as_deref())
        .and_then(|settings| settings.strip_suffix(')')?.rsplit_once(": "));
    if let Some((_, features)) = listed {
        cell.missing_features = features.split(", ").map(str::to_owned).collect();
    }
}

/// The models' traits in the first release.
fn first_traits(model: &str) -> Traits {
    let twin = match model {
        "poll" | "select" | "uring" => Some("epoll"),
        "monoio" => Some("monoio-epoll"),
        "compio" => Some("compio-epoll"),
        _ => None,
    };
    Traits {
        twin: twin.map(str::to_owned),
        process_per_connection: model == "prefork",
        mechanism: None,
    }
}
