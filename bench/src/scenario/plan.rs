//! A scenario, checked and spelt out as the list of points to measure.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use ioduel_load::Spec;
use ioduel_results::{Layer, Metric, Part, Percentile, Scenario, Slo};
use ioduel_sys::units::{Count, Percent, Span, Usage};
use serde_json::Value;

use super::entry::{self, Entry};
use super::mix;
use super::settings::{RUN_WIDE, SWEEPABLE, Settings, overlay};

const MAX_POINTS: usize = 200;
const MAX_CELLS: usize = 1000;
pub const MAX_ROUNDS: u64 = 1000;

pub struct Plan {
    /// The settings that hold for the whole run.
    pub settings: Settings,
    pub points: Vec<Point>,
    /// The metric and the margin of `--fail-over`.
    pub gate: Option<(Metric, Percent)>,
}

/// One workload, which every entry gets.
#[derive(Clone)]
pub struct Point {
    pub part: String,
    /// The swept keys, with their values here.
    pub axes: Layer,
    pub settings: Settings,
    pub entries: Vec<Entry>,
    /// All but the address, the CPUs and the expected lengths.
    pub spec: Spec,
    pub slo: Option<Slo>,
    /// The earlier point whose peak rates `of-peak` refers to.
    pub peak: Option<usize>,
}

impl Plan {
    pub fn new(scenario: &Scenario) -> Result<Self> {
        let run_wide = scenario
            .settings
            .iter()
            .filter(|(key, _)| RUN_WIDE.contains(&key.as_str()));
        let settings = typed(
            &run_wide
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect(),
        )?;
        mix::check_files(&settings)?;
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
                let mut point = Point::new(&name, &axes, typed(&layer)?)?;
                if point.settings.of_peak.is_some() {
                    point.peak = Some(peak_for(&point, &mut points)?);
                }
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
        let gate = gate_metric.zip(settings.fail_over);
        let gated = |point: &Point| point.entries.len() > 1;
        ensure!(
            settings.fail_over.is_none() || points.iter().any(gated),
            Usage("--fail-over needs an entry besides the baseline".to_owned())
        );
        Ok(Self {
            settings,
            points,
            gate,
        })
    }
}

fn typed(layer: &Layer) -> Result<Settings, Usage> {
    Settings::from_layer(layer).map_err(|error| Usage(error.to_string()))
}

