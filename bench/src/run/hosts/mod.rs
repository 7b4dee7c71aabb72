//! The workers on the server's and the load's hosts, and the CPUs that each side gets.

mod cores;
mod endpoint;
mod launcher;
mod link;
mod placement;
mod sides;
mod upstreams;

pub use endpoint::Endpoint;
pub use launcher::Hosts;
pub use sides::{Sides, TurnReport};
