//! Connections to an upstream, and their pool.

use std::io::ErrorKind;

use super::driver::Driver;
use super::{get, server, server_with};
use crate::op::{Done, Op};

const UPSTREAM: &str = "--upstream 127.0.0.1:2";

fn reply_with_path(path: &str) -> Vec<u8> {
    format!(
        "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{path}",
        path.len()
    )
    .into()
}

#[test]
fn in_any_order_and_under_any_failure_each_client_gets_its_own_reply_or_a_502() {
    let server = server(&format!(
        "{UPSTREAM} --upstream-timeout 1h --upstream-connections 2"
    ));
    let mut failed = 0;
    for seed in 0..300 {
        let mut driver = Driver::new(server, Some(seed));
        (driver.upstream, driver.failure_odds) = (reply_with_path, (seed % 2 == 1).then_some(12));
        for client in 0..5 {
            driver.connect(&get(&format!("/proxy/{client}")).repeat(3));
        }
        driver.run_until(|driver| {
            let connections = driver.tasks[5..]
                .iter()
                .filter(|task| task.receive.is_some());
            assert!(seed % 2 == 1 || connections.count() <= 2, "seed {seed}");
            false
        });
        for (number, client) in driver.tasks[..5].iter().enumerate() {
            let replies = client.replies();
            let own = replies.matches(&format!("Length: 2/{number}")).count();
            let refused = replies.matches("HTTP/1.1 502").count();
            assert!(
                own + refused == 3 && (refused == 0 || seed % 2 == 1),
                "seed {seed}: {replies}"
            );
            failed += refused;
        }
    }
    assert!(failed > 100, "{failed}");
}

/// A loop with a client whose call has got as far as `is_reached`, and the index of that call's task.
fn call_until(flags: &str, is_reached: fn(&Op) -> bool) -> (Driver, usize) {
    let mut driver = Driver::new(server(&format!("{UPSTREAM} {flags}")), None);
    driver.connect(&get("/proxy/a"));
    let find = |driver: &Driver| {
        driver
            .tasks
            .iter()
            .position(|task| task.other.as_ref().is_some_and(is_reached))
    };
    driver.run_until(|driver| find(driver).is_some());
    let connection = find(&driver).unwrap();
    (driver, connection)
}

#[test]
fn a_timeout_cancels_a_connect_or_a_send() {
    let stages: [fn(&Op) -> bool; 2] = [
        |op| matches!(op, Op::Connect(_)),
        |op| matches!(op, Op::Send(_)),
    ];
    for stage in stages {
        let (mut driver, connection) = call_until("--upstream-timeout 1s", stage);
        driver.tasks[connection].is_stalled = true;
        driver.sweep_until(|driver| driver.tasks[connection].is_closed());
        assert!(driver.tasks[0].replies().starts_with("HTTP/1.1 504"));
    }
}

#[test]
fn a_runtime_that_cannot_connect_is_unavailable() {
    let (mut driver, connection) = call_until("", |op| matches!(op, Op::Connect(_)));
    driver.tasks[connection].other = None;
    driver.tasks[connection].complete(Done::Connected(Err(ErrorKind::Unsupported.into())));
    driver.run();
    assert!(driver.tasks[0].replies().starts_with("HTTP/1.1 501"));
}

#[test]
fn the_next_address_of_a_name_is_tried_and_then_preferred() {
    let refusing = "127.0.0.1:1".parse().unwrap();
    let server = server_with(UPSTREAM, |args| {
        args.upstream[0].addresses.insert(0, refusing)
    });
    let mut driver = Driver::new(server, None);
    driver.upstream = |_| b"HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nhi".into();
    driver.connect(&get("/proxy/a").repeat(2));
    let mut tried = Vec::new();
    driver.run_until(|driver| {
        for (key, task) in driver.tasks.iter().enumerate() {
            if let Some(Op::Connect(address)) = task.other {
                tried.push((key, address.port()));
            }
        }
        false
    });
    tried.dedup();
    assert_eq!(
        tried.iter().map(|tried| tried.1).collect::<Vec<_>>(),
        [1, 2, 2]
    );
    assert_eq!(driver.tasks[0].replies().matches("200 OK").count(), 2);
}

#[test]
fn large_replies_wait_for_memory_and_all_arrive_once_their_clients_read() {
    const SIZE: usize = 12 << 20;
    let framings: [fn(&str) -> Vec<u8>; 2] = [
        |_| reply_with_path(&"x".repeat(SIZE)),
        |_| {
            let head = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";
            format!("{head}{SIZE:x}\r\n{}\r\n0\r\n\r\n", "x".repeat(SIZE)).into()
        },
    ];
    for (seed, upstream) in (0..).zip(framings) {
        let server = server(&format!(
            "{UPSTREAM} --upstream-timeout 1h --reply-memory 32MiB"
        ));
        let mut driver = Driver::new(server, Some(seed));
        driver.upstream = upstream;
        for client in 0..5 {
            driver.connect(&get("/proxy/a"));
            driver.tasks[client].is_stalled = true;
        }
        let mut steps = 0..30_000;
        driver.run_until(|_| steps.next().is_none());
        let held = driver.tasks[..5]
            .iter()
            .filter(|client| client.other.is_some());
        assert!((1..=2).contains(&held.count()));
        (driver.tasks.iter_mut()).for_each(|client| client.is_stalled = false);
        driver.run();
        assert!(
            driver.tasks[..5]
                .iter()
                .all(|client| client.wire.len() > SIZE)
        );
    }
}

#[test]
fn a_queued_call_for_a_client_that_has_left_is_made_only_if_it_changes_something() {
    let flags = format!("{UPSTREAM} --upstream-timeout 1h --upstream-connections 1");
    let mut driver = Driver::new(server(&flags), None);
    driver.upstream = reply_with_path;
    let post = b"POST /proxy/c HTTP/1.1\r\nHost: a\r\nContent-Length: 0\r\n\r\n".to_vec();
    let clients = [get("/proxy/a"), get("/proxy/b"), post].map(|request| {
        let client = driver.connect(&request);
        driver.tasks[client].hangs_up = true;
        client
    });
    driver.run();
    let statuses = clients.map(|client| driver.tasks[client].replies()[9..12].to_owned());
    assert_eq!(statuses, ["200", "502", "200"]);
}
