//! A user's own program around `ioduel_servers::serve`. This test program plays that part.

use std::process::ExitCode;
use std::time::Duration;
use std::{env, thread};

use clap::Parser;
use ioduel_common::protocol::Specimen;
use ioduel_servers::ServeArgs;

use crate::check::{Check, check};
use crate::client::{Client, get};
use crate::model::Model;
use crate::programs::{self, EMBEDDED};
use crate::support::Server;

pub const CHECKS: &[Check] = &[
    check!(a_panic_in_a_worker_ends_the_process, per: Model),
    check!(beside_a_thread_of_the_users_only_forking_is_refused, per: Model,
        only: |model| !programs::is_foreign(&model.name)),
];

const WITH_THREAD: &str = "IODUEL_TEST_EMBEDDED_THREAD";

/// Turns this test program into a server whose handler waits, or panics.
pub fn serve_if_asked() -> Option<ExitCode> {
    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        args: ServeArgs,
    }
    let model = env::var(EMBEDDED).ok()?;
    if env::var_os(WITH_THREAD).is_some() {
        thread::spawn(|| thread::sleep(Duration::MAX));
    }
    Some(ioduel_servers::serve(
        Flags::parse().args,
        &model,
        &Specimen,
    ))
}

fn a_panic_in_a_worker_ends_the_process(model: &Model) {
    let mut server = Server::spawn(&mut model.specimen(&[]));
    assert_eq!(
        Client::connect(&server)
            .send(&get("/specimen/panic"))
            .rest(),
        b""
    );
    assert!(!server.wait().success());
    assert!(server.stderr().contains("the handler's panic message"));
}

/// A forked child would inherit whatever lock that thread held, and no thread to release it.
fn beside_a_thread_of_the_users_only_forking_is_refused(model: &Model) {
    let started = Server::try_spawn(model.specimen(&[]).env(WITH_THREAD, "1"));
    assert_eq!(started.is_err(), model.name == "prefork");
    if let Err((status, words)) = started {
        assert_eq!(status.code(), Some(1), "{words}");
        assert!(words.contains("thread"), "{words}");
    }
}
