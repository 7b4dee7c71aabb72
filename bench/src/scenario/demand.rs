//! What a request asks of the built-in routes. A path is read here once, and nowhere else.

use std::time::Duration;

use ioduel_load::Request;

use super::values::Sleep;

/// The default is a request that asks for nothing in particular.
#[derive(Clone, Copy, Default)]
pub struct Demand {
    pub work_micros: u64,
    /// The wait on the server's own timer.
    pub sleep: Duration,
    /// The calls to the upstream, and how long the upstream takes over each.
    pub calls: u64,
    pub delay: Duration,
    /// The length of the reply that the proxy fetches; 0 if the path does not say.
    pub proxied_bytes: u64,
    pub blocks: Option<Blocks>,
    /// Whether the request's body is written to the log.
    pub appends: bool,
}

/// Random reads of the data file.
#[derive(Clone, Copy)]
pub struct Blocks {
    pub count: u64,
    pub size: u64,
}

impl Demand {
    pub fn of(request: &Request) -> Self {
        let (route, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
        let parameter = |name: &str| {
            (query.split('&')).find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
        };
        let amount = |name: &str| match route {
            "/api" => parameter(name),
            _ => route.strip_prefix(&format!("/{name}/")),
        };
        let number = |text: Option<&str>| text?.parse::<u64>().ok();
        let sleep = amount("sleep").and_then(|text| text.parse::<Sleep>().ok());
        let listed_blocks = parameter("at").map(|offsets| offsets.split(',').count() as u64);
        let blocks = (listed_blocks.or(number(parameter("count")))).zip(number(parameter("size")));
        Self {
            work_micros: number(amount("work")).unwrap_or(0),
            sleep: Duration::from_secs_f64(sleep.map_or(0.0, |sleep| sleep.millis() / 1e3)),
            calls: number(amount("calls")).unwrap_or(route.starts_with("/proxy/").into()),
            delay: Duration::from_micros(number(amount("delay")).unwrap_or(0)),
            proxied_bytes: number(route.strip_prefix("/proxy/bytes/")).unwrap_or(0),
            blocks: (blocks.filter(|_| route == "/blocks"))
                .map(|(count, size)| Blocks { count, size }),
            appends: route == "/append" || route == "/publish" && parameter("sync").is_some(),
        }
    }

    /// How long the request waits, for the timer and for the upstream.
    pub fn wait(&self) -> Duration {
        self.sleep.saturating_add(self.delay)
    }
}

/// The mean of something over the requests that a mix sends. `demands` has one for each request.
pub fn mean(mix: &[Request], demands: &[Demand], of: impl Fn(&Demand) -> f64) -> f64 {
    let weights = mix.iter().map(|request| request.weight);
    let weighted = weights
        .clone()
        .zip(demands)
        .map(|(weight, demand)| weight * of(demand));
    weighted.sum::<f64>() / weights.sum::<f64>()
}
