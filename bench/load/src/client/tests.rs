//! The client's arithmetic, on a fake clock and a fake network.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use clap::Parser;
use ioduel_results::{Measurement, Tally};

use super::state::{Client, Command};
use crate::schedule::{Schedule, Share};
use crate::script::Script;
use crate::{Flags, MILLISECOND, Nanos, Request, SECOND, Spec, Turn};

const REPLY: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

#[derive(Parser)]
struct Line {
    #[command(flatten)]
    flags: Flags,
}

fn plan(flags: &str) -> (Spec, Turn) {
    let flags = Line::parse_from(["load"].into_iter().chain(flags.split(' '))).flags;
    let mix = vec![Request::from_flags(&flags, "/").unwrap()];
    let spec = Spec::new(&flags, ([127, 0, 0, 1], 1).into(), "host", mix).unwrap();
    (spec, Turn::from_flags(&flags))
}

/// `server` is told each request's number and arrival time, and says when it is answered.
fn simulate(
    (spec, turn): (Spec, Turn),
    mut server: impl FnMut(u64, Nanos) -> Option<Nanos>,
) -> Measurement {
    let script = Arc::new(Script::new(&spec));
    let length = script.lines[0].batch(1).len();
    let mut client = Client::new(
        Arc::new(spec),
        script,
        None,
        Share {
            index: 0,
            threads: 1,
        },
    );
    let (mut now, mut arrived, mut replies) = (0, 0, BTreeMap::new());
    client.count_in(Default::default(), 0);
    client.begin(&turn, now, 0);
    let totals = loop {
        client.tick(now);
        while let Some((id, command)) = client.commands.pop_front() {
            match command {
                Command::Connect => client.connected(id, Ok(()), now),
                Command::Send(range) => {
                    for _ in 0..range.len() / length {
                        arrived += 1;
                        replies.extend(server(arrived, now).map(|time| ((time, arrived), id)));
                    }
                    client.sent(id, Ok(range.len()), now);
                }
                _ => replies.retain(|_, owner| *owner != id),
            }
        }
        if let Some(totals) = client.totals(now) {
            break totals;
        }
        now = client.wake(now);
        if let Some(reply) = replies.first_entry().filter(|reply| reply.key().0 <= now) {
            now = reply.key().0;
            client.received(reply.remove(), REPLY, now);
        }
    };
    let tally = Tally {
        seconds: totals.seconds,
        ..client.take(0)
    };
    assert_eq!(
        (totals.replies, totals.errors),
        (tally.requests, tally.error_count())
    );
    assert_eq!(tally.scheduled, totals.replies + totals.errors);
    tally.into()
}

#[track_caller]
fn assert_millis(micros: Option<f64>, expected: f64) {
    let millis = micros.unwrap() / 1e3;
    assert!(
        (millis / expected - 1.0).abs() < 0.005,
        "{millis} ms, not {expected}"
    );
}

fn frozen(from: Nanos, until: Nanos) -> impl FnMut(u64, Nanos) -> Option<Nanos> {
    move |_, now| {
        Some(if (from..until).contains(&now) {
            until
        } else {
            now
        })
    }
}

#[test]
fn a_freeze_is_charged_to_every_request_that_was_due() {
    let result = simulate(plan("-R 1k -d 4s"), frozen(SECOND, 3 * SECOND));
    assert_eq!((result.tally.requests, result.tally.seconds), (4000, 4.0));
    assert_millis(result.latency_us.p90, 1600.0);
    assert_millis(result.latency_us.max, 2000.0);
    assert_eq!(result.tally.replies_per_second, [1000, 0, 0, 3000]);
    assert_eq!(result.lateness_us.unwrap().max, Some(0.0));

    let result = simulate(plan("-R 1k -d 10s"), frozen(SECOND, 2 * SECOND));
    assert_millis(result.latency_us.p99, 900.0);
}

#[test]
fn uniform_arrivals_are_evenly_spaced() {
    let mut stamps = Vec::new();
    simulate(plan("-R 700 -d 1s"), |_, now| {
        stamps.push(now);
        Some(now)
    });
    assert_eq!(stamps.len(), 700);
    assert!(
        stamps
            .windows(2)
            .all(|pair| (pair[1] - pair[0]).abs_diff(1_428_571) <= 1)
    );
}

#[test]
fn threads_and_phases_interleave() {
    let turn = Turn {
        phase: 0.5,
        ..plan("-R 1k -n 5").1
    };
    let dues = |index| {
        let mut schedule = Schedule::new(&turn, Share { index, threads: 2 }, (2, 0), 0);
        let next = || {
            schedule
                .due(0)
                .inspect(|_| schedule.advance(schedule.next_kind()))
        };
        std::iter::from_fn(next)
            .map(|due| due / 1000)
            .collect::<Vec<_>>()
    };
    assert_eq!(
        [dues(0), dues(1)],
        [vec![500, 2500, 4500], vec![1500, 3500]]
    );
}

