//! Time as the generator counts it.

/// Nanoseconds: a length of time, or an instant on a generator's clock.
pub type Nanos = u64;

pub const MILLISECOND: Nanos = 1_000_000;
pub const SECOND: Nanos = 1_000_000_000;
pub const NEVER: Nanos = Nanos::MAX;

pub fn nanos(duration: std::time::Duration) -> Nanos {
    duration.as_secs() * SECOND + Nanos::from(duration.subsec_nanos())
}
