//! Sessions that wait for a handler, or for events.

use std::io::ErrorKind;

use super::driver::Driver;
use super::{get, post, server};
use crate::clock;
use crate::op::{Done, Op};

#[test]
fn a_handler_that_answers_leaves_no_timer_running() {
    let mut driver = Driver::new(server("--upstream web=127.0.0.1:2"), None);
    driver.upstream = |_| b"HTTP/1.1 204 No Content\r\n\r\n".into();
    driver.connect(&get("/specimen/impatient"));
    driver.run_until(|driver| driver.tasks[0].timer.is_some());
    assert!(driver.tasks[0].timer.is_some());
    driver.run_until(|driver| !driver.tasks[0].wire.is_empty());
    assert!(driver.tasks[0].timer.is_none());
}

#[test]
fn a_handler_that_gives_nothing_is_dropped_once_its_client_has_left() {
    for path in ["/specimen/silent", "/specimen/never"] {
        for is_reset in [false, true] {
            let mut driver = Driver::new(server("--idle-timeout 100ms"), None);
            driver.connect(&get(path));
            driver.run();
            assert!(
                driver.tasks[0].receive.is_none(),
                "a short wait needs no receive"
            );
            driver.context.scheduler.deadlines.sweep(clock::millis());
            driver.run();
            let client = &mut driver.tasks[0];
            assert!(client.receive.is_some() && client.timer.is_none());
            client.hangs_up = !is_reset;
            if is_reset {
                client.receive = None;
                client.complete(Done::Received(Err(ErrorKind::ConnectionReset.into())));
            }
            driver.run();
            assert!(driver.tasks[0].is_closed(), "{path} {is_reset}");
        }
    }
}

/// Two subscribers that have read nothing of eight events of 1 MB.
fn after_a_burst(flags: &str) -> Driver {
    let mut driver = Driver::new(server(flags), None);
    (0..2).for_each(|_| _ = driver.connect(&get("/events")));
    driver.run();
    (0..2).for_each(|subscriber| driver.tasks[subscriber].is_stalled = true);
    driver.connect(&post("/publish", &[b'x'; 1_000_000]).repeat(8));
    driver.run();
    driver
}

#[test]
fn after_a_burst_a_subscriber_that_reads_gets_it_all_and_one_that_does_not_is_dropped() {
    let mut driver = after_a_burst("");
    // The burst kept the worker busy for a long time, which is no fault of either.
    let (feed, later) = (driver.context.feed, clock::millis() + 5000);
    feed.dispatch_in_own_turn(later);
    driver.tasks[0].is_stalled = false;
    driver.run();
    feed.dispatch_in_own_turn(later);
    driver.run();
    assert_eq!(driver.tasks[0].replies().matches("data: ").count(), 8);
    assert!(!driver.tasks[0].is_closed() && driver.tasks[1].is_closed());
    assert_eq!(driver.context.server.counters.faults(), "backlog=1");
}

#[test]
fn a_subscriber_that_is_dropped_between_two_parts_of_a_send_is_closed() {
    let mut driver = after_a_burst("");
    let (feed, later) = (driver.context.feed, clock::millis() + 5000);
    (0..3).for_each(|_| feed.dispatch_in_own_turn(later));
    let Some(Op::Send(out)) = driver.tasks[1].other.take() else {
        panic!("no send is in flight");
    };
    driver.tasks[1].complete(Done::Sent(out, Ok(1)));
    driver.run();
    assert!(driver.tasks[1].is_closed());
}

#[test]
fn no_subscriber_falls_further_behind_than_the_memory_for_events() {
    let driver = after_a_burst("--event-memory 3MiB");
    assert_eq!(driver.context.server.counters.faults(), "backlog=2");
}
