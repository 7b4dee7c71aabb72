//! Workloads in which the models answer with copies of an external's replies.

use ioduel_results::{Layer, MirrorRoles, Part};

use super::point::Point;

/// The most requests of a mix whose replies are copied.
const MAX_REQUESTS: usize = 256;
/// The model that stands for the external's runtime, unless the baseline is a model.
pub const USUAL_FLOOR: &str = "tokio";

/// The parts of a scenario that has none, and that mirrors an external at no given rate. Requests
/// come in batches at full load and one by one below it, so the two can disagree.
pub fn parts(settings: &Layer) -> Option<[Part; 2]> {
    let has_pace = ["rate", "of-peak", "slo"]
        .iter()
        .any(|key| settings.contains_key(*key));
    let label = settings.get("mirror").filter(|_| !has_pace)?;
    let part = |name: &str, pace: Layer| {
        let words = [("when", format!("at {name}")), ("group", "load".to_owned())];
        let words = words.map(|(key, value)| (key.to_owned(), value.into()));
        Part {
            name: name.to_owned(),
            settings: pace.into_iter().chain(words).collect(),
        }
    };
    let quarter = [
        ("of-peak".to_owned(), "25%".into()),
        ("peak-of".to_owned(), label.clone()),
    ];
    Some([
        part("full load", Layer::new()),
        part("partial load", quarter.into_iter().collect()),
    ])
}

impl Point {
    pub fn mirror(&self) -> Option<MirrorRoles> {
        let models = || {
            self.entries
                .iter()
                .filter(|entry| entry.program.model_name().is_some())
        };
        let floor = models().find(|entry| entry.label == self.baseline());
        let floor = floor
            .or_else(|| models().find(|entry| entry.program.model_name() == Some(USUAL_FLOOR)))?;
        Some(MirrorRoles {
            of: self.settings.mirror.clone()?,
            floor: floor.label.clone(),
        })
    }

    pub(super) fn check_mirror(&self) -> Result<(), String> {
        let Some(label) = &self.settings.mirror else {
            return Ok(());
        };
        let mut externals = self
            .entries
            .iter()
            .filter(|entry| entry.program.model_name().is_none());
        if !externals.any(|entry| entry.label == *label) {
            Err(format!(
                "--mirror takes the label of an external, and `{label}` is none; give --external '{label}=COMMAND'"
            ))
        } else if self.mirror().is_none() {
            Err(format!(
                "--mirror needs a model that stands for the runtime of `{label}`; add {USUAL_FLOOR} to --models, or name one as --baseline"
            ))
        } else if self.settings.fail_over.is_some() {
            Err("--mirror does not rank a service against its mirrors, so it takes no --fail-over; to gate two builds, give both with --external".to_owned())
        } else if self.spec.connect_only || self.spec.subscribers > 0 {
            Err(
                "--mirror copies replies, so it takes neither --connect-only nor --subscribers"
                    .to_owned(),
            )
        } else if self.spec.mix.len() > MAX_REQUESTS {
            Err(format!(
                "--mirror copies the replies to at most {MAX_REQUESTS} requests, and this mix has {}",
                self.spec.mix.len()
            ))
        } else {
            Ok(())
        }
    }
}
