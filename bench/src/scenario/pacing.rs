//! How many rounds a point gets, how long each is, and about how much time that takes.

use std::time::Duration;

use ioduel_analysis::figure::samples_needed;
use ioduel_results::{Metric, Program, ROUNDS_TO_SAMPLE_PLACEMENT, Times};

use super::point::Point;
use super::values::Warmup;

/// Each entry's scored time in a round, in closed and in open loop. Fresh processes differ, so
/// many short rounds give narrower intervals than a few long ones.
const SHORT_ROUND: [Duration; 2] = [Duration::from_millis(150), Duration::from_millis(200)];
/// Each entry's scored time in a round where the number of rounds is fixed, or where starting a
/// server takes long.
const LONG_ROUND: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(1)];
/// Each mirror's scored time in a round, and how many times as much its service gets.
const MIRROR_ROUND: Duration = Duration::from_millis(100);
const MIRRORED_SHARE: u32 = 8;
/// The longest that a round is made, for the samples of a percentile that was named.
const LONGEST_ROUND: Duration = Duration::from_secs(30);
/// At a low rate a round is made long enough for this many requests, within a limit.
const FEWEST_ARRIVALS: (f64, Duration) = (20.0, Duration::from_secs(2));
/// Each entry's time in the one round of a probe.
const PROBE: Duration = Duration::from_millis(500);
const LONGEST_WARMUP: Duration = Duration::from_millis(100);
/// The shortest turn, and how many latencies a closed-loop turn lasts. The machine's speed moves by
/// tens of percent within a second, so the entries must take turns faster than that. But a
/// closed-loop turn fills and drains every connection, which favours the models that batch least.
const USUAL_TURN: (Duration, u32) = (Duration::from_millis(20), 8);
/// The same for closed-loop turns among builds of one model, which all batch alike.
const ONE_MODEL_TURN: (Duration, u32) = (Duration::from_millis(2), 1);
/// An open-loop turn where there are services. It has no lead-in, in which they could hide work.
const SERVICE_TURN: Duration = Duration::from_millis(100);
const LONGEST_TURN: Duration = Duration::from_secs(1);
/// About what it takes to open, and later to close, one connection.
const PER_SOCKET: Duration = Duration::from_micros(60);
/// About what it takes to begin and end one turn, and to deliver an event to one subscriber.
const PER_TURN: Duration = Duration::from_millis(3);
const PER_DELIVERY: Duration = Duration::from_micros(7);
/// About what it takes to start and stop one server.
const PER_SERVER: Duration = Duration::from_millis(25);

/// How the number of a point's rounds is decided.
#[derive(Clone, Copy, PartialEq)]
pub enum Rounds {
    Exactly(u64),
    /// At least so many, and then more until the differences are resolved or the time is spent.
    AtLeast(u64),
}

impl Rounds {
    pub fn least(self) -> u64 {
        let (Self::Exactly(count) | Self::AtLeast(count)) = self;
        count
    }
}

impl Point {
    pub fn rounds(&self) -> Rounds {
        let settings = &self.settings;
        let is_hurried = settings.budget.is_some() || settings.quick == Some(true);
        match (settings.rounds, settings.precision) {
            _ if self.probe => Rounds::Exactly(1),
            (Some(count), None) => Rounds::Exactly(count.0),
            (Some(count), Some(_)) => Rounds::AtLeast(count.0),
            (None, _) if settings.load.hot_connections.is_some() && !is_hurried => {
                Rounds::AtLeast(ROUNDS_TO_SAMPLE_PLACEMENT as u64)
            }
            // Two rounds are the fewest that give an interval.
            (None, _) if is_hurried => Rounds::AtLeast(2),
            (None, _) if settings.mirror.is_some() => Rounds::AtLeast(4),
            (None, _) => Rounds::AtLeast(5),
        }
    }

    /// Each entry's scored time in a round, at the offered `rate` if that is known. `None` if only
    /// the count of requests bounds it.
    pub fn duration(&self, rate: Option<u64>) -> Option<Duration> {
        let (settings, kind) = (&self.settings, usize::from(self.is_open_loop()));
        if settings.load.duration.is_some() || settings.load.requests.is_some() {
            return settings.load.duration.map(|span| span.0);
        }
        let is_long = settings.rounds.is_some() || self.has_externals() || self.slo.is_some();
        let usual = if self.probe {
            PROBE
        } else if settings.mirror.is_some() {
            MIRROR_ROUND
        } else if !is_long || settings.quick == Some(true) {
            SHORT_ROUND[kind]
        } else if self.gated && self.has_services() {
            LONG_ROUND[1]
        } else {
            LONG_ROUND[kind]
        };
        // No more time should go into opening connections than into using them.
        let usual = usual.max((2 * PER_SOCKET * self.spec.sockets() as u32).min(LONG_ROUND[1]));
        let (arrivals, limit) = FEWEST_ARRIVALS;
        let for_arrivals = rate.map_or(0.0, |rate| arrivals / rate as f64);
        let usual = match settings.quick {
            Some(true) => usual,
            _ => usual.max(Duration::from_secs_f64(for_arrivals).min(limit)),
        };
        let longest = match self.named_metric() {
            Some(_) => LONGEST_ROUND,
            None => LONG_ROUND[1],
        };
        let for_samples = rate.and_then(|rate| self.time_for_samples(rate));
        Some(usual.max(for_samples.unwrap_or_default().mul_f64(1.2).min(longest)))
    }

