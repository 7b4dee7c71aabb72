//! One point of a plan, and the limits on its settings.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use ioduel_common::limits;
use ioduel_load::{Request, Spec};
use ioduel_results::{Check, Layer, Slo};
use ioduel_sys::units::{Count, Span, Usage};

use super::backend::{self, Backend};
use super::entry::{self, Entry};
use super::mix::{self, Bodies};
use super::settings::Settings;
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
    pub backends: Vec<Backend>,
    /// All but the address, the CPUs and the expected lengths.
    pub spec: Spec,
    pub slo: Option<Slo>,
    /// What an external must answer with 2xx before it counts as started.
    pub ready: Option<Request>,
    /// The earlier point whose peak rates `of-peak` refers to.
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
        settings.load.connections.get_or_insert(Count(256));
        let spec = Spec::new(
            &settings.load,
            SocketAddr::from(([127, 0, 0, 1], 0)),
            "localhost",
            mix::requests(&settings, bodies)?,
        )?;
        // Offsets differ in length from entry to entry, and servers answer a publish as they like.
        if spec.subscribers > 0 || spec.mix.iter().any(mix::appends) {
            settings.check.get_or_insert(Check::Status);
        }
        let point = Self {
            part: part.to_owned(),
            axes: axes.clone(),
            entries: entry::entries(&settings).map_err(Usage)?,
            backends: backend::backends(&settings, &spec.mix).map_err(Usage)?,
            slo: settings
                .slo
                .as_deref()
                .map(|text| slo(text).map_err(|error| Usage(format!("--slo {text}: {error}"))))
                .transpose()?,
            ready: mix::ready_request(&settings)?,
            settings,
            spec,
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

    /// `None` if its servers get no log. With a handler of one's own, the length is a guess.
    pub fn record_length(&self) -> Option<usize> {
        let record = self.spec.mix.iter().find(|request| mix::appends(request));
        let length = record.map(|request| request.body.len().max(1));
        length.or(self.settings.log_dir.as_ref().map(|_| 4096))
    }

    /// Resuming sessions implies it.
    pub fn uses_tls(&self) -> bool {
        self.settings.tls.or(self.settings.load.tls_resume) == Some(true)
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
        (largest.unwrap_or(0) * self.spec.connections * self.spec.pipeline) as u64
    }

    pub fn uses_timers(&self) -> bool {
        !self.spec.connect_only
            && self
                .spec
                .mix
                .iter()
                .any(|request| mix::asks_for(request, "sleep"))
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
