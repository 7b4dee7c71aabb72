//! What the suites `harness` and `hosts` share: a comparison under test, and a mock server for it.

#![cfg(feature = "testing")]

pub mod mock;
pub mod run;

use ioduel_test_support as support;
