//! Refusing what the user asked for.

/// Like `anyhow::ensure`, for what is the user's mistake.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        anyhow::ensure!($condition, ioduel_sys::units::Usage(format!($($message)+)))
    };
}
pub(crate) use require;
