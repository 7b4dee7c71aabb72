//! Builds libtest-mimic's trials, and leaves out those that this machine cannot run.

use std::env;

use ioduel_test_process::program;
use libtest_mimic::Trial;

/// A test that fails by panicking.
pub fn trial(name: impl Into<String>, test: impl FnOnce() + Send + 'static) -> Trial {
    Trial::test(name, move || {
        test();
        Ok(())
    })
}

/// Leaves the trial out unless all of `programs` are installed.
pub fn needs(trial: Trial, programs: &[&str]) -> Trial {
    match programs.iter().find(|name| program(name).is_none()) {
        Some(name) => leave_out(trial, &format!("{name} is not installed")),
        None => trial,
    }
}

/// Whether `IODUEL_TEST_ALL` is set, under which no test may be left out.
pub fn everything_is_asked_for() -> bool {
    env::var_os("IODUEL_TEST_ALL").is_some()
}

/// Ignores the trial unless `IODUEL_TEST_ALL` is set.
pub fn slow(trial: Trial) -> Trial {
    trial.with_ignored_flag(!everything_is_asked_for())
}

/// Ignores the trial and says why. With `IODUEL_TEST_ALL` set, the trial fails instead.
pub fn leave_out(trial: Trial, reason: &str) -> Trial {
    if everything_is_asked_for() {
        let message = format!("IODUEL_TEST_ALL is set, but {reason}");
        return Trial::test(trial.name(), || Err(message.into()));
    }
    eprintln!("leaving out {}: {reason}", trial.name());
    trial.with_ignored_flag(true)
}
