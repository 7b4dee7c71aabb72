//! Percentiles of simulated turns, with known stalls and pauses.

use expect_test::expect;
use ioduel_analysis::{figure, holds_target};
use ioduel_report::Terminal;
use ioduel_results::{
    Cell, Metric, Percentile, Problem, Results, Slo, TurnRecord, Verdict, Workload,
};

use crate::simulation::*;

/// A round is ten turns of 20 ms at 10,000 requests a second.
const TURNS: usize = 10;
const REQUESTS: u64 = 200;
const P99: Metric = Metric::undisturbed(Percentile::P99);

/// What a simulated server and its machine do to a turn.
#[derive(Clone, Copy)]
struct Server {
    /// The median latency in microseconds.
    median: f64,
    /// The chance that the machine stalls a turn for 5 ms, and that the server pauses for all of one.
    stalls: f64,
    pauses: f64,
}

const CALM: Server = Server {
    median: 30.0,
    stalls: 0.0,
    pauses: 0.0,
};

/// `speeds` has the machine's speed in each round.
fn served(noise: &mut Noise, model: &str, server: Server, speeds: &[f64]) -> Cell {
    let mut cell = cell(model, &vec![1e4; speeds.len()]);
    for (round, speed) in cell.rounds.iter_mut().zip(speeds) {
        // Each process has its own luck.
        let median = server.median * speed * noise.factor(0.03);
        (
            round.server.cpu_seconds,
            round.measurement.tally.cpu_seconds,
        ) = (0.1, 0.1);
        for _ in 0..TURNS {
            let is_stalled = noise.uniform() < server.stalls;
            let delay = if noise.uniform() < server.pauses {
                20e3
            } else {
                f64::from(u8::from(is_stalled)) * 5e3
            };
            let histograms = &mut round.measurement.tally.histograms;
            for request in 0..REQUESTS {
                let micros = median * noise.factor(0.4) + (delay - 100.0 * request as f64).max(0.0);
                histograms.latency.record((1e3 * micros) as u64);
                if !is_stalled {
                    histograms.undisturbed.record((1e3 * micros) as u64);
                }
            }
            round.turns.push(TurnRecord {
                requests: REQUESTS,
                duration_us: 20_000,
                cpu_us: 2000,
                server_stall_us: 5000 * u64::from(is_stalled),
                load_stall_us: Some(0),
                undisturbed: Some(!is_stalled),
            });
        }
    }
    cell
}

/// A run at a fixed rate, with a floor of 20 µs.
fn at_a_rate(servers: &[(&str, Server)], rounds: usize) -> Results {
    let (mut noise, speeds) = (Noise::new(), vec![1.0; rounds]);
    let cells = (servers.iter()).map(|&(model, server)| served(&mut noise, model, server, &speeds));
    let cells = cells.collect();
    let floor = Server {
        median: 20.0,
        ..servers[0].1
    };
    edited(empty_run(), |results| {
        add_point(results, cells);
        let (workload, record) = (
            &mut results.plan.points[0],
            &mut results.measurements.points[0],
        );
        (workload.open_loop, workload.metric) = (true, P99);
        record.offered_rate = Some(10_000);
        record.floor = Some(served(&mut noise, "floor", floor, &speeds));
    })
}

fn screen(results: &Results) -> String {
    let screen = Terminal::default().screen(results);
    screen.split_once("\n\n").unwrap().1.to_owned()
}

#[test]
fn a_percentile_that_is_shown_below_the_floor_is_marked_as_at_the_floor() {
    let slower_in_every_round = at_a_rate(&[("tokio", CALM)], 30);
    let is_marked = |results: &Results| {
        let readings = &entry(results, "tokio").summary.readings;
        readings.at_floor.contains(&Percentile::P50)
    };
    assert!(!is_marked(&slower_in_every_round));
    let with_one_large_fast_round = edited(slower_in_every_round, |results| {
        let round = &mut results.measurements.points[0].cells[0].rounds[0];
        let histogram = &mut round.measurement.tally.histograms.undisturbed;
        (0..100_000).for_each(|_| histogram.record(10_000));
    });
    assert!(is_marked(&with_one_large_fast_round));
}