/// Every choice of one value from each axis. The last axis varies fastest.
fn combinations(layer: &Layer) -> Result<Vec<Layer>, Usage> {
    let mut combinations = vec![Layer::new()];
    for (key, value) in layer
        .iter()
        .filter(|(key, _)| SWEEPABLE.contains(&key.as_str()))
    {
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
            let value = typed(&Layer::from_iter([(key.clone(), value.clone())]))?.to_layer();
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

/// Finds the closed-loop point with the same workload, adding it if the scenario has none.
fn peak_for(point: &Point, points: &mut Vec<Point>) -> Result<usize> {
    let workload = |point: &Point| {
        let mut layer = point.settings.to_layer();
        let pacing = [
            "of-peak",
            "duration",
            "requests",
            "arrivals",
            "warmup",
            "rounds",
            "metric",
            "show",
            "margin",
            "precision",
            "profile",
            "peak-of",
        ];
        layer.retain(|key, _| !pacing.contains(&key.as_str()));
        layer
    };
    // An earlier point may have had more entries, or fewer.
    let load = |point: &Point| {
        workload(point)
            .into_iter()
            .filter(|(key, _)| key != "models" && key != "external")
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
        ..typed(&workload(point))?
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
    )?);
    Ok(points.len() - 1)
}

impl Point {
    fn new(part: &str, axes: &Layer, mut settings: Settings) -> Result<Self> {
        settings.load.connections.get_or_insert(Count(256));
        let spec = Spec::new(
            &settings.load,
            SocketAddr::from(([127, 0, 0, 1], 0)),
            "localhost",
            mix::requests(&settings)?,
        )?;
        let point = Self {
            part: part.to_owned(),
            axes: axes.clone(),
            entries: entry::entries(&settings).map_err(Usage)?,
            slo: settings
                .slo
                .as_deref()
                .map(|text| slo(text).map_err(|error| Usage(format!("--slo {text}: {error}"))))
                .transpose()?,
            settings,
            spec,
            peak: None,
        };
        point.check().map_err(Usage)?;
        Ok(point)
    }

    fn check(&self) -> Result<(), String> {
        let settings = &self.settings;
        if [
            settings.load.rate.is_some(),
            settings.of_peak.is_some(),
            self.slo.is_some(),
        ]
        .iter()
        .filter(|&&set| set)
        .count()
            > 1
        {
            return Err("give only one of rate, of-peak and slo".to_owned());
        }
        for (key, count, most) in [
            ("rounds", settings.rounds, MAX_ROUNDS),
            ("workers", settings.workers, 4096),
        ] {
            if count.is_some_and(|count| !(1..=most).contains(&count.0)) {
                return Err(format!("--{key} must be from 1 to {most}"));
            }
        }
        let shares = [
            ("margin", settings.margin, 100.0),
            ("precision", settings.precision, 100.0),
            ("fail-over", settings.fail_over, 100.0),
            ("of-peak", settings.of_peak, 1000.0),
        ];
        if let Some((key, _, most)) = shares
            .iter()
            .find(|(_, share, most)| share.is_some_and(|share| share.0 <= 0.0 || share.0 >= *most))
        {
            return Err(format!("--{key} must be above 0% and below {most}%"));
        }
        let mut named = settings.baseline.iter().chain(&settings.peak_of);
        if let Some(label) =
            named.find(|&label| self.entries.iter().all(|entry| entry.label != *label))
        {
            let labels: Vec<_> = self
                .entries
                .iter()
                .map(|entry| entry.label.as_str())
                .collect();
            return Err(format!(
                "`{label}` is not an entry; these are: {}",
                labels.join(", ")
            ));
        }
        let groups: Vec<_> = self
            .spec
            .mix
            .iter()
            .map(|request| request.group.as_str())
            .collect();
        settings
            .metric
            .iter()
            .chain(settings.show.iter().flatten())
            .try_for_each(|metric| metric.check(&groups))
            .map_err(|Usage(error)| error)
    }

    pub fn is_open_loop(&self) -> bool {
        self.settings.load.rate.is_some() || self.settings.of_peak.is_some() || self.slo.is_some()
    }

    pub fn rounds(&self) -> u64 {
        self.settings
            .rounds
            .map_or(if self.slo.is_some() { 5 } else { 8 }, |rounds| rounds.0)
    }

    /// Each entry's time in a round; `None` if only the count of requests bounds it.
    pub fn duration(&self) -> Option<Duration> {
        let default = Duration::from_millis(if self.is_open_loop() { 1000 } else { 500 });
        let load = &self.settings.load;
        load.duration
            .map(|span| span.0)
            .or(load.requests.is_none().then_some(default))
    }

    /// What is asked for, in a few words.
    pub fn subject(&self) -> String {
        let mut groups: Vec<_> = self
            .spec
            .mix
            .iter()
            .map(|request| request.group.as_str())
            .collect();
        groups.dedup();
        if self.spec.connect_only {
            "connect and close".to_owned()
        } else {
            groups.join(" + ")
        }
    }

    pub fn connects_per_request(&self) -> bool {
        self.spec.connect_only || self.spec.requests_per_connection == Some(1)
    }
}

pub(super) fn slo(text: &str) -> Result<Slo, String> {
    let (percentile, limit) = text
        .split_once('=')
        .ok_or("expected a percentile and a time, as in p99=2ms")?;
    let percentile = Percentile::named(percentile.trim())
        .ok_or("the percentile is one of p50, p90, p99, p99.9 and p99.99")?;
    let limit: Span = limit.parse().map_err(|Usage(error)| error)?;
    if limit.0.is_zero() {
        Err("the time must be above 0".to_owned())
    } else {
        Ok(Slo { percentile, limit })
    }
}
