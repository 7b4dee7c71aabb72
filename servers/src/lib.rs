#[doc(hidden)]
pub mod ring;
