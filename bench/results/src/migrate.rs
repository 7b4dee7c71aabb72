//! Fills in what the files of earlier releases did not record.

use serde::Deserialize;

use crate::ask::Ask;
use crate::cell::Traits;
use crate::metric::Metric;
use crate::results::Results;

/// Run it once, on a file that has just been read.
pub fn fill_in(results: &mut Results) {
    for cell in &mut results.cells {
        if cell.traits.is_none() {
            cell.traits = cell.program.model_name().map(first_traits);
        }
    }
    let is_current = results
        .points
        .iter()
        .any(|point| point.probe || point.judged.is_some());
    if is_current {
        return;
    }
    if results.scenario.name == "peers" {
        results.scenario.asks = vec![Ask {
            peers: Some(true),
            ..Ask::default()
        }];
    }
    let settings = &results.scenario.settings;
    let named = settings
        .get("metric")
        .and_then(|name| Metric::deserialize(name).ok());
    let has_gate = settings.contains_key("fail-over");
    let only_searches = results.points.iter().all(|point| point.slo.is_some());
    let has_files = results.environment.facts.contains_key("file_system");
    for point in &mut results.points {
        // Each look at the intervals spent half of the remaining chance of error.
        point.error_share = (point.looks.take()).map(|looks| 0.5f64.powi(looks.min(20) as i32));
        point.metric_is_named = named.as_ref() == Some(&point.metric);
        point.uses_files = has_files;
        point.gated = has_gate
            && match &named {
                Some(metric) => metric.applies(point),
                None => only_searches || !point.open_loop,
            };
    }
}

/// The models' traits in the releases whose files do not hold them.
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
