//! What is checked, measured or set up before a run, or before each of its rounds.

pub mod background;
pub mod disk;
pub mod fit;
pub mod mirror;
pub mod survey;
