//! A point of the plan as the results record it.

use ioduel_report::format;
use ioduel_results::{Ask, Layer, Scenario, Unit, UpstreamPlace, Workload};

use super::sides::Sides;
use crate::scenario::{Point, role};

/// The settings that tell the point from the run's others.
fn key(point: &Point) -> Layer {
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

fn title(point: &Point, rate: Option<u64>) -> String {
    let (settings, spec) = (&point.settings, &point.spec);
    let pace = match (
        &point.slo,
        rate.map(|rate| format::value(rate as f64, Unit::PerSecond)),
        settings.of_peak,
    ) {
        (Some(slo), ..) => format!("highest rate with {} within {}", slo.percentile, slo.limit),
        (_, Some(rate), Some(share)) => {
            let whose = settings
                .peak_of
                .as_ref()
                .map_or("the slowest".to_owned(), |label| format!("{label}'s"));
            format!("open loop at {rate} ({}% of {whose} peak)", share.0)
        }
        (_, Some(rate), None) => format!("open loop at {rate}"),
        (_, None, Some(share)) => format!("open loop at {}% of the peak", share.0),
        _ => "peak rate".to_owned(),
    };
    let others = point
        .axes
        .iter()
        .filter(|(key, _)| !role(key).is_some_and(|role| role.in_title))
        .map(|(key, value)| format!("{key} {}", format::setting(key, value)));
    let tls = match settings.load.tls_resume {
        Some(true) => "TLS, resumed",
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
            .map(|count| format!("{} each", format::counted(count, "request"))),
        settings
            .workers
            .map(|count| format::counted(count.0, "worker")),
        settings
            .syscall_tax
            .map(|tax| format!("{tax} more per system call")),
    ];
    let details: Vec<_> = details
        .into_iter()
        .flatten()
        .chain(others)
        .chain([pace])
        .collect();
    format!("{}, {}", point.subject(), details.join(", "))
}

/// Builds the results' record of a point. `rate` is the one that is offered, in open loop.
pub fn of(point: &Point, rate: Option<u64>, sides: &Sides, scenario: &Scenario) -> Workload {
    let (settings, spec, placement) = (&point.settings, &point.spec, &sides.placement);
    let asks = || scenario.asks.iter().filter(|ask| ask.covers(&point.part));
    let mut show = settings.show.clone().unwrap_or_default();
    show.extend(
        asks()
            .filter_map(|ask| ask.metric.clone())
            .filter(|metric| *metric != point.metric()),
    );
    Workload {
        point: key(point),
        part: point.part.clone(),
        group: settings.group.clone(),
        when: settings.when.clone(),
        axes: point.axes.keys().cloned().collect(),
        title: title(point, rate),
        probe: point.probe,
        open_loop: point.is_open_loop(),
        offered_rate: rate,
        in_flight: point.in_flight(),
        connects_per_request: Some(match spec.requests_per_connection {
            Some(count) => (count as f64).recip(),
            None => f64::from(spec.connect_only),
        }),
        idle: spec.idle as u64,
        subscribers: spec.subscribers as u64,
        server_cpus: placement.server_cpus(point).len(),
        load_threads: (placement.load_threads(point) * sides.loads.len()).min(spec.connections),
        shared_cores: placement.shared,
        upstream: (!point.upstreams.is_empty()).then_some(UpstreamPlace {
            cpus: placement.upstream.0.len(),
            shares_load_cores: placement.upstream_shares_load,
        }),
        baseline: point.baseline().to_owned(),
        metric: point.metric(),
        metric_is_named: point.named_metric().is_some(),
        show: format::distinct(show),
        pairs: asks().flat_map(Ask::pairs).cloned().collect(),
        check: settings.check,
        margin: settings
            .fail_over
            .or(settings.margin)
            .map(|margin| margin.0),
        gated: point.gated,
        slo: point.slo.clone(),
        sleep_millis: settings.sleep.map(|wait| wait.millis()),
        uses_timers: point.uses_timers(),
        uses_files: point.uses_files(),
        evicts_files: point.evicts_files(),
        reads_per_request: point.reads_per_request(),
        bypasses_page_cache: point.bypasses_page_cache(),
        mirror: point.mirror(),
        needs_cores: point.needed_cores(),
        ..Workload::default()
    }
}
