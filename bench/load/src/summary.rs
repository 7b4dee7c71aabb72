//! A measurement in words: the summary, and the reasons to doubt it.

use std::collections::BTreeMap;

use ioduel_results::{Measurement, Percentiles, Tls};

use super::{Arrivals, Engine, Spec, Turn};

pub fn text(
    spec: &Spec,
    turn: &Turn,
    engine: Engine,
    tls: Option<&Tls>,
    measurement: &Measurement,
) -> String {
    let tally = &measurement.tally;
    let pace = turn.rate.map_or("closed loop".into(), |rate| {
        format!("open loop at {rate}/s")
    });
    let per_second = |amount: f64| {
        if tally.seconds > 0.0 {
            amount / tally.seconds
        } else {
            0.0
        }
    };
    let busy = per_second(tally.cpu_seconds - tally.spin_seconds) / spec.threads as f64;
    let mut rows = vec![
        ("target", format!("{} ({})", spec.host, spec.address)),
        (
            "load",
            format!(
                "{pace}; connections: {}, pipeline: {}",
                spec.connections, spec.pipeline
            ),
        ),
        (
            "generator",
            format!(
                "{engine}; threads: {}, {:.0}% busy",
                spec.threads,
                busy * 100.0
            ),
        ),
        (
            "replies",
            format!("{} in {:.2} s", tally.requests, tally.seconds),
        ),
        (
            "rate",
            format!(
                "{:.1}/s, {:.2} MiB/s of content",
                measurement.rate,
                per_second(tally.body_bytes as f64) / f64::from(1 << 20)
            ),
        ),
        ("statuses", counts(&tally.statuses)),
        ("errors", counts(&tally.errors)),
    ];
    rows.extend(tls.map(|tls| ("tls", tls.to_string())));
    let extras = [
        ("connects", tally.connects),
        ("resumed", tally.resumed),
        ("deliveries", tally.deliveries),
        ("retries", tally.retries),
        ("unserved", tally.unserved),
    ];
    rows.extend(
        extras
            .into_iter()
            .filter(|&(_, count)| count > 0)
            .map(|(name, count)| (name, count.to_string())),
    );
    rows.extend(
        tally
            .idle_open
            .map(|open| ("idle", format!("{open} of {} still open", spec.idle))),
    );

    let columns = |cells: [String; 7]| cells.map(|cell| format!("{cell:>10}")).concat();
    let times = |p: &Percentiles| {
        columns([p.mean, p.p50, p.p90, p.p99, p.p99_9, p.p99_99, p.max].map(time))
    };
    rows.push(("", String::new()));
    rows.push((
        "",
        columns(["mean", "p50", "p90", "p99", "p99.9", "p99.99", "max"].map(String::from)),
    ));
    rows.push(("latency", times(&measurement.latency_us)));
    let stages = [
        ("first byte", &measurement.first_byte_us),
        ("connect", &measurement.connect_us),
        ("handshake", &measurement.handshake_us),
        ("delivery", &measurement.delivery_us),
        ("lateness", &measurement.lateness_us),
    ];
    rows.extend(
        stages
            .map(|(name, p)| Some((name, times(p.as_ref()?))))
            .into_iter()
            .flatten(),
    );
    let line =
        |(name, value): &(&str, String)| format!("{name:<10} {value}").trim_end().to_owned() + "\n";
    rows.iter().map(line).collect()
}

pub fn warnings(spec: &Spec, turn: &Turn, measurement: &Measurement) -> Vec<String> {
    let tally = &measurement.tally;
    let mut warnings = Vec::new();
    let only = |counts: &BTreeMap<String, u64>, keep: fn(&str) -> bool| {
        let mut kept = counts.clone();
        kept.retain(|name, _| keep(name));
        Some(kept).filter(|kept| !kept.is_empty())
    };
    if let Some(rate) = turn.rate {
        let chance = match turn.arrivals {
            Arrivals::Uniform => 0.0,
            Arrivals::Poisson => 3.0 / (tally.scheduled as f64).sqrt(),
        };
        if tally.errors.contains_key("unsent") || measurement.rate < rate * (0.95 - chance) {
            warnings.push(format!(
                "the rate was missed: {:.0} replies a second, of {rate} asked for; \
                 the server or the generator is too slow, or --connections is too low",
                measurement.rate
            ));
        }
    } else if let (Some(mean), None) = (measurement.latency_us.mean, turn.requests) {
        // Little's law. Under -n the connections fall idle one by one, and it does not hold.
        let depth = spec
            .requests_per_connection
            .unwrap_or(u64::MAX)
            .min(spec.pipeline as u64);
        let (kept, seen) = (
            spec.connections as f64 * depth as f64,
            measurement.rate * mean / 1e6,
        );
        if !(0.8..1.25).contains(&(seen / kept)) {
            warnings.push(format!(
                "rate × mean latency gives {seen:.1} requests in flight, not {kept}: \
                 the latencies do not describe the whole run"
            ));
        }
    }
    warnings.extend(tally.tls_error.clone());
    let resumes = spec.tls.as_ref().is_some_and(|offer| offer.resume);
    if resumes && tally.connects > 2 * spec.connections as u64 && tally.resumed == 0 {
        warnings
            .push("the server resumed no session, so every handshake was a full one".to_owned());
    }
    if spec.subscribers > 0 && !spec.mix.iter().any(super::Request::publishes) {
        warnings
            .push("nothing was published, as the URL's path does not end in /publish".to_owned());
    }
    if tally.unserved > 0 {
        warnings.push(format!(
            "{} of {} connections were unserved: they never got a reply",
            tally.unserved, spec.connections
        ));
    }
    if let Some(open) = tally.idle_open.filter(|&open| open < spec.idle as u64) {
        warnings.push(format!(
            "only {open} of {} idle connections were open at the end",
            spec.idle
        ));
    }
    if let Some(errors) = only(&tally.errors, |kind| kind.starts_with("client-")) {
        warnings.push(format!(
            "this machine, not the server, caused these errors: {}",
            counts(&errors)
        ));
    }
    if let Some(statuses) = only(&tally.statuses, |status| !status.starts_with('2')) {
        warnings.push(format!(
            "the rate includes replies that are not 2xx: {}",
            counts(&statuses)
        ));
    }
    warnings
}

pub fn counts(counts: &BTreeMap<String, u64>) -> String {
    let items: Vec<_> = counts
        .iter()
        .map(|(name, count)| format!("{count} × {name}"))
        .collect();
    if items.is_empty() {
        "none".into()
    } else {
        items.join(", ")
    }
}

fn time(micros: Option<f64>) -> String {
    match micros {
        None => "-".into(),
        Some(micros @ ..1e3) => format!("{micros:.1} µs"),
        Some(micros @ ..1e6) => format!("{:.2} ms", micros / 1e3),
        Some(micros) => format!("{:.2} s", micros / 1e6),
    }
}
