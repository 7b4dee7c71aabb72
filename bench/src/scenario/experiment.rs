//! A scenario, checked and expanded into the list of points to measure.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use ioduel_results::{Layer, Metric, Part, Question, Scenario, nearest};
use ioduel_sys::units::{Span, Usage};
use serde_json::Value;

use super::layer::{can_be_swept, has_scope, overlay};
use super::mirror;
use super::mix::{self, Bodies};
use super::pacing::Rounds;
use super::point::Point;
use super::quick;
use super::role::Scope;
use super::settings::Settings;

const MAX_POINTS: usize = 200;
const MAX_CELLS: usize = 1000;
/// The most that a run takes by default.
pub const USUAL_BUDGET: Duration = Duration::from_secs(105);
/// The least that a run with `--mirror` takes by default, which includes its service's warm-up.
const MIRROR_BUDGET: Duration = Duration::from_secs(34);
/// The default for a run that was told what to find out, with `--fail-over` or `--precision`.
const PATIENT_BUDGET: Duration = Duration::from_secs(600);

/// The points to measure. Any probes are listed last, and measured first.
pub struct Experiment {
    /// The settings that hold for the whole run.
    pub settings: Settings,
    pub points: Vec<Point>,
    /// Where the experiment departs from what the scenario says.
    pub notes: Vec<String>,
}

