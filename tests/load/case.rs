//! Lists of tests.

/// A test that takes the name of an engine.
pub type Case = (&'static str, fn(&str));

/// Pairs each function with its name.
macro_rules! cases {
    ($($test:ident),* $(,)?) => { &[$((stringify!($test), $test)),*] };
}
pub(crate) use cases;
