//! One point of an experiment, and the limits on its settings.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use ioduel_common::limits;
use ioduel_load::{Arrivals, Request, Spec};
use ioduel_results::format;
use ioduel_results::{Check, Layer, Metric, Percentile, Slo};
use ioduel_sys::units::{Count, Span, Usage};

use super::demand::{self, Demand};
use super::entry::{self, Entry};
use super::mix::{self, Bodies};
use super::settings::Settings;
use super::upstream::{self, UpstreamSpec};
use super::values::slo;

pub const MAX_ROUNDS: u64 = 1000;
const MAX_SUBJECT: usize = 48;
const MAX_KEY: usize = 1000;
const MAX_SYSCALL_TAX: Span = Span(Duration::from_micros(20));

/// One workload, which every entry gets.
#[derive(Clone)]
pub struct Point {
    pub part: String,
    /// The swept keys, with their values here.
    pub axes: Layer,
    pub settings: Settings,
    pub entries: Vec<Entry>,
    pub upstreams: Vec<UpstreamSpec>,
    /// The load's settings, except for the address, the CPUs and the expected lengths, which each
    /// round fills in.
    pub spec: Spec,
    /// What each request of `spec.mix` asks of the built-in routes.
    pub demands: Vec<Demand>,
    pub slo: Option<Slo>,
    /// What an external must answer with 2xx before it counts as started.
    pub ready: Option<Request>,
    /// Whether the point only finds the peak rate for another.
    pub probe: bool,
    /// Whether `--fail-over` judges this point.
    pub gated: bool,
    /// Whether the load comes from another host, which is known once the hosts have been reached.
    pub crosses_network: bool,
    /// The probe that finds the peak rate that `of-peak` refers to.
    pub peak: Option<usize>,
    /// With TLS: the earlier point that is the same in plain text.
    pub plain: Option<usize>,
}

