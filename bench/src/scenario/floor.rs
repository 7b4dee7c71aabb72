//! The bare responder that is measured beside the entries, to show the machine's own latency.

use std::time::Duration;

use ioduel_load::Flags;
use ioduel_sys::units::Span;

use super::mix::Bodies;
use super::point::Point;
use super::settings::Settings;
use super::values::Warmup;

const FLOOR: &str = r#"machine's floor=exec "$IODUEL" floor"#;
const WARMUP: Span = Span(Duration::from_millis(10));

impl Point {
    /// Whether the point has a floor. One that is not about latency would only lose time to it.
    pub fn has_floor(&self) -> bool {
        self.is_open_loop()
            && self.settings.mirror.is_none()
            && self.slo.is_none()
            && self.spec.subscribers == 0
            && !self.spec.connect_only
            && (self.metric().percentile().is_some() || !self.gated)
    }

    /// The point at which the bare responder gets the same arrivals on the same connections, with
    /// the smallest of requests and with no TLS.
    pub fn floor(&self) -> anyhow::Result<Point> {
        let (settings, load) = (&self.settings, &self.settings.load);
        let settings = Settings {
            models: Some(Vec::new()),
            external: Some(vec![FLOOR.to_owned()]),
            workers: settings.workers,
            syscall_tax: settings.syscall_tax,
            of_peak: settings.of_peak,
            turn: Some(Span(self.turn_length(Duration::ZERO))),
            warmup: Some(Warmup::For(WARMUP)),
            load: Flags {
                connections: load.connections,
                hot_connections: load.hot_connections,
                pipeline: load.pipeline,
                requests_per_connection: load.requests_per_connection,
                rate: load.rate,
                threads: load.threads,
                engine: load.engine,
                ..Flags::default()
            },
            ..Settings::default()
        };
        Point::new(&self.part, &self.axes, settings, &mut Bodies::default())
    }
}
