//! The words, on simulated runs whose truth is known.

mod consistency;
mod sentences;
mod simulated;
