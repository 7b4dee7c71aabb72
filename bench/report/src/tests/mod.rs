//! The words, on simulated runs whose truth is known.

mod consistency;
mod peers;
mod sentences;
mod simulated;
