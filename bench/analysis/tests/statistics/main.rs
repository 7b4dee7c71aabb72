//! The analysis of simulated rounds, where the truth is known.

mod answers;
mod disturbances;
mod early_stops;
mod gates;
mod intervals;
mod latency;
mod services;
mod simulation;
mod verdicts;
