//! The techniques of the hand-written loops, as their system calls show them.

use crate::check::{Check, check};
use crate::client::{Client, HELLO, get};
use crate::model::Model;
use crate::observe;
use crate::support::wait_until;
use crate::trace::Traced;

pub const CHECKS: &[Check] = &[
    check!(ready_connections_are_served_in_phases, per: Option, options: &["phases", "trigger"],
        only: |model| model.option("phases").is_some(), needs: &["strace"]),
    check!(a_lone_request_enters_the_kernel_once, per: Option, options: &["direct", "taskrun"],
        only: |model| model.name == "uring", needs: &["strace"]),
    check!(replies_that_fill_the_socket_one_by_one_arrive_intact, per: Loop,
        options: &["taskrun", "min-wait", "phases"]),
    check!(a_flood_makes_it_wait_for_more_requests, per: Option, options: &["min-wait"],
        only: |model| model.option("min-wait") == Some("200us"), needs: &["strace"]),
];

fn served_clients<const COUNT: usize>(traced: &Traced) -> [Client; COUNT] {
    [(); COUNT].map(|()| {
        let mut client = Client::connect(&traced.server);
        client.hello();
        client
    })
}

fn ask_all_at_once(clients: &mut [Client]) {
    for client in &mut *clients {
        client.send(&get("/plaintext"));
    }
    for client in clients {
        client.reply().is(HELLO);
    }
}

fn ready_connections_are_served_in_phases(model: &Model) {
    let traced = Traced::start(model, "recvfrom,sendto");
    let [mut busy, mut clients @ ..] = served_clients::<41>(&traced);
    let mut most_receives_in_a_row = || {
        // The others' requests pile up while the worker computes.
        busy.send(&get("/work/20000"));
        ask_all_at_once(&mut clients);
        busy.reply();
        let calls = traced.calls();
        let receives = calls.split(|call| !call.starts_with("recvfrom"));
        receives.map(<[String]>::len).max().unwrap()
    };
    if model.option("phases") == Some("on") {
        wait_until("a group is full", || most_receives_in_a_row() >= 16);
        assert_eq!(most_receives_in_a_row(), 16);
    } else {
        assert_eq!([(); 5].map(|()| most_receives_in_a_row()), [1; 5]);
    }
}

fn a_lone_request_enters_the_kernel_once(model: &Model) {
    let traced = Traced::start(model, "io_uring_enter");
    let [mut client] = served_clients(&traced);
    // The server's sweeps add a few calls, however few requests there are.
    wait_until("20 requests take at most 22 calls", || {
        let before = traced.calls().len();
        for _ in 0..20 {
            observe::sleeps(&traced.server);
            client.hello();
        }
        (19..=22).contains(&(traced.calls().len() - before))
    });
}

/// Each request comes alone, so each reply is the last thing that its connection has to do. Some
/// find the socket full, or with room for a part.
fn replies_that_fill_the_socket_one_by_one_arrive_intact(model: &Model) {
    let server = model.start(&[]);
    let mut client = Client::connect(&server);
    let sizes = (0..160).map(|index| [4000, 100_000][index % 2]);
    let expected = client.get("/bytes/100000").body;
    for size in sizes.clone() {
        client.send(&get(&format!("/bytes/{size}")));
        observe::sleeps(&server);
    }
    for size in sizes {
        client.reply().is(&expected[..size]);
    }
    client.hello();
}

fn a_flood_makes_it_wait_for_more_requests(model: &Model) {
    let traced = Traced::start(model, "clock_nanosleep,io_uring_enter");
    let mut clients = served_clients::<12>(&traced);
    wait_until("it has waited for a batch", || {
        (0..20).for_each(|_| ask_all_at_once(&mut clients));
        traced.calls().iter().any(|call| match &*model.name {
            "uring" => call.split(", ").nth(2) == Some("16"),
            _ => call.starts_with("clock_nanosleep") && call.contains("tv_nsec=200000"),
        })
    });
}