    /// A mirrored service's scored time in a round, where each mirror gets `each`. The service's
    /// figure matters most, and one long turn keeps it as warm as steady load would.
    pub fn mirrored_duration(&self, each: Duration) -> Duration {
        match self.settings.load.duration {
            Some(_) => each,
            None => each.max(MIRROR_ROUND * MIRRORED_SHARE),
        }
    }

    /// How long a turn lasts, where a request takes `latency`.
    pub fn turn_length(&self, latency: Duration) -> Duration {
        let (shortest, latencies) = match self.settings.turn {
            Some(given) => return given.0,
            None if self.is_open_loop() && self.has_services() => return SERVICE_TURN,
            None if self.is_open_loop() => return USUAL_TURN.0,
            None if self.compares_builds_of_one_model() => ONE_MODEL_TURN,
            None => USUAL_TURN,
        };
        (latency * latencies).clamp(shortest, LONGEST_TURN)
    }

    /// Whether there are several entries, which all name the same model with the same options.
    fn compares_builds_of_one_model(&self) -> bool {
        let models = self.entries.iter().map(|entry| match &entry.program {
            Program::Model { model, .. } => Some(model),
            Program::External { .. } => None,
        });
        let models: Vec<_> = models.collect();
        models.len() > 1 && (models.iter()).all(|model| model.is_some() && *model == models[0])
    }

    /// If the point is judged by a percentile: how long a round at `rate` must be to have enough
    /// samples beyond it.
    pub fn time_for_samples(&self, rate: u64) -> Option<Duration> {
        let metric = self.metric();
        let weight = |name: Option<&String>| -> f64 {
            let requests = self.spec.mix.iter();
            let named = requests.filter(|request| name.is_none_or(|name| request.group == *name));
            named.map(|request| request.weight).sum()
        };
        let samples_per_request = match &metric {
            Metric::Latency(Times::Request(name), _) => weight(Some(name)) / weight(None),
            Metric::Latency(Times::Delivery, _) => self.spec.subscribers.max(1) as f64,
            _ => 1.0,
        };
        let seconds = samples_needed(&metric)? / samples_per_request / rate as f64;
        Some(Duration::from_secs_f64(seconds.min(86_400.0)))
    }

    /// Whether the settings already show that a round has too few requests for this percentile.
    pub fn lacks_samples_for(&self, metric: &Metric) -> bool {
        let load = &self.settings.load;
        let longest = load.duration.map_or(LONG_ROUND[1], |span| span.0);
        let by_rate = load.rate.map(|rate| rate.0 as f64 * longest.as_secs_f64());
        let requests = load.requests.map(|count| count.0 as f64).or(by_rate);
        requests.is_some_and(|requests| Some(requests) < samples_needed(metric))
    }

    /// The warm-up of a server that is steady from its start.
    pub fn steady_warmup(&self, rate: Option<u64>) -> Duration {
        match self.settings.warmup {
            Some(Warmup::For(span)) => span.0,
            _ => self
                .duration(rate)
                .map_or(LONGEST_WARMUP, |whole| (whole / 5).min(LONGEST_WARMUP)),
        }
    }

    /// A guess at how long one round of all entries takes.
    pub fn round_time(&self) -> Duration {
        const GUESSED_RATE: u64 = 30_000;
        let (load, sockets) = (&self.settings.load, self.spec.sockets() as u32);
        let rate = load.rate.map(|rate| rate.0);
        let by_count = || {
            let requests = load.requests.map_or(0, |count| count.0);
            Duration::from_secs_f64(
                (requests as f64 / rate.unwrap_or(GUESSED_RATE) as f64).min(86_400.0),
            )
        };
        // Changing turns takes time, lead-ins take more, and a search tries six or seven rates.
        let factor = match self.slo {
            Some(_) => 8.0,
            None if self.is_open_loop() => 1.6,
            None => 1.25,
        };
        let duration = self.duration(rate).unwrap_or_else(by_count);
        let entries = self.servers();
        let arrivals = duration.as_secs_f64() * rate.unwrap_or(GUESSED_RATE) as f64;
        let scored = if arrivals <= duration.div_duration_f64(USUAL_TURN.0) {
            // A turn of one request ends with its reply, and the others' turns fill the gap after it.
            let turn = PER_TURN + PER_DELIVERY * self.spec.subscribers as u32;
            (turn.mul_f64(arrivals) * entries).max(duration)
        } else {
            duration.mul_f64(factor) * entries
        };
        let weighing = Duration::from_millis(if self.spec.use_idle { 500 } else { 0 });
        let start = PER_SERVER + PER_SOCKET * sockets + weighing + self.steady_warmup(rate);
        let mirrored =
            (self.settings.mirror.as_ref()).map(|_| self.mirrored_duration(duration) - duration);
        start * entries + scored + mirrored.unwrap_or_default()
    }

    /// What the point adds to the budget of a run that is given none.
    pub fn usual_budget(&self) -> Duration {
        const PER_ENTRY: Duration = Duration::from_secs(6);
        const PER_MIRROR: Duration = Duration::from_secs(17);
        // Work that a service does every few seconds must come often enough to be averaged.
        const FOR_TIMERS: Duration = Duration::from_secs(45);
        // A percentile needs about ten seconds of load on each server, to meet its rarer pauses.
        let usual = PER_ENTRY * self.servers();
        match self.metric().percentile() {
            _ if self.probe => Duration::ZERO,
            _ if self.settings.mirror.is_some() => PER_MIRROR,
            _ if self.has_externals() => (3 * usual).max(FOR_TIMERS),
            Some(_) => 3 * usual,
            None => usual,
        }
    }

    /// The number of its entries, and of any bare responder beside them.
    pub fn servers(&self) -> u32 {
        self.entries.len() as u32 + u32::from(self.has_floor())
    }
}
