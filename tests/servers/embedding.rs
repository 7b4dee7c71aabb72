//! A user's own program around `ioduel_servers::serve`. This test program plays that part.

use std::process::{Command, ExitCode};
use std::time::Duration;
use std::{env, thread};

use clap::Parser;
use ioduel_common::{Request, Response};
use ioduel_servers::ServeArgs;

use crate::check::{Check, check};
use crate::client::{Client, get};
use crate::model::Model;
use crate::support::{self, Server};
use crate::waiting;

pub const CHECKS: &[Check] = &[
    check!(a_panic_in_a_worker_ends_the_process, per: Model),
    check!(beside_a_thread_of_the_users_only_forking_is_refused, per: Model),
];

const MODEL: &str = "IODUEL_TEST_EMBEDDED_MODEL";
const WITH_THREAD: &str = "IODUEL_TEST_EMBEDDED_THREAD";

/// Turns this test program into a server whose handler waits, or panics.
pub fn serve_if_asked() -> Option<ExitCode> {
    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        args: ServeArgs,
    }
    fn handler(request: &Request<'_>) -> Response {
        waiting::handle(request).unwrap_or_else(|| Response::new("", waiting::last_words()))
    }
    let model = env::var(MODEL).ok()?;
    if env::var_os(WITH_THREAD).is_some() {
        thread::spawn(|| thread::sleep(Duration::MAX));
    }
    Some(ioduel_servers::serve(Flags::parse().args, &model, &handler))
}

pub fn own_program(model: &Model) -> Command {
    let mut command = support::tethered(env::current_exe().unwrap());
    command.env(MODEL, model.spec()).env("RUST_BACKTRACE", "0");
    command.args(["--listen", "127.0.0.1:0", "--workers", "2"]);
    command
}

fn a_panic_in_a_worker_ends_the_process(model: &Model) {
    let mut server = Server::spawn(&mut own_program(model));
    assert_eq!(Client::connect(&server).send(&get("/")).rest(), b"");
    assert!(!server.wait().success());
    assert!(server.stderr().contains("the handler's last words"));
}

/// A forked child would inherit whatever lock that thread held, and no thread to release it.
fn beside_a_thread_of_the_users_only_forking_is_refused(model: &Model) {
    let started = Server::try_spawn(own_program(model).env(WITH_THREAD, "1"));
    assert_eq!(started.is_err(), model.name == "prefork");
    if let Err((status, words)) = started {
        assert_eq!(status.code(), Some(1), "{words}");
        assert!(words.contains("thread"), "{words}");
    }
}
