//! Describes an experiment's points as the plan that the results store.

use ioduel_load::{Arrivals, Turn};
use ioduel_results::{Layer, Metric, PointRecord, Scenario, Unit, UpstreamPlace, Workload, format};

use super::hosts::Sides;
use crate::scenario::{Experiment, Point, role};

pub fn workloads(experiment: &Experiment, sides: &Sides, scenario: &Scenario) -> Vec<Workload> {
    let points = experiment.points.iter();
    points
        .map(|point| workload(point, &experiment.points, sides, scenario))
        .collect()
}

/// A point's record before its first round.
pub fn empty_record(point: &Point) -> PointRecord {
    let cells = point.entries.iter();
    PointRecord {
        offered_rate: point.settings.load.rate.map(|rate| rate.0),
        cells: cells
            .map(|entry| crate::models::cell(&entry.label, &entry.program))
            .collect(),
        ..PointRecord::default()
    }
}

/// The settings that tell the point from the run's others.
pub fn key(point: &Point) -> Layer {
    let (settings, spec) = (&point.settings, &point.spec);
    let mut key = Layer::new();
    key.extend((!point.part.is_empty()).then(|| ("part".to_owned(), point.part.clone().into())));
    key.insert("connections".to_owned(), spec.connections.into());
    key.insert("path".to_owned(), point.key().into());
    key.extend(
        settings
            .of_peak
            .map(|share| ("of-peak".to_owned(), share.0.into())),
    );
    key.extend(
        settings
            .load
            .rate
            .map(|rate| ("rate".to_owned(), rate.0.into())),
    );
    key.extend(point.uses_tls().then(|| ("tls".to_owned(), true.into())));
    key.extend(
        point
            .bypasses_page_cache()
            .then(|| ("page-cache".to_owned(), "off".into())),
    );
    key.extend(
        settings
            .load
            .hot_connections
            .map(|hot| ("hot-connections".to_owned(), hot.0.into())),
    );
    key.extend(point.axes.clone());
    key
}

fn peak_of(point: &Point) -> &str {
    (point.settings.peak_of.as_deref()).unwrap_or("the slowest entry")
}

fn is_full_load_of(point: &Point, other: &Point) -> bool {
    !other.probe && !other.is_open_loop() && other.workload() == point.workload()
}

/// The phrase that names the point's part. A load curve needs none if the run holds nothing else.
fn when(point: &Point, all: &[Point]) -> Option<String> {
    let is_on_curve =
        |other: &Point| other.probe || other.part == point.part || is_full_load_of(point, other);
    let is_only_curve = !point.axes.is_empty() && all.iter().all(is_on_curve);
    (point.settings.when.clone()).or(is_only_curve.then(String::new))
}

fn description(point: &Point) -> Vec<String> {
    let (settings, spec) = (&point.settings, &point.spec);
    let pace = match (&point.slo, settings.load.rate, settings.of_peak) {
        (Some(slo), ..) => format!("highest rate with {} within {}", slo.percentile, slo.limit),
        (_, Some(rate), _) => format!(
            "open loop at {}",
            format::value(rate.0 as f64, Unit::PerSecond)
        ),
        (.., Some(share)) => format!("open loop at {}% of {}'s peak", share.0, peak_of(point)),
        _ => "closed loop".to_owned(),
    };
    let arrivals = match Turn::from_flags(&settings.load).arrivals {
        Arrivals::Poisson => "Poisson arrivals",
        Arrivals::Uniform => "uniform arrivals",
    };
    let others = point
        .axes
        .iter()
        .filter(|(key, _)| !role(key).is_some_and(|role| role.in_title))
        .map(|(key, value)| format!("{key} {}", format::setting(key, value)));
    let tls = match settings.load.tls_resume {
        Some(true) => "resumed TLS",
        _ => "TLS",
    };
    let details = [
        point.uses_tls().then(|| tls.to_owned()),
        point.data_size().map(|_| {
            if point.bypasses_page_cache() {
                "uncached"
            } else {
                "cached"
            }
            .to_owned()
        }),
        Some(format::counted(spec.connections as u64, "connection")),
        settings
            .load
            .hot_connections
            .map(|hot| format!("{} hot", hot.0)),
        (spec.idle > 0 || point.axes.contains_key("idle")).then(|| format!("{} idle", spec.idle)),
        (spec.subscribers > 0 || point.axes.contains_key("subscribers"))
            .then(|| format::counted(spec.subscribers as u64, "subscriber")),
        (spec.slow_subscribers > 0 || point.axes.contains_key("slow-subscribers"))
            .then(|| format::counted(spec.slow_subscribers as u64, "slow subscriber")),
        (spec.pipeline > 1).then(|| format!("{} pipelined", spec.pipeline)),
        spec.requests_per_connection
            .map(|count| format!("{} per connection", format::counted(count, "request"))),
        settings
            .workers
            .map(|count| format::counted(count.0, "worker")),
        settings
            .syscall_tax
            .map(|tax| format!("{tax} more per system call")),
    ];
    let mut phrases = vec![point.subject()];
    phrases.extend(details.into_iter().flatten().chain(others).chain([pace]));
    phrases.extend(point.is_open_loop().then(|| arrivals.to_owned()));
    phrases
}