#[test]
fn stalls_are_left_out_and_a_servers_own_pause_is_not() {
    let stalled = Server {
        stalls: 0.15,
        ..CALM
    };
    let at_floor = Server {
        median: 20.0,
        ..stalled
    };
    let pausing = Server {
        pauses: 0.02,
        ..stalled
    };
    let results = at_a_rate(
        &[
            ("tokio", stalled),
            ("compio", at_floor),
            ("monoio", pausing),
        ],
        50,
    );
    let summary = entry(&results, "tokio").summary;
    // The true p99 is 2.33 deviations above the median: 76 µs.
    assert!((73.0..80.0).contains(&summary.undisturbed_us.p99.unwrap()));
    assert!(summary.latency_us.p99 > Some(1e3));
    expect![[r#"
        Undisturbed p99 latency, compared with tokio
                   at 10.0k req/s
        tokio              75.9µs
        compio            -34% ±1
        monoio  140x (1.3 to 188)

        Latency at 10.0k req/s, in the 85% of turns that the machine did not disturb
                              p50       p90       p99     p99.9
        tokio              30.1µs    50.2µs    75.9µs     104µs
        compio           ≈ 20.0µs  ≈ 33.4µs  ≈ 50.3µs  ≈ 68.0µs
        monoio             30.4µs    52.9µs    10.6ms    19.1ms
        machine's floor    20.1µs    33.6µs    50.4µs    70.0µs

        Further figures at 10.0k req/s
                CPU per request
        tokio            10.0µs
        compio           10.0µs
        monoio           10.0µs

        ± is the 95% confidence interval. ≈ is not significantly above the floor, the
        latency of a bare responder.

        Lowest undisturbed p99 latency: compio at 10.0k req/s.
    "#]]
    .assert_eq(&screen(&results));
}

#[test]
fn with_too_few_undisturbed_turns_every_entry_is_judged_on_all_its_turns() {
    let stalled = |stalls| Server { stalls, ..CALM };
    let results = at_a_rate(&[("tokio", stalled(0.5)), ("monoio", stalled(0.9))], 12);
    for entry in results.cells() {
        let shown = entry.summary.figure(&P99).map(|figure| figure.value);
        assert_eq!(shown, entry.summary.latency_us.p99);
    }
    let mut notes = results.analysis.answer.notes.iter();
    assert!(notes.any(|note| note.problem == Problem::TooFewUndisturbed));
    assert!(screen(&results).contains("in all turns"));
}

#[test]
fn an_overloaded_entry_leaves_the_others_their_undisturbed_turns() {
    let always = Server {
        stalls: 1.0,
        ..CALM
    };
    let results = at_a_rate(&[("tokio", CALM), ("glommio", always)], 6);
    assert_eq!(results.analysis.points[0].undisturbed_share, None);
    let results = edited(results, |results| {
        for round in &mut results.measurements.points[0].cells[1].rounds {
            round.measurement.tally.scheduled *= 2;
            round.server.cpu_seconds = 1.0;
        }
    });
    assert_eq!(results.analysis.points[0].undisturbed_share, Some(1.0));
    assert_eq!(first_comparison(&results).verdict, Verdict::B);
}

#[test]
fn a_target_is_missed_by_a_pause_and_not_by_a_stall() {
    let slo = Slo {
        percentile: Percentile::P99,
        limit: "2ms".parse().unwrap(),
    };
    let holds = |stalls, pauses| {
        let server = Server {
            stalls,
            pauses,
            ..CALM
        };
        holds_target(
            &served(&mut Noise::new(), "epoll", server, &[1.0]).rounds[0],
            &slo,
        )
    };
    assert!(holds(0.0, 0.0) && holds(0.3, 0.0));
    assert!(!holds(0.0, 0.6) && !holds(1.0, 0.0));
}

/// In how many of `runs` the interval of the p99 of `a` over that of `b` passes `test`.
fn count_intervals(
    [a, b]: [Server; 2],
    rounds: usize,
    runs: usize,
    test: impl Fn(f64, f64) -> bool,
) -> usize {
    let (mut noise, workload) = (Noise::new(), Workload::default());
    let passes = (0..runs).filter(|_| {
        let speeds: Vec<_> = (0..rounds).map(|_| noise.factor(0.1)).collect();
        let [a, b] = [a, b].map(|server| served(&mut noise, "epoll", server, &speeds));
        let ratio = figure::ratio(&Metric::pooled(Percentile::P99), &workload, &a, &b, 0.05);
        let (low, high) = ratio.unwrap().bounds().unwrap();
        test(low, high)
    });
    passes.count()
}

#[test]
fn the_interval_of_a_high_percentile_covers_the_truth() {
    // With stalls in 1% of the turns, a quarter of the slowest 1% of requests come in bursts.
    for stalls in [0.0, 0.01] {
        let server = Server { stalls, ..CALM };
        let covered = count_intervals([server; 2], 9, 200, |low, high| low <= 1.0 && 1.0 <= high);
        assert!(covered >= 184, "{covered} of 200 with {stalls}");
    }
    let slower = Server {
        median: 60.0,
        ..CALM
    };
    let covered = count_intervals([slower, CALM], 9, 200, |low, high| {
        low <= 2.0 && 2.0 <= high
    });
    assert!(covered >= 184, "{covered} of 200");
}

#[test]
fn a_pause_that_few_rounds_meet_is_found_in_either_entry() {
    let pausing = Server {
        pauses: 0.02,
        ..CALM
    };
    assert!(count_intervals([pausing, CALM], 50, 10, |low, _| low > 1.0) >= 9);
    assert!(count_intervals([CALM, pausing], 50, 10, |_, high| high < 1.0) >= 9);
}