impl Point {
    pub(super) fn new(
        part: &str,
        axes: &Layer,
        mut settings: Settings,
        bodies: &mut Bodies,
    ) -> Result<Self> {
        let mix = mix::requests(&settings, bodies)?;
        let entries = entry::entries(&settings).map_err(Usage)?;
        if entries
            .iter()
            .any(|entry| entry.url().is_some_and(|url| url.is_https()))
        {
            settings.tls = Some(true);
        }
        // A user's own server may have a path such as `/append`, which is then none of our routes.
        let has_routes = settings.mirror.is_none()
            && entries
                .iter()
                .any(|entry| entry.program.model_name().is_some());
        let demands: Vec<_> = if has_routes || !settings.has_written_paths() {
            mix.iter().map(Demand::of).collect()
        } else {
            vec![Demand::default(); mix.len()]
        };
        // Evenly spaced requests can keep in step with the clock ticks that split the CPU time.
        if settings.mirror.is_some() && (settings.load.rate.is_some() || settings.of_peak.is_some())
        {
            settings.load.arrivals.get_or_insert(Arrivals::Poisson);
        }
        size_the_load(&mut settings, &mix, &demands).map_err(Usage)?;
        let spec = Spec::new(
            &settings.load,
            SocketAddr::from(([127, 0, 0, 1], 0)),
            "localhost",
            mix,
        )?;
        // Offsets differ in length from entry to entry, and servers answer a publish as they like.
        if spec.subscribers > 0 || demands.iter().any(|demand| demand.appends) {
            settings.check.get_or_insert(Check::Status);
        }
        // A time or an id in the external's reply goes on changing, and stands still in its copies.
        if settings.mirror.is_some() {
            settings.check.get_or_insert(Check::Length);
        }
        let point = Self {
            part: part.to_owned(),
            axes: axes.clone(),
            entries,
            upstreams: upstream::upstreams(
                &settings,
                demands.iter().any(|demand| demand.calls > 0),
            )
            .map_err(Usage)?,
            slo: settings
                .slo
                .as_deref()
                .map(|text| slo(text).map_err(|error| Usage(format!("--slo {text}: {error}"))))
                .transpose()?,
            ready: mix::ready_request(&settings)?,
            settings,
            spec,
            demands,
            probe: false,
            gated: false,
            crosses_network: false,
            peak: None,
            plain: None,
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
        if settings.calls.is_some_and(|calls| calls.0 > limits::CALLS) {
            return Err(format!("--calls must be from 0 to {}", limits::CALLS));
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
        if settings.load.hot_connections.is_some() && !self.is_open_loop() {
            return Err("--hot-connections needs a --rate or --of-peak: at full load, every connection is busy".to_owned());
        }
        self.check_reads()?;
        self.check_mirror()?;
        self.check_services()?;
        if settings.turn.is_some_and(|turn| turn.0.is_zero()) {
            return Err("--turn must be above 0".to_owned());
        }
        if let Some(tax) = settings.syscall_tax.filter(|&tax| tax > MAX_SYSCALL_TAX) {
            return Err(format!(
                "--syscall-tax must be at most {MAX_SYSCALL_TAX}, not {tax}; give it a unit, as in 500ns"
            ));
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

    /// The length of a log record; `None` if the servers get no log. With a handler of one's own,
    /// the length is a guess.
    pub fn record_length(&self) -> Option<usize> {
        let record = (self.spec.mix.iter().zip(&self.demands)).find(|(_, demand)| demand.appends);
        let length = record.map(|(request, _)| request.body.len().max(1));
        length.or(self.settings.log_dir.as_ref().map(|_| 4096))
    }

    /// Whether the entries speak TLS, which `--tls-resume` implies.
    pub fn uses_tls(&self) -> bool {
        self.settings.tls.or(self.settings.load.tls_resume) == Some(true)
    }

    pub fn is_open_loop(&self) -> bool {
        self.settings.load.rate.is_some() || self.settings.of_peak.is_some() || self.slo.is_some()
    }

    /// The metric that a flag or the scenario names, if it suits this kind of load.
    pub fn named_metric(&self) -> Option<&Metric> {
        let suits = |metric: &&Metric| metric.suits(self.is_open_loop(), self.slo.is_some());
        self.settings.metric.as_ref().filter(suits)
    }

    /// What the point is judged by. It follows from the settings alone, never from the figures.
    pub fn metric(&self) -> Metric {
        let waits = self.uses_timers() || self.record_length().is_some() || self.evicts_files();
        match self.named_metric() {
            Some(named) => named.clone(),
            None if self.slo.is_some() => Metric::SloRate,
            None if self.spec.subscribers > 0 => Metric::CpuPerDelivery,
            None if self.settings.mirror.is_some() => Metric::Cpu,
            None if !self.is_open_loop() => match self.reads_per_request() {
                Some(_) => Metric::CpuPerRead,
                None if waits => Metric::Rate,
                None => Metric::Cpu,
            },
            // Behind a network card, CPU time misses some of the kernel's work.
            None if self.gated && self.crosses_network => Metric::undisturbed(Percentile::P50),
            // A percentile varies too much between rounds to be held to a gate's few percent.
            None if self.settings.fail_over.is_some() => Metric::Cpu,
            None if self.lacks_samples_for(&Metric::undisturbed(Percentile::P99)) => {
                Metric::undisturbed(Percentile::P50)
            }
            None => Metric::undisturbed(Percentile::P99),
        }
    }

    /// The label of the entry that the others are compared with.
    pub fn baseline(&self) -> &str {
        self.settings
            .baseline
            .as_ref()
            .unwrap_or(&self.entries[0].label)
    }

    /// Whether its requests keep a server so busy that the generator needs only a small part of a
    /// core, and so may run on the server's.
    pub fn has_heavy_requests(&self) -> bool {
        const HEAVY_MICROS: f64 = 250.0;
        demand::mean(&self.spec.mix, &self.demands, |demand| {
            demand.work_micros as f64
        }) >= HEAVY_MICROS
    }

    /// The server cores without which its figures would not answer the question.
    pub fn needed_cores(&self) -> Option<usize> {
        // In a sweep of workers, a point can use no more cores than it has workers.
        let swept = self
            .settings
            .workers
            .filter(|_| self.axes.contains_key("workers"));
        let usable = swept.map_or(u64::MAX, |workers| workers.0);
        Some(self.settings.needs_cores?.0.min(usable) as usize)
    }

    /// Its part and its place in any sweep, for a message.
    pub fn name(&self) -> String {
        let axes =
            (self.axes.iter()).map(|(key, value)| format!("{key} {}", format::setting(key, value)));
        let part = (!self.part.is_empty()).then(|| format!("\"{}\"", self.part));
        part.into_iter()
            .chain(axes)
            .collect::<Vec<_>>()
            .join(" at ")
    }

    pub fn has_externals(&self) -> bool {
        (self.entries.iter()).any(|entry| entry.program.model_name().is_none())
    }

    pub fn uses_files(&self) -> bool {
        self.file_count() > 0
    }

    /// The requests that the load can have under way at one time.
    pub fn in_flight(&self) -> u64 {
        (self.spec.connections * self.spec.pipeline) as u64
    }

    /// The most calls that a server can have under way to one upstream; 0 if it has none.
    pub fn calls_in_flight(&self) -> u64 {
        if self.upstreams.is_empty() {
            return 0;
        }
        let most = self.demands.iter().map(|demand| demand.calls).max();
        self.spec.connections as u64 * most.unwrap_or(0).clamp(1, limits::CALLS)
    }

    /// Lowers the count of idle connections, in the point's name too if it is swept.
    pub fn cut_idle(&mut self, idle: u64) {
        (self.spec.idle, self.settings.load.idle) = (idle as usize, Some(Count(idle)));
        self.axes
            .entry("idle")
            .and_modify(|value| *value = idle.into());
    }

    /// Lowers the count of workers in a sweep of them.
    pub fn cut_workers(&mut self, workers: u64) {
        self.settings.workers = Some(Count(workers));
        self.axes.insert("workers".to_owned(), workers.into());
    }

    /// What is asked for, in a few words.
    pub fn subject(&self) -> String {
        let names = self.names();
        match self.settings.request.as_ref().map(Vec::len) {
            Some(count @ 2..) if names.chars().count() > MAX_SUBJECT || count > MAX_SUBJECT => {
                format!("a mix of {count} requests")
            }
            _ if names.chars().count() > MAX_SUBJECT => {
                names.chars().take(MAX_SUBJECT - 1).chain(['…']).collect()
            }
            _ => names,
        }
    }

    /// What is asked for, as the results' key for the point has it.
    pub fn key(&self) -> String {
        match self.names() {
            names if names.len() <= MAX_KEY => names,
            names => format!(
                "{} ({:08x})",
                self.subject(),
                crc32fast::hash(names.as_bytes())
            ),
        }
    }

    /// The most that can be in request bodies at one time.
    pub fn upload_bytes(&self) -> u64 {
        let largest = self.spec.mix.iter().map(|request| request.body.len()).max();
        largest.unwrap_or(0) as u64 * self.in_flight()
    }

    /// The most that subscribers which read can be owed: two events from each publisher, or in open
    /// loop all that are published at `rate` within the timeout.
    pub fn event_bytes(&self, rate: Option<f64>) -> u64 {
        /// What a server adds to each event, rounded up.
        const OVERHEAD: u64 = 256;
        let largest = self.spec.mix.iter().map(|request| request.body.len()).max();
        let at_rate = rate.unwrap_or(0.0) * self.spec.timeout.as_secs_f64();
        let events = (2 * self.in_flight()).max(at_rate as u64);
        match self.spec.subscribers {
            0 => 0,
            _ => events.saturating_mul(largest.unwrap_or(0) as u64 + OVERHEAD),
        }
    }

    /// The most that can be in upstreams' replies at one time, where the paths say their lengths.
    pub fn upstream_reply_bytes(&self) -> u64 {
        let lengths = self.demands.iter().map(|demand| demand.proxied_bytes);
        // A reply still counts while it is passed on, and the next may have begun by then.
        2 * self.calls_in_flight() * lengths.max().unwrap_or(0).min(limits::BODY as u64)
    }

    /// How many different files the load asks for.
    pub fn file_count(&self) -> u64 {
        let paths = self.spec.mix.iter().map(|request| &request.path);
        paths.filter(|path| path.starts_with("/files/")).count() as u64
    }

    /// Whether the load asks for a file that is dropped from the page cache before each turn.
    pub fn evicts_files(&self) -> bool {
        let sets = self.settings.files.iter().flatten();
        sets.filter(|set| set.evict).any(|set| {
            let folder = format!("/files/{}/", set.name);
            (self.spec.mix.iter()).any(|request| request.path.starts_with(&folder))
        })
    }

    pub fn uses_timers(&self) -> bool {
        !self.spec.connect_only && self.demands.iter().any(|demand| !demand.sleep.is_zero())
    }

    fn names(&self) -> String {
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

/// Chooses the connections and the timeout where they are not given, so that neither limits
/// requests that are meant to take long. Too few connections for the offered rate are refused.
fn size_the_load(
    settings: &mut Settings,
    mix: &[Request],
    demands: &[Demand],
) -> Result<(), String> {
    const USUAL_CONNECTIONS: u64 = 256;
    const USUAL_TIMEOUT: f64 = 5.0;
    const LONGEST_TIMEOUT: f64 = 86_400.0;
    let load = &mut settings.load;
    let mean = |of: fn(&Demand) -> f64| demand::mean(mix, demands, of);
    let wait = mean(|demand| demand.wait().as_secs_f64());
    // By Little's law, this many requests are waiting at any moment.
    let waiting = (load.rate.map_or(0.0, |rate| rate.0 as f64) * wait) as u64;
    // With one request at a time, the depth is the number of reads in flight.
    let usual = if load.rate.is_none() && demands.iter().all(|demand| demand.blocks.is_some()) {
        1
    } else {
        waiting.saturating_mul(2).max(USUAL_CONNECTIONS)
    };
    let connections = *load.connections.get_or_insert(Count(usual));
    if connections.0 > 0 && waiting > connections.0 {
        return Err(format!(
            "at this --rate, {waiting} requests wait at any moment, so {connections} connections would be the limit; give more --connections"
        ));
    }
    let longest_wait = demands
        .iter()
        .map(Demand::wait)
        .max()
        .unwrap_or_default()
        .as_secs_f64();
    let work = mean(|demand| demand.work_micros as f64 / 1e6);
    let depth = load.pipeline.map_or(1, |depth| depth.0) as f64;
    let needed = 2.0 * depth * (longest_wait + work * connections.0 as f64);
    if needed > USUAL_TIMEOUT {
        let timeout = Duration::from_secs(needed.min(LONGEST_TIMEOUT).ceil() as u64);
        load.timeout.get_or_insert(Span(timeout));
    }
    Ok(())
}

/// Removes the points that are not `kept`, and renumbers the references among the rest.
pub fn keep(points: &mut Vec<Point>, kept: &[bool]) {
    let new_index =
        |old: usize| kept[old].then(|| kept[..old].iter().filter(|kept| **kept).count());
    for point in points.iter_mut() {
        (point.peak, point.plain) = (
            point.peak.and_then(new_index),
            point.plain.and_then(new_index),
        );
    }
    let mut kept = kept.iter();
    points.retain(|_| kept.next() == Some(&true));
}
