//! A scenario, checked and spelt out as the list of points to measure.

use anyhow::{Result, bail, ensure};
use ioduel_results::{Layer, Metric, Part, Scenario};
use ioduel_sys::units::{Count, Usage};
use serde_json::Value;

use super::layer::{can_be_swept, has_scope, overlay};
use super::mix::{self, Bodies};
use super::point::Point;
use super::role::Scope;
use super::settings::Settings;

const MAX_POINTS: usize = 200;
const MAX_CELLS: usize = 1000;

pub struct Plan {
    /// The settings that hold for the whole run.
    pub settings: Settings,
    pub points: Vec<Point>,
}

impl Plan {
    pub fn new(scenario: &Scenario) -> Result<Self> {
        let run_wide = scenario
            .settings
            .iter()
            .filter(|(key, _)| has_scope(key, Scope::Run));
        let settings = Settings::from_layer(
            &run_wide
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect(),
        )?;
        mix::check_files(&settings)?;
        let mut bodies = Bodies::default();
        let (mut points, whole) = (Vec::<Point>::new(), [Part::default()]);
        for (number, part) in (1..).zip(if scenario.parts.is_empty() {
            &whole[..]
        } else {
            &scenario.parts
        }) {
            let name = if part.name.is_empty() && scenario.parts.len() > 1 {
                format!("part {number}")
            } else {
                part.name.clone()
            };
            ensure!(
                points.iter().all(|point| point.part != name),
                Usage(format!("two parts are named `{name}`"))
            );
            let mut layer = scenario.settings.clone();
            overlay(&mut layer, &part.settings);
            for axes in combinations(&layer)? {
                layer.extend(axes.clone());
                let mut point =
                    Point::new(&name, &axes, Settings::from_layer(&layer)?, &mut bodies)?;
                if point.settings.of_peak.is_some() {
                    point.peak = Some(peak_for(&point, &mut points, &mut bodies)?);
                }
                point.plain = plain_twin(&point, &points);
                points.push(point);
                let cells: usize = points.iter().map(|point| point.entries.len()).sum();
                ensure!(
                    cells <= MAX_CELLS,
                    Usage(format!(
                        "a run has at most {MAX_CELLS} cells (entries times points)"
                    ))
                );
            }
        }
        let suited = |point: &Point, metric: &Metric| {
            metric.suits(point.is_open_loop(), point.slo.is_some())
        };
        let gate_metric = scenario
            .settings
            .get("metric")
            .and_then(|name| name.as_str()?.parse().ok());
        let gate_metric = gate_metric.or(settings.fail_over.map(|_| {
            if points.iter().all(|point| point.slo.is_some()) {
                Metric::SloRate
            } else {
                Metric::Rate
            }
        }));
        if let Some(name) = gate_metric
            .as_ref()
            .filter(|name| !points.iter().any(|point| suited(point, name)))
        {
            let advice = "rate is judged in closed loop, percentiles at a --rate or --of-peak, and slo_rate with --slo";
            bail!(Usage(format!(
                "this run cannot judge `{name}`: {advice}; choose another --metric"
            )));
        }
        let gated = |point: &Point| point.entries.len() > 1;
        ensure!(
            settings.fail_over.is_none() || points.iter().any(gated),
            Usage("--fail-over needs an entry besides the baseline".to_owned())
        );
        Ok(Self { settings, points })
    }
}

/// Every choice of one value from each axis. The last axis varies fastest.
fn combinations(layer: &Layer) -> Result<Vec<Layer>, Usage> {
    let mut combinations = vec![Layer::new()];
    for (key, value) in layer.iter().filter(|(key, _)| can_be_swept(key)) {
        let Value::Array(values) = value else {
            continue;
        };
        if combinations.len() * values.len() > MAX_POINTS {
            return Err(Usage(format!(
                "the sweep is too large: at most {MAX_POINTS} points in all"
            )));
        }
        let mut axis = Vec::new();
        for value in values {
            // Through the type and back, so that 8k and 8000 are one value.
            let value =
                Settings::from_layer(&Layer::from_iter([(key.clone(), value.clone())]))?.to_layer();
            if axis.contains(&value) {
                return Err(Usage(format!("the sweep of `{key}` names a value twice")));
            }
            axis.push(value);
        }
        let extend = |chosen: &Layer, value: &Layer| {
            chosen.clone().into_iter().chain(value.clone()).collect()
        };
        combinations = combinations
            .iter()
            .flat_map(|chosen| axis.iter().map(|value| extend(chosen, value)))
            .collect();
    }
    Ok(combinations)
}

fn plain_twin(point: &Point, earlier: &[Point]) -> Option<usize> {
    let work = |point: &Point| {
        let mut layer = point.settings.to_layer();
        layer.retain(|key, _| has_scope(key, Scope::Workload) && !key.starts_with("tls"));
        (layer, point.is_open_loop())
    };
    let is_twin = |other: &Point| !other.uses_tls() && work(other) == work(point);
    earlier
        .iter()
        .position(is_twin)
        .filter(|_| point.uses_tls())
}

/// Finds the closed-loop point with the same workload, adding it if the scenario has none.
fn peak_for(point: &Point, points: &mut Vec<Point>, bodies: &mut Bodies) -> Result<usize> {
    let workload = |point: &Point| {
        let mut layer = point.settings.to_layer();
        layer.retain(|key, _| !has_scope(key, Scope::Pacing));
        layer
    };
    // An earlier point may have had more entries, or fewer.
    let load = |point: &Point| {
        workload(point)
            .into_iter()
            .filter(|(key, _)| !has_scope(key, Scope::Entries))
            .collect::<Layer>()
    };
    let has_all = |other: &Point| {
        point
            .entries
            .iter()
            .all(|entry| other.entries.contains(entry))
    };
    if let Some(index) = points
        .iter()
        .position(|other| !other.is_open_loop() && load(other) == load(point) && has_all(other))
    {
        return Ok(index);
    }
    let settings = Settings {
        rounds: Some(Count(point.rounds().min(3))),
        ..Settings::from_layer(&workload(point))?
    };
    let axes = point
        .axes
        .clone()
        .into_iter()
        .filter(|(key, _)| workload(point).contains_key(key))
        .collect();
    points.push(Point::new(
        format!("{} peak", point.part).trim(),
        &axes,
        settings,
        bodies,
    )?);
    Ok(points.len() - 1)
}