#[test]
fn poisson_gaps_are_exponential_and_follow_the_seed() {
    let gaps = |seed| {
        let mut stamps = Vec::new();
        simulate(
            plan(&format!("-R 1k -d 10s --arrivals poisson --seed {seed}")),
            |_, now| {
                stamps.push(now);
                Some(now)
            },
        );
        stamps
            .windows(2)
            .map(|pair| pair[1] - pair[0])
            .collect::<Vec<_>>()
    };
    let first = gaps(1);
    assert!(first.len().abs_diff(10_000) < 400);
    let long = first.iter().filter(|&&gap| gap > MILLISECOND).count();
    assert!((long as f64 / first.len() as f64 - (-1.0f64).exp()).abs() < 0.02);
    assert!(first == gaps(1) && first != gaps(2));
}

#[test]
fn a_backlog_is_unsent_and_stays_in_the_percentiles() {
    let result = simulate(plan("-c 1 -R 1k -d 2s"), |_, now| {
        Some(now + 10 * MILLISECOND)
    });
    assert_eq!(
        (result.tally.requests, result.tally.errors["unsent"]),
        (210, 1790)
    );
    assert_eq!(
        (result.rate, result.tally.histograms.latency.len()),
        (100.0, 2000)
    );
    assert_millis(result.latency_us.max, 1891.0);
}

#[test]
fn an_enormous_backlog_is_counted_exactly() {
    let result = simulate(plan("-c 1 -R 10M -d 1000s"), |_, _| None);
    assert_eq!(result.tally.scheduled, 10_000_000_000);
    assert_millis(result.latency_us.p50, 500_100.0);
}

#[test]
fn rare_delays_show_in_the_tail_only() {
    let delay = |number| if number % 200 == 0 { 300 } else { 1 };
    let result = simulate(plan("-n 1000"), |number, now| {
        Some(now + delay(number) * MILLISECOND)
    });
    assert_millis(result.latency_us.p99, 1.0);
    assert_millis(result.latency_us.p99_9, 300.0);
}

#[test]
fn closed_loop_keeps_every_pipeline_full() {
    let result = simulate(plan("-c 3 --pipeline 4 -d 1s"), |_, now| {
        Some(now + 100 * MILLISECOND)
    });
    assert_eq!(result.rate, 120.0);
    assert_millis(result.latency_us.max, 100.0);
}

#[test]
fn a_timeout_takes_the_requests_behind_it_along() {
    let result = simulate(plan("-c 1 --pipeline 4 -R 10 -n 3 --timeout 1s"), |_, _| {
        None
    });
    assert_eq!(
        (
            result.tally.errors["timeout"],
            result.tally.errors["aborted"]
        ),
        (1, 2)
    );
    assert_eq!((result.tally.unserved, result.tally.seconds), (1, 1.0));
    assert_millis(result.latency_us.p50, 900.0);
}

#[test]
fn a_mix_follows_its_weights_and_each_group_has_a_histogram() {
    let (mut spec, mut turn) = plan("-n 4000");
    let request = |group: &str, weight| Request {
        group: group.into(),
        weight,
        ..spec.mix[0].clone()
    };
    spec.mix = vec![request("a", 3.0), request("never", 0.0), request("b", 1.0)];
    turn.duration = Some(Duration::from_secs(60));
    let result = simulate((spec, turn), |_, now| Some(now + MILLISECOND));
    let count = |group: &str| result.tally.histograms.groups[group].len();
    assert_eq!((count("a") + count("b"), count("never")), (4000, 0));
    assert!(count("b").abs_diff(1000) < 100);
    assert_eq!(result.tally.seconds, 0.063);
}

#[test]
fn hot_connections_get_nine_tenths_of_the_arrivals_on_any_number_of_threads() {
    for (flags, threads, hot) in [
        ("", 1, 1),
        ("", 3, 2),
        ("--arrivals poisson", 2, 3),
        ("", 4, 7),
    ] {
        let (turn, mut counts) = (plan(format!("-R 100k -d 1s {flags}").trim()).1, [0_i32; 2]);
        for index in 0..threads {
            let mut schedule = Schedule::new(&turn, Share { index, threads }, (8, hot), 0);
            while schedule.due(0).is_some() {
                counts[schedule.next_kind() as usize] += 1;
                schedule.advance(schedule.next_kind());
            }
        }
        assert!(
            (counts[0] - 10_000).abs() < 400 && (counts[1] - 90_000).abs() < 1200,
            "{counts:?}"
        );
    }
}
