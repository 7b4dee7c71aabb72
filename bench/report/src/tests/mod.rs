//! The words, on simulated runs whose truth is known.

mod consistency;
mod mirror;
mod peers;
mod sentences;
mod simulated;
