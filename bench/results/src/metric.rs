//! The figures that can be tabulated and judged, and their names.

use std::fmt;
use std::str::FromStr;

use ioduel_sys::units::Usage;
use serde::{Deserialize, Serialize};

use crate::histogram::Percentiles;
use crate::spelling::nearest;

/// The unit of a metric, which decides how its figures are printed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unit {
    PerSecond,
    Micros,
    Bytes,
    Number,
    Percent,
}

/// One of the percentiles that ioduel reports.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Percentile {
    P50,
    P90,
    P99,
    #[serde(rename = "p99.9")]
    P99_9,
    #[serde(rename = "p99.99")]
    P99_99,
}

/// The times that a percentile is taken of.
#[derive(Clone, Debug, PartialEq)]
pub enum Times {
    /// Every request's latency.
    All,
    /// The latencies in the turns that the machine did not disturb.
    Undisturbed,
    /// The latencies in a typical short window.
    Typical,
    Connect,
    Handshake,
    /// From when a publish was due until a subscriber had it.
    Delivery,
    FirstByte,
    /// Latency, less the wait that was asked for.
    Late,
    /// The latencies of one request of a mix.
    Request(String),
}

macro_rules! metrics {
    ($($variant:ident $name:literal $label:literal $unit:ident,)*) => {
        /// Written as a name such as `rate`, or as a percentile such as `p99` or `connect.p50`.
        #[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
        #[serde(try_from = "String", into = "String")]
        pub enum Metric {
            #[default]
            $($variant,)*
            Latency(Times, Percentile),
        }

        /// Every metric that is not a percentile, each with its name, its label and its unit.
        static PLAIN: &[(Metric, &str, &str, Unit)] = &[$((Metric::$variant, $name, $label, Unit::$unit)),*];
    };
}

metrics! {
    Rate "rate" "throughput" PerSecond,
    SloRate "slo_rate" "throughput within the target" PerSecond,
    Cpu "cpu_us_per_request" "CPU per request" Micros,
    CpuPerDelivery "cpu_us_per_delivery" "CPU per delivery" Micros,
    CpuPerRead "cpu_us_per_read" "CPU per read" Micros,
    ContextSwitches "context_switches" "context switches per request" Number,
    ListenOverflows "listen_overflows" "listen-queue overflows" Number,
    SynRetransmits "syn_retransmits" "SYN retransmits" Number,
    IdleOpen "idle_open" "idle connections still open" Number,
    RateSpread "rate_spread" "deviation of replies per second" Number,
    SchedulerShare "scheduler_share" "scheduler's share of the profile" Percent,
    UserBytesPerConnection "user_bytes_per_connection" "user memory per connection" Bytes,
    KernelBytesPerConnection "kernel_bytes_per_connection" "kernel memory per connection" Bytes,
    BytesPerConnection "bytes_per_connection" "memory per connection" Bytes,
    BytesPerMillion "bytes_per_million" "memory for a million connections" Bytes,
    MemoryGrowth "memory_growth_bytes" "memory growth" Bytes,
}

impl Percentile {
    pub const ALL: [Self; 5] = [Self::P50, Self::P90, Self::P99, Self::P99_9, Self::P99_99];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|known| known.to_string() == name)
    }

    pub fn quantile(self) -> f64 {
        [0.5, 0.9, 0.99, 0.999, 0.9999][self as usize]
    }
}

impl fmt::Display for Percentile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl Times {
    fn prefix(&self) -> &str {
        match self {
            Self::All => "",
            Self::Undisturbed => "undisturbed",
            Self::Typical => "typical",
            Self::Connect => "connect",
            Self::Handshake => "handshake",
            Self::Delivery => "delivery",
            Self::FirstByte => "first_byte",
            Self::Late => "late",
            Self::Request(name) => name,
        }
    }

    fn prefixed(prefix: &str) -> Self {
        let known = [
            Self::All,
            Self::Undisturbed,
            Self::Typical,
            Self::Connect,
            Self::Handshake,
            Self::Delivery,
            Self::FirstByte,
            Self::Late,
        ];
        let known = known.into_iter().find(|times| times.prefix() == prefix);
        known.unwrap_or_else(|| Self::Request(prefix.to_owned()))
    }
}

impl Metric {
    pub const fn pooled(percentile: Percentile) -> Self {
        Self::Latency(Times::All, percentile)
    }

    pub const fn undisturbed(percentile: Percentile) -> Self {
        Self::Latency(Times::Undisturbed, percentile)
    }

