//! Fits a plan to the machines, and says where it had to.

use ioduel_report::format;
use ioduel_results::{Layer, Metric, Percentile, Results, Unit, UpstreamPlace, Workload};
use ioduel_sys::units::{Count, Usage};

use super::sides::Sides;
use crate::scenario::{Plan, Point, role};

/// Descriptors that a process needs besides its connections.
const SPARE: u64 = 100;
/// What `serve` keeps open to an upstream, for each worker.
const POOL: u64 = 256;
const MAX_PROCESSES: usize = 2048;

/// Silent connections shrink to the descriptor limit. Too many busy ones are refused.
pub fn descriptors(plan: &mut Plan, sides: &Sides, results: &mut Results) -> Result<(), Usage> {
    let hosts = sides.loads.len() as u64;
    let limit = sides
        .server_descriptors
        .min(sides.load_descriptors.saturating_mul(hosts));
    for point in &mut plan.points {
        let busy = (point.spec.sockets() - point.spec.idle) as u64;
        // A model that reads files off the worker can hold one open for each connection.
        let files = if point
            .spec
            .mix
            .iter()
            .any(|request| request.path.starts_with("/files/"))
        {
            point.spec.connections as u64
        } else {
            0
        };
        let workers = 8 * sides.placement.workers(point) as u64;
        let pools = POOL * (point.backends.len() * sides.placement.workers(point)) as u64;
        let needed = busy + files + pools + workers + SPARE * hosts;
        let Some(room) = limit.checked_sub(needed) else {
            return Err(Usage(format!(
                "{busy} connections need {needed} descriptors, and the hard limit is {limit}; run `ulimit -Hn {needed}` as root, or lower --connections"
            )));
        };
        if point.spec.idle as u64 > room {
            results.note(format!("Idle connections were cut from {} to {room}, to fit the hard limit of {limit} descriptors (`ulimit -Hn`).", point.spec.idle));
            (point.spec.idle, point.settings.load.idle) = (room as usize, Some(Count(room)));
            point
                .axes
                .entry("idle")
                .and_modify(|idle| *idle = room.into());
        }
    }
    Ok(())
}

/// Whether every entry can hold its connections at once.
pub fn all_at_once(point: &Point, sides: &Sides) -> bool {
    let each = (point.spec.sockets() / sides.loads.len()) as u64
        + 20 * sides.placement.load_threads(point) as u64;
    !point.spec.use_idle && each * point.entries.len() as u64 + SPARE <= sides.load_descriptors
}

/// A model that serves one connection per process gets one for each that stays open.
pub fn processes(point: &Point) -> usize {
    match point.settings.workers {
        Some(workers) if point.connects_per_request() => workers.0 as usize,
        _ => (point.spec.connections + point.spec.idle).min(MAX_PROCESSES),
    }
}

pub fn workload(point: &Point, rate: Option<u64>, sides: &Sides) -> Workload {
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
    key.extend(point.axes.clone());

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
        Some(format::counted(spec.connections as u64, "connection")),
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
    let metric = if point.slo.is_some() {
        Metric::SloRate
    } else if spec.subscribers > 0 {
        Metric::CpuPerDelivery
    } else if point.is_open_loop() {
        Metric::typical(Percentile::P99)
    } else {
        Metric::Rate
    };
    let threads = sides.placement.load_threads(point);
    // In a sweep of workers, a point can use no more cores than it has workers.
    let swept = settings
        .workers
        .filter(|_| point.axes.contains_key("workers"));
    let usable = swept.map_or(u64::MAX, |workers| workers.0);
    Workload {
        point: key,
        part: point.part.clone(),
        axes: point.axes.keys().cloned().collect(),
        title: format!("{}, {}", point.subject(), details.join(", ")),
        open_loop: point.is_open_loop(),
        offered_rate: rate,
        in_flight: (spec.connections * spec.pipeline) as u64,
        idle: spec.idle as u64,
        subscribers: spec.subscribers as u64,
        bare_sync_us: Vec::new(),
        server_cpus: sides.placement.server_cpus(point).len(),
        load_threads: (threads * sides.loads.len()).min(spec.connections),
        baseline: settings
            .baseline
            .clone()
            .unwrap_or_else(|| point.entries[0].label.clone()),
        metric: settings
            .metric
            .clone()
            .filter(|metric| metric.suits(point.is_open_loop(), point.slo.is_some()))
            .unwrap_or(metric),
        show: settings.show.clone().unwrap_or_default(),
        margin: settings
            .fail_over
            .or(settings.margin)
            .map(|margin| margin.0),
        looks: settings.precision.map(|_| 1),
        slo: point.slo.clone(),
        sleep_millis: settings.sleep.map(|wait| wait.millis()),
        uses_timers: point.uses_timers(),
        check: settings.check,
        syscall_tax_ns: None,
        shared_cores: sides.placement.shared,
        upstream: (!point.backends.is_empty()).then_some(UpstreamPlace {
            cpus: sides.placement.upstream.0.len(),
            shares_load_cores: sides.placement.upstream_shares_load,
        }),
        plain: None,
        needs_cores: settings
            .needs_cores
            .map(|cores| cores.0.min(usable) as usize),
    }
}
