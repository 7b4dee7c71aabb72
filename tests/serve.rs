//! `ioduel models` and `ioduel serve`. The servers themselves have their suite in `servers/`.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::net::TcpStream;
use std::process::ExitCode;

use ioduel_test_support as support;
use rustix::process::Signal;
use serde::Deserialize;

use support::{PATIENCE, Server};

/// A row of `ioduel models --json`.
#[derive(Clone, Deserialize)]
struct Listing {
    name: String,
    family: String,
    options: BTreeMap<String, Vec<String>>,
    available: bool,
    reason: Option<String>,
}

fn main() -> ExitCode {
    support::set_ioduel_path(env!("CARGO_BIN_EXE_ioduel-under-test"));
    let listed = support::ioduel().args(["models", "--json"]).output();
    let models: Vec<Listing> = serde_json::from_slice(&listed.unwrap().stdout).unwrap();
    assert!(models.iter().any(|model| model.name == "epoll"));
    let trial = |model: Listing| {
        let name = format!(
            "{}::it_serves_as_listed_and_refuses_what_it_cannot_do",
            model.name
        );
        let reason = model.reason.clone();
        let trial = support::trial(name, move || {
            it_serves_as_listed(&model);
            it_refuses_what_it_cannot_do(&model);
        });
        match reason {
            None => trial,
            Some(reason) => support::leave_out(trial, &reason),
        }
    };
    let trials = models.into_iter().map(trial).collect();
    libtest_mimic::run(&libtest_mimic::Arguments::from_args(), trials).exit_code()
}

fn it_serves_as_listed(model: &Listing) {
    assert!(model.available);
    let option = format!("defer-accept={}", model.options["defer-accept"][1]);
    let mut server = Server::start(&format!("{}:{option}", model.name), &["--workers", "2"]);
    assert!(server.stderr().contains(&option), "{}", server.stderr());
    let mut stream = TcpStream::connect(server.address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
        .write_all(b"GET /plaintext HTTP/1.0\r\n\r\n")
        .unwrap();
    let reply = io::read_to_string(stream).unwrap();
    assert!(reply.ends_with("Hello, World!"), "{reply}");
    server.signal(Signal::TERM);
    assert_eq!(server.wait().code(), Some(0));
}

fn it_refuses_what_it_cannot_do(model: &Listing) {
    let mut command = support::serve(&format!("{}:sideways=on", model.name), &[]);
    let (status, words) = Server::try_spawn(&mut command).err().expect("a refusal");
    assert_eq!(status.code(), Some(2), "{words}");

    let mut command = support::serve(&model.name, &["--workers", "1"]);
    support::block_io_uring(&mut command);
    let code = Server::try_spawn(&mut command)
        .err()
        .map(|(status, _)| status.code());
    let on_a_ring = matches!(&*model.family, "completion" | "hybrid");
    assert_eq!(code, on_a_ring.then_some(Some(1)));
}