fn workload(point: &Point, all: &[Point], sides: &Sides, scenario: &Scenario) -> Workload {
    let (settings, spec, placement) = (&point.settings, &point.spec, &sides.placement);
    let (mut show, mut pairs) = (settings.show.clone().unwrap_or_default(), Vec::new());
    for question in scenario
        .questions
        .iter()
        .filter(|question| question.covers(&point.part))
    {
        let first = all
            .iter()
            .find(|other| !other.probe && question.covers(&other.part));
        let metric = question.metric.clone().or(first.map(Point::metric));
        show.extend(metric.filter(|metric| *metric != point.metric()));
        pairs.extend(question.changes().flat_map(|change| change.pairs.clone()));
    }
    if point.has_services() && settings.mirror.is_none() {
        show.push(Metric::MemoryGrowth);
    }
    Workload {
        key: key(point),
        part: point.part.clone(),
        group: settings.group.clone(),
        when: when(point, all).filter(|when| !(when.is_empty() && point.part.is_empty())),
        axes: point.axes.keys().cloned().collect(),
        description: description(point),
        probe: point.probe,
        open_loop: point.is_open_loop(),
        in_flight: point.in_flight(),
        connects_per_request: Some(match spec.requests_per_connection {
            Some(count) => (count as f64).recip(),
            None => f64::from(spec.connect_only),
        }),
        idle: spec.idle as u64,
        subscribers: spec.subscribers as u64,
        server_cpus: placement.server_cpus(point).len(),
        load_threads: (placement.load_threads(point) * sides.loads.len()).min(spec.connections),
        shared_cores: placement.shares_cores(point),
        crosses_network: point.crosses_network,
        upstream: (!point.upstreams.is_empty()).then_some(UpstreamPlace {
            cpus: placement.upstream.0.len(),
            shares_load_cores: placement.upstream_shares_load,
        }),
        plain: point.plain.map(|index| key(&all[index])),
        full_load: (all.iter())
            .find(|other| point.is_open_loop() && is_full_load_of(point, other))
            .map(key),
        peak_of: settings.of_peak.map(|_| peak_of(point).to_owned()),
        baseline: point.baseline().to_owned(),
        metric: point.metric(),
        metric_is_named: point.named_metric().is_some(),
        show: format::distinct(show),
        pairs,
        check: settings.check,
        margin: settings
            .fail_over
            .or(settings.margin)
            .map(|margin| margin.0),
        gated: point.gated,
        slo: point.slo.clone(),
        sleep_millis: settings.sleep.map(|wait| wait.millis()),
        uses_timers: point.uses_timers(),
        uses_log: point.record_length().is_some(),
        uses_files: point.uses_files(),
        evicts_files: point.evicts_files(),
        reads_per_request: point.reads_per_request(),
        bypasses_page_cache: point.bypasses_page_cache(),
        mirror: point.mirror(),
        needs_cores: point.needed_cores(),
    }
}
