//! Reads of the data file, with short reads and failures in seeded orders.

use std::io::{ErrorKind, Write};

use super::driver::Driver;
use super::{get, server_with};
use crate::op::Op;

fn content() -> String {
    (0..1000).map(|number| format!("{number:04}")).collect()
}

fn driver(flags: &str, seed: Option<u64>) -> Driver {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(content().as_bytes()).unwrap();
    Driver::new(
        server_with(flags, |args| args.data = Some(file.path().into())),
        seed,
    )
}

fn reads_in_flight(driver: &Driver) -> usize {
    let is_reading = |op: &&Op| matches!(op, Op::ReadAt { .. });
    driver
        .tasks
        .iter()
        .filter_map(|task| task.other.as_ref())
        .filter(is_reading)
        .count()
}

#[test]
fn blocks_come_whole_and_in_order_however_their_reads_end() {
    let content = content();
    for seed in 0..60 {
        let mut driver = driver(["", "--helper-threads 2"][seed as usize % 2], Some(seed));
        let offsets = |client: usize| [3000 - client, 4 * client, 3700, 4 * client];
        for client in 0..5 {
            let list = offsets(client).map(|offset| offset.to_string()).join(",");
            driver.connect(&get(&format!("/blocks?size=300&at={list}")));
        }
        let counted = driver.connect(&get("/blocks?size=1000&count=7"));
        driver.run();
        for client in 0..5 {
            let expected = offsets(client)
                .map(|offset| &content[offset..][..300])
                .concat();
            assert!(
                driver.tasks[client].replies().ends_with(&expected),
                "seed {seed}"
            );
        }
        assert!(
            driver.tasks[counted].replies().ends_with("7000\n"),
            "seed {seed}"
        );
    }
}

#[test]
fn a_failed_read_fails_its_own_request_and_no_other() {
    for (seed, (outcome, status)) in
        (0..).zip([(Ok(()), 416), (Err(ErrorKind::Other), 500)].repeat(20))
    {
        let mut driver = driver("", Some(seed));
        driver.broken_file = Some((2000, outcome));
        let broken = driver.connect(
            &[
                get("/blocks?size=8&at=0,2000,8"),
                get("/blocks?size=4&at=28"),
            ]
            .concat(),
        );
        let sound = driver.connect(&get("/blocks?size=4&at=4,8"));
        driver.run();
        let replies = driver.tasks[broken].replies();
        assert!(
            replies.starts_with(&format!("HTTP/1.1 {status}")) && replies.ends_with("0007"),
            "{replies}"
        );
        assert!(driver.tasks[sound].replies().ends_with("00010002"));
    }
}

#[test]
fn all_blocks_are_in_flight_at_once_up_to_the_limit() {
    for (flags, expected) in [("", 40), ("--helper-threads 7", 7)] {
        let mut driver = driver(flags, None);
        driver.is_disk_stalled = true;
        driver.connect(&get("/blocks?size=8&count=40"));
        driver.run();
        assert_eq!(reads_in_flight(&driver), expected);
    }
}

#[test]
fn memory_is_held_until_the_reads_have_ended_even_if_their_client_has_left() {
    let mut driver = driver("--read-memory 32MiB --idle-timeout 1ms", None);
    driver.is_disk_stalled = true;
    let leaving = driver.connect(&get("/blocks?size=16777216&at=0"));
    driver.tasks[leaving].hangs_up = true;
    driver.sweep_until(|driver| driver.tasks[leaving].is_closed());
    assert_eq!(reads_in_flight(&driver), 1);
    for status in ["503", "200"] {
        let client = driver.connect(&get("/blocks?size=4&at=0"));
        driver.run();
        assert_eq!(&driver.tasks[client].replies()[9..12], status);
        driver.is_disk_stalled = false;
        driver.run();
    }
}

#[test]
fn queued_reads_are_not_made_for_a_client_that_has_left() {
    let mut driver = driver("--helper-threads 4", None);
    driver.is_disk_stalled = true;
    let [first, queued, staying] = [true, true, false].map(|hangs_up| {
        let client = driver.connect(&get("/blocks?size=8&count=4"));
        driver.tasks[client].hangs_up = hangs_up;
        driver.run();
        client
    });
    assert!(driver.tasks[queued].replies().starts_with("HTTP/1.1 503"));
    driver.is_disk_stalled = false;
    driver.run();
    // The first may only have shut down its writing, and nothing had to wait for it.
    for client in [first, staying] {
        assert!(driver.tasks[client].replies().ends_with("32\n"));
    }
}
