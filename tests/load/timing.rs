//! Servers that are slow, stalled or unfair. A busy machine can only add delay, so lower
//! bounds are exact and upper bounds loose; the client's unit tests have the exact figures.

use std::io::Write;
use std::sync::{OnceLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use crate::mock::{Mock, OK, sleep};
use crate::support::wait_until;
use crate::{Case, cases, outcomes, run};

pub const CASES: &[Case] = cases![
    ignored_requests_time_out_and_stay_in_the_percentiles,
    a_freeze_is_charged_to_every_request_that_was_due,
    rare_delays_show_in_the_tail_only,
    arrivals_are_not_rounded_to_milliseconds,
    a_missed_rate_is_accounted_for_and_warned_of,
    pipelined_requests_are_timed_one_by_one,
    starved_connections_are_reported,
    first_byte_and_total_are_timed_apart,
    a_handicap_slows_the_generator,
    threads_split_the_work_exactly,
    the_warmup_is_not_counted,
];

#[track_caller]
fn assert_millis(micros: Option<f64>, range: std::ops::Range<f64>) {
    let millis = micros.unwrap() / 1e3;
    assert!(range.contains(&millis), "{millis} ms is not in {range:?}");
}

fn ignored_requests_time_out_and_stay_in_the_percentiles(engine: &str) {
    let mock = Mock::new(|peer| {
        while peer.request()? % 10 != 0 {
            peer.send(OK)?;
        }
        peer.ignore()
    });
    let result = run(engine, &mock.url, "-c 16 -n 100 --timeout 700ms").measurement();
    assert_eq!(outcomes(&result), "90 + 10 timeout");
    assert_millis(result.latency_us.p99, 700.0..3000.0);
}

fn a_freeze_is_charged_to_every_request_that_was_due(engine: &str) {
    let thaw = OnceLock::new();
    let mock = Mock::new(move |peer| {
        loop {
            if peer.request()? > 100 {
                let thaw = *thaw.get_or_init(|| Instant::now() + Duration::from_secs(1));
                thread::sleep(thaw.saturating_duration_since(Instant::now()));
            }
            peer.send(OK)?;
        }
    });
    let result = run(engine, &mock.url, "-c 8 -R 1k -n 2000").measurement();
    assert_eq!(outcomes(&result), "2000");
    assert_millis(result.latency_us.p90, 780.0..1800.0);
    assert_millis(result.latency_us.max, 990.0..2000.0);
}

fn rare_delays_show_in_the_tail_only(engine: &str) {
    let mock = Mock::new(|peer| {
        loop {
            sleep(if peer.request()? % 200 == 0 { 500 } else { 0 });
            peer.send(OK)?;
        }
    });
    let result = run(engine, &mock.url, "-c 8 -n 1000").measurement();
    assert_millis(result.latency_us.p99, 0.0..500.0);
    assert_millis(result.latency_us.p99_9, 500.0..2000.0);
}

/// A busy machine smears the gaps, so this waits for a quiet stretch. Rounding has none.
fn arrivals_are_not_rounded_to_milliseconds(engine: &str) {
    wait_until("ten gaps of 1.43 ms come in a row", || {
        let mock = Mock::replying(OK);
        run(engine, &mock.url, "-c 4 -R 700 -n 200").measurement();
        let exact = |pair: &[Instant]| (pair[1] - pair[0]).as_micros().abs_diff(1429) < 200;
        let arrivals = mock.arrivals();
        arrivals.windows(11).any(|run| run.windows(2).all(exact))
    });
}

fn a_missed_rate_is_accounted_for_and_warned_of(engine: &str) {
    let mock = Mock::new(|peer| {
        loop {
            peer.request()?;
            sleep(10);
            peer.send(OK)?;
        }
    });
    let outcome = run(engine, &mock.url, "-c 1 -R 1k -d 1s");
    let result = outcome.measurement();
    assert_eq!(result.tally.requests + result.tally.errors["unsent"], 1000);
    assert_eq!(result.tally.histograms.latency.len(), 1000);
    assert!((20.0..=100.0).contains(&result.rate), "{}", result.rate);
    assert!(outcome.stderr.contains("the rate was missed"));
}

fn pipelined_requests_are_timed_one_by_one(engine: &str) {
    let mock = Mock::new(|peer| {
        let (arrived, arrivals) = mpsc::channel::<Instant>();
        let mut stream = peer.stream.get_ref().try_clone()?;
        thread::spawn(move || {
            arrivals.into_iter().try_for_each(|time| {
                thread::sleep(Duration::from_millis(100).saturating_sub(time.elapsed()));
                stream.write_all(OK.as_bytes())
            })
        });
        loop {
            peer.request()?;
            let _ = arrived.send(Instant::now());
        }
    });
    let result = run(engine, &mock.url, "-c 2 --pipeline 4 -n 56").measurement();
    assert_eq!(outcomes(&result), "56");
    assert_millis(result.latency_us.p50, 100.0..200.0);
    assert!(result.rate > 20.0, "the requests did not overlap");
}

fn starved_connections_are_reported(engine: &str) {
    let mock = Mock::new(|peer| match peer.number {
        0..4 => peer.answer_all(OK),
        _ => peer.ignore(),
    });
    let outcome = run(engine, &mock.url, "-c 16 -d 200ms --timeout 1s");
    let tally = outcome.measurement().tally;
    assert_eq!((tally.unserved, tally.errors["timeout"]), (12, 12));
    assert!(tally.seconds < 1.0);
    assert!(
        outcome
            .stderr
            .contains("12 of 16 connections were unserved")
    );
    assert!(outcome.stderr.contains("requests in flight, not 16"));
}

fn first_byte_and_total_are_timed_apart(engine: &str) {
    let mock = Mock::new(|peer| {
        peer.answer(&OK[..5])?;
        sleep(500);
        peer.send(&OK[5..])
    });
    let result = run(engine, &mock.url, "-n 3 --requests-per-connection 1").measurement();
    assert_eq!(result.tally.histograms.connect.len(), 3);
    assert_millis(result.first_byte_us.unwrap().p50, 0.0..500.0);
    assert_millis(result.latency_us.p50, 500.0..2000.0);
    assert!(result.lateness_us.is_none());
}

fn a_handicap_slows_the_generator(engine: &str) {
    let mock = Mock::replying(OK);
    let result = run(engine, &mock.url, "-c 4 -n 100 --handicap 2ms").measurement();
    assert_eq!(outcomes(&result), "100");
    assert!(result.rate <= 500.0);
}

fn threads_split_the_work_exactly(engine: &str) {
    for (flags, count) in [
        ("-n 1001", 1001),
        ("-n 2", 2),
        ("-R 1k -n 101 --arrivals poisson", 101),
    ] {
        let mock = Mock::replying(OK);
        let result = run(engine, &mock.url, &format!("-t 3 -c 7 {flags}")).measurement();
        assert_eq!(
            (outcomes(&result), mock.requests().len()),
            (count.to_string(), count)
        );
    }
    let mock = Mock::replying(OK);
    let result = run(engine, &mock.url, "-t 3 -c 7 -R 1k -d 200ms").measurement();
    assert_eq!(result.tally.scheduled, 200);
}

fn the_warmup_is_not_counted(engine: &str) {
    let mock = Mock::replying(OK);
    let result = run(engine, &mock.url, "-c 2 -n 10 --warmup 200ms").measurement();
    assert_eq!(
        (result.tally.requests, result.tally.histograms.latency.len()),
        (10, 10)
    );
    assert!(mock.requests().len() > 10);
}