impl Experiment {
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
        let mut points = Vec::<Point>::new();
        let parts = match &scenario.parts[..] {
            [] => {
                mirror::parts(&scenario.settings).map_or_else(|| vec![Part::default()], Vec::from)
            }
            parts => (parts.iter().cloned().enumerate())
                .map(|(index, part)| Part {
                    name: scenario.part_name(index),
                    ..part
                })
                .collect(),
        };
        for Part {
            name,
            settings: own_settings,
        } in parts
        {
            ensure!(
                points.iter().all(|point| point.part != name),
                Usage(format!("two parts are named `{name}`"))
            );
            let mut layer = scenario.settings.clone();
            overlay(&mut layer, &own_settings);
            for axes in combinations(&layer)? {
                layer.extend(axes.clone());
                let mut point =
                    Point::new(&name, &axes, Settings::from_layer(&layer)?, &mut bodies)?;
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
        for index in 0..points.len() {
            if points[index].settings.of_peak.is_some() {
                let probe = probe_for(&points[index], &mut bodies)?;
                points[index].peak = Some(find_or_add(probe, &mut points));
            }
        }
        choose_gated(scenario, &mut points)?;
        points.iter().try_for_each(check_samples)?;
        scenario
            .questions
            .iter()
            .try_for_each(|question| check_question(question, &points))?;
        let mut notes = Vec::new();
        if settings.quick == Some(true) {
            notes.push(quick::shrink(&mut points));
        }
        Ok(Self {
            settings,
            points,
            notes,
        })
    }

    /// The time after which no point gets more rounds than it must have.
    pub fn budget(&self) -> Duration {
        let goes_on = |point: &Point| point.gated || point.settings.precision.is_some();
        let has_mirror = self
            .points
            .iter()
            .any(|point| point.settings.mirror.is_some());
        let least = if has_mirror {
            MIRROR_BUDGET
        } else {
            Duration::ZERO
        };
        match self.settings.budget {
            given if self.settings.quick == Some(true) => {
                given.map_or(quick::BUDGET, |given| given.0.min(quick::BUDGET))
            }
            Some(given) => given.0,
            None if self.points.iter().any(goes_on) => PATIENT_BUDGET,
            None => (self
                .points
                .iter()
                .map(Point::usual_budget)
                .sum::<Duration>())
            .clamp(least, USUAL_BUDGET),
        }
    }

    /// About how long the rounds take that the points must have.
    pub fn least_time(&self) -> Duration {
        let least = |point: &Point| point.round_time() * point.rounds().least() as u32;
        self.points.iter().map(least).sum()
    }

    /// About how long the run takes if no point stops early.
    pub fn longest_time(&self) -> Duration {
        let least = self.least_time();
        let mut rounds = self.points.iter().map(|point| point.rounds());
        if rounds.all(|rounds| matches!(rounds, Rounds::Exactly(_))) {
            least
        } else {
            self.budget().max(least)
        }
    }
}

/// Marks the points that `--fail-over` judges, and refuses a metric that no point can be judged by.
fn choose_gated(scenario: &Scenario, points: &mut [Point]) -> Result<()> {
    let named = scenario.settings.get("metric");
    let named: Option<Metric> = named.and_then(|name| name.as_str()?.parse().ok());
    let suits = |point: &Point| {
        !point.probe
            && (named.as_ref())
                .is_none_or(|metric| metric.suits(point.is_open_loop(), point.slo.is_some()))
    };
    if let Some(name) = named.as_ref().filter(|_| !points.iter().any(suits)) {
        let advice = "rate is judged in closed loop, percentiles at a --rate or --of-peak, and slo_rate with --slo";
        bail!(Usage(format!(
            "this run cannot judge `{name}`: {advice}; choose another --metric"
        )));
    }
    if scenario.settings.contains_key("fail-over") {
        for point in points.iter_mut() {
            point.gated = suits(point) && point.entries.len() > 1;
        }
        ensure!(
            points.iter().any(|point| point.gated),
            Usage("--fail-over needs an entry besides the baseline".to_owned())
        );
    }
    Ok(())
}

/// Refuses a named percentile for which the rounds would have too few samples. Where the user set
/// their length and no gate depends on it, the run goes on, and its figures get no verdict.
fn check_samples(point: &Point) -> Result<()> {
    let (load, rate) = (
        &point.settings.load,
        point.settings.load.rate.map(|rate| rate.0),
    );
    let must_judge = point.gated || load.duration.is_none();
    if let Some(metric) = point.named_metric().filter(|_| must_judge)
        && let Some(needed) = rate.and_then(|rate| point.time_for_samples(rate))
        && point
            .duration(rate)
            .is_some_and(|duration| duration < needed)
    {
        let needed = Span(Duration::from_millis(
            (needed.as_secs_f64() * 1200.0).ceil() as u64,
        ));
        bail!(Usage(format!(
            "this run cannot judge `{metric}`: at this rate too few requests of a round lie beyond it; give -d {needed}, a higher --rate, or a lower percentile"
        )));
    }
    Ok(())
}

/// Labels are not checked, since `--models` may replace the entries that an answer names.
fn check_question(question: &Question, points: &[Point]) -> Result<(), Usage> {
    let kinds = [
        question.best.is_some(),
        question.change.is_some(),
        question.figures.is_some(),
        question.growth.is_some(),
        question.peers.is_some(),
    ];
    if kinds.into_iter().filter(|&given| given).count() > 1
        || question.versus.is_some() && question.change.is_none()
    {
        return Err(Usage(
            "an [[answer]] takes one of `best`, `change`, `figures`, `growth` and `peers`, and `versus` only with `change`".to_owned(),
        ));
    }
    let mut names = question.parts.iter().flatten();
    match names.find(|&name| points.iter().all(|point| point.part != *name)) {
        Some(name) => Err(Usage(format!(
            "an [[answer]] names the part `{name}`; did you mean `{}`?",
            nearest(name, points.iter().map(|point| point.part.as_str()))
        ))),
        None => Ok(()),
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
    let is_twin = |other: &Point| !other.probe && !other.uses_tls() && work(other) == work(point);
    earlier
        .iter()
        .position(is_twin)
        .filter(|_| point.uses_tls())
}

/// The probe that finds the peak rate of which the point takes a share.
fn probe_for(point: &Point, bodies: &mut Bodies) -> Result<Point> {
    let workload = point.workload();
    // A server that needs a warm-up needs it for its peak too.
    let settings = Settings {
        warmup: point.settings.warmup,
        ..Settings::from_layer(&workload)?
    };
    let mut axes = point.axes.clone();
    axes.retain(|key, _| workload.contains_key(key));
    let name = format!("{} peak", point.part);
    let mut probe = Point::new(name.trim(), &axes, settings, bodies)?;
    probe.probe = true;
    if let Some(label) = &point.settings.peak_of {
        // A mirror's models cannot start without their external, which needs no copies itself.
        probe.settings.mirror.take_if(|mirrored| mirrored == label);
        if probe.settings.mirror.is_none() {
            probe.entries.retain(|entry| entry.label == *label);
        }
    }
    Ok(probe)
}

/// The index of a probe among the points. It is added unless they hold one that measures the same.
fn find_or_add(probe: Point, points: &mut Vec<Point>) -> usize {
    let is_same = |other: &Point| {
        other.probe && other.workload() == probe.workload() && other.entries == probe.entries
    };
    points.iter().position(is_same).unwrap_or_else(|| {
        points.push(probe);
        points.len() - 1
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quick_shortens_a_scenarios_own_budget() {
        let mut scenario = crate::scenario::source::load("connection-storm").unwrap();
        assert!(Experiment::new(&scenario).unwrap().budget() > quick::BUDGET);
        scenario.settings.insert("quick".to_owned(), true.into());
        assert_eq!(Experiment::new(&scenario).unwrap().budget(), quick::BUDGET);
    }
}
