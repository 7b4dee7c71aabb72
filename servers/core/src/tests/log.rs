//! The log's writers.

use super::driver::Driver;
use super::{get, post, server};
use crate::op::Op;

#[test]
fn a_record_is_acknowledged_only_when_it_is_whole_and_as_durable_as_was_asked() {
    let (mut acknowledged, mut refused) = (0, 0);
    for seed in 0..120 {
        let server =
            server(["commit=group", "commit=each --commits-in-flight 5"][seed as usize % 2]);
        let mut driver = Driver::new(server, Some(seed));
        driver.failure_odds = (seed % 3 == 0).then_some(10);
        let record = |client: usize| format!("<{client}>").repeat(client % 5 * 9);
        for client in 0..12 {
            let path = ["/append?sync=data", "/append?sync=none"][client % 2];
            driver.connect(&post(path, record(client).as_bytes()));
        }
        let mut unanswered = (0..12).collect::<Vec<_>>();
        driver.run_until(|driver| {
            unanswered.retain(|&client| {
                // It is checked as its reply is about to be sent.
                let Some(Op::Send(out)) = &driver.tasks[client].other else {
                    return true;
                };
                let reply = str::from_utf8(out.slices()[0]).unwrap();
                let Some((_, offset)) = reply.trim_end().split_once("\r\nlog ") else {
                    assert!(driver.has_write_failed, "seed {seed}: {reply}");
                    refused += 1;
                    return false;
                };
                let disk = [&driver.saved, &driver.cached][client % 2];
                let found = disk.get(offset.parse().unwrap()..).unwrap_or_default();
                assert!(found.starts_with(record(client).as_bytes()), "seed {seed}");
                acknowledged += 1;
                false
            });
            false
        });
        assert!(unanswered.is_empty(), "seed {seed}");
        driver.failure_odds = None;
        let late = driver.connect(&post("/append", b"late"));
        driver.run();
        let is_refused = driver.tasks[late].replies().starts_with("HTTP/1.1 500");
        assert_eq!(is_refused, driver.has_write_failed, "seed {seed}");
    }
    assert!(
        acknowledged > 900 && refused > 100,
        "{acknowledged} {refused}"
    );
}

#[test]
fn a_group_takes_all_who_wait_and_each_takes_one_up_to_the_limit() {
    for (flags, expected) in [
        ("", vec![8]),
        ("commit=each --commits-in-flight 3", vec![2, 2, 2]),
    ] {
        let mut driver = Driver::new(server(flags), None);
        (0..4).for_each(|_| _ = driver.connect(&post("/append", b"ab")));
        let writes = |driver: &Driver| -> Vec<_> {
            let ops = driver.tasks.iter().filter_map(|task| task.other.as_ref());
            ops.filter_map(|op| {
                if let Op::WriteAt(write) = op {
                    Some(write.bytes.len())
                } else {
                    None
                }
            })
            .collect()
        };
        driver.is_disk_stalled = true;
        driver.run();
        assert_eq!(writes(&driver), expected);
    }
}

#[test]
fn subscribers_get_appended_events_in_the_order_of_the_log() {
    for seed in 0..100 {
        let mut driver = Driver::new(
            server(["commit=group", "commit=each"][seed as usize % 2]),
            Some(seed),
        );
        driver.connect(&get("/events"));
        driver.run();
        for publisher in b'A'..=b'H' {
            driver.connect(&post("/publish?sync=data", &[publisher]).repeat(2));
        }
        driver.run();
        let stream = driver.tasks[0].replies();
        let events = stream
            .split("data: ")
            .skip(1)
            .map(|event| event.as_bytes()[0])
            .collect::<Vec<_>>();
        assert!(events.len() == 16 && events == driver.saved, "seed {seed}");
    }
}