    pub const fn typical(percentile: Percentile) -> Self {
        Self::Latency(Times::Typical, percentile)
    }

    /// Refuses the percentile of a request that is not among `requests`.
    pub fn check(&self, requests: &[&str]) -> Result<(), Usage> {
        match self {
            Self::Latency(Times::Request(name), _) if !requests.contains(&name.as_str()) => {
                Err(unknown(&self.to_string()))
            }
            _ => Ok(()),
        }
    }

    fn plain(&self) -> Option<&'static (Metric, &'static str, &'static str, Unit)> {
        PLAIN.iter().find(|(metric, ..)| metric == self)
    }

    pub fn percentile(&self) -> Option<Percentile> {
        match self {
            Self::Latency(_, percentile) => Some(*percentile),
            _ => None,
        }
    }

    /// The metric's name in a sentence or a table's title.
    pub fn label(&self) -> String {
        let Self::Latency(times, at) = self else {
            return self.plain().map_or("", |plain| plain.2).to_owned();
        };
        match times {
            Times::All => format!("{at} latency"),
            Times::Undisturbed => format!("undisturbed {at} latency"),
            Times::Typical => format!("typical {at} latency"),
            Times::Connect => format!("{at} time to connect"),
            Times::Handshake => format!("{at} handshake time"),
            Times::Delivery => format!("{at} delivery time"),
            Times::FirstByte => format!("{at} time to the first byte"),
            Times::Late => format!("{at} timer lateness"),
            Times::Request(name) => format!("{at} latency of \"{name}\" requests"),
        }
    }

    pub fn unit(&self) -> Unit {
        self.plain().map_or(Unit::Micros, |plain| plain.3)
    }

    /// Whether the metric is the server's CPU time for some unit of work.
    pub fn is_cpu_time(&self) -> bool {
        matches!(self, Self::Cpu | Self::CpuPerDelivery | Self::CpuPerRead)
    }

    pub fn higher_is_better(&self) -> bool {
        matches!(self, Self::Rate | Self::SloRate | Self::IdleOpen)
    }

    /// Whether the metric says anything under this kind of load. In open loop the rate is the one
    /// offered; in closed loop the percentiles restate the rate.
    pub fn suits(&self, open_loop: bool, slo: bool) -> bool {
        match self {
            Self::SloRate => slo,
            _ if slo => false,
            Self::Rate => !open_loop,
            _ => open_loop || self.percentile().is_none(),
        }
    }
}

fn unknown(name: &str) -> Usage {
    let percentiles = Percentile::ALL.into_iter().flat_map(|at| {
        [
            Metric::pooled(at),
            Metric::undisturbed(at),
            Metric::typical(at),
        ]
    });
    let known = PLAIN.iter().map(|plain| plain.0.clone()).chain(percentiles);
    let known: Vec<_> = known.map(String::from).collect();
    let nearest = nearest(name, known.iter().map(String::as_str));
    Usage(format!(
        "there is no metric `{name}`; did you mean `{nearest}`?"
    ))
}

impl FromStr for Metric {
    type Err = Usage;

    fn from_str(name: &str) -> Result<Self, Usage> {
        let latency = |percentile: Percentile| {
            let prefix = match name.strip_suffix(&percentile.to_string())? {
                "" => "",
                prefix => prefix.strip_suffix('.')?,
            };
            Some(Self::Latency(Times::prefixed(prefix), percentile))
        };
        let plain = PLAIN.iter().find(|plain| plain.1 == name);
        plain
            .map(|plain| plain.0.clone())
            .or_else(|| Percentile::ALL.into_iter().find_map(latency))
            .ok_or_else(|| unknown(name))
    }
}

impl fmt::Display for Metric {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Latency(Times::All, percentile) => percentile.fmt(formatter),
            Self::Latency(times, percentile) => {
                write!(formatter, "{}.{percentile}", times.prefix())
            }
            _ => formatter.write_str(self.plain().map_or("", |plain| plain.1)),
        }
    }
}

impl TryFrom<String> for Metric {
    type Error = Usage;

    fn try_from(name: String) -> Result<Self, Usage> {
        name.parse()
    }
}

impl From<Metric> for String {
    fn from(metric: Metric) -> String {
        metric.to_string()
    }
}

impl Percentiles {
    pub fn at(&self, percentile: Percentile) -> Option<f64> {
        [self.p50, self.p90, self.p99, self.p99_9, self.p99_99][percentile as usize]
    }
}
