//! How the points of a run are related: which can share servers, and which have the same workload.

use ioduel_results::Layer;

use super::layer::has_scope;
use super::point::Point;
use super::role::Scope;
use super::settings;

impl Point {
    /// The settings that say who takes part and what they are given, but not how fast.
    pub fn workload(&self) -> Layer {
        let mut layer = self.settings.to_layer();
        layer.retain(|key, _| !has_scope(key, Scope::Pacing));
        layer
    }

    /// Whether the settings of both points ask for the same servers and the same connections.
    pub fn needs_same_servers(&self, other: &Self) -> bool {
        let fixed = |point: &Self| {
            let mut layer = point.settings.to_layer();
            layer.retain(|key, _| !settings::is(key, |role| role.varies_by_turn));
            layer
        };
        // A log or a file would outlast its turn.
        let has_state = |point: &Self| {
            point.record_length().is_some() || point.uses_files() || point.data_size().is_some()
        };
        // A mirror is made as busy as its service is at one point.
        self.settings.mirror.is_none()
            && fixed(self) == fixed(other)
            && self.upstreams == other.upstreams
            && (self.workload() == other.workload() || !has_state(self) && !has_state(other))
    }
}
