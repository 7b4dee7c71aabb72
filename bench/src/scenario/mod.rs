//! What to compare. A scenario comes from a file, built in or the user's, and flags only edit it.

mod demand;
mod edit;
mod entry;
mod experiment;
mod file;
mod floor;
mod layer;
mod mirror;
mod mix;
mod pacing;
mod point;
mod quick;
mod reads;
mod role;
mod services;
mod settings;
mod sharing;
mod source;
mod upstream;
mod values;

pub use edit::edit;
pub use entry::Entry;
pub use experiment::Experiment;
pub use file::parse;
pub use pacing::Rounds;
pub use point::{MAX_ROUNDS, Point, keep};
pub use role::{Role, Scope};
pub use services::running_at;
pub use settings::{DOCS, Settings, role, roles};
pub use source::{BUILT_IN, all_built_in, built_in, check_folder, load, one_workload, short_curve};
pub use upstream::UpstreamSpec;
pub use values::{FileSet, PageCache, Warmup};
