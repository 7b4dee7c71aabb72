//! The whole text of the answer. After a change that is meant, `UPDATE_EXPECT=1 cargo test` rewrites
//! the expected texts.

use expect_test::expect;
use ioduel_report::Terminal;
use ioduel_results::{
    Cell, Change, Contention, Cores, Family, Metric, MirrorRoles, Percentile, Program, Question,
    Results,
};

use crate::simulation::*;

const ROUNDS: usize = 12;

/// Cells whose CPU per request, in microseconds, is the given one but for 1% of noise.
fn cells(noise: &mut Noise, costs: &[(&str, f64)]) -> Vec<Cell> {
    let mut noisy = |&(model, micros): &(&str, f64)| {
        let rates = (0..ROUNDS).map(|_| 1e6 / micros * noise.factor(0.01));
        cell(model, &rates.collect::<Vec<_>>())
    };
    costs.iter().map(&mut noisy).collect()
}

/// A run that is judged by CPU per request, with a point for each list of cells.
fn judged_by_cpu(points: Vec<Vec<Cell>>, edit: impl FnOnce(&mut Results)) -> Results {
    edited(empty_run(), |results| {
        for cells in points {
            add_point(results, cells);
        }
        for workload in &mut results.plan.points {
            workload.metric = Metric::Cpu;
            workload.metric_is_named = true;
            workload.description = vec!["/plaintext".to_owned()];
        }
        edit(results);
    })
}

fn one_point(costs: &[(&str, f64)], edit: impl FnOnce(&mut [Cell])) -> Results {
    let mut cells = cells(&mut Noise::new(), costs);
    edit(&mut cells);
    judged_by_cpu(vec![cells], |_| {})
}

/// Makes the run's points a sweep of `axis`.
fn sweep(results: &mut Results, axis: &str, values: &[u64]) {
    for (workload, &value) in results.plan.points.iter_mut().zip(values) {
        workload.axes = vec![axis.to_owned()];
        workload.key.insert(axis.to_owned(), value.into());
    }
}

fn external(cell: &mut Cell) {
    let command = format!("./{}", cell.label);
    (cell.program, cell.family) = (Program::External { command }, Family::External);
}

/// The screen that ends a run, without its first paragraph, which describes the machine.
fn screen(results: &Results) -> String {
    let screen = Terminal::default().screen(results);
    assert!(screen.lines().count() <= 47, "{screen}");
    assert!(screen.lines().all(|line| line.chars().count() <= 80));
    screen.split_once("\n\n").unwrap().1.to_owned()
}

#[test]
fn a_reversal_along_a_sweep() {
    let mut noise = Noise::new();
    let points = [(10.0, 12.0), (10.0, 10.1), (10.0, 8.0), (200.0, 10.0)]
        .map(|(epoll, uring)| cells(&mut noise, &[("epoll", epoll), ("uring", uring)]));
    let results = judged_by_cpu(points.into(), |results| {
        sweep(results, "connections", &[1, 16, 256, 4096]);
        results.plan.scenario.questions.push(Question {
            change: Some(Change {
                name: "io_uring".to_owned(),
                pairs: vec![["uring".to_owned(), "epoll".to_owned()]],
            }),
            ..Question::default()
        });
    });
    expect![[r#"
        - epoll: hand-written loop on epoll.
        - uring: hand-written loop on io_uring.

        Effect of io_uring on CPU per request (/plaintext)
        connections           1        16      256         4096
        epoll            10.0µs    10.0µs   10.0µs        200µs
        uring vs epoll  +20% ±2  ~ +1% ±1  -20% ±1  0.05x ±0.01

        ± is the 95% confidence interval. ~ is a tie (within 5%).

        Effect of io_uring on CPU per request (uring against epoll): 20% higher with 1
        connection; a tie with 16 connections; 20% lower with 256 connections; 0.05x as
        high with 4096 connections.
    "#]]
    .assert_eq(&screen(&results));
}

#[test]
fn a_difference_that_is_unresolved_at_the_next_point_is_no_boundary() {
    let mut noise = Noise::new();
    let mut points = [0; 3].map(|_| cells(&mut noise, &[("tokio", 10.0), ("monoio", 9.0)]));
    for round in &mut points[2][1].rounds {
        round.server.cpu_seconds *= noise.factor(0.4);
    }
    let results = judged_by_cpu(points.into(), |results| {
        sweep(results, "bytes", &[1024, 16384, 262_144])
    });
    expect![[r#"
        CPU per request, compared with tokio (/plaintext)
        reply size     1KiB    16KiB      256KiB
        tokio        10.0µs   10.0µs      10.0µs
        monoio      -10% ±1  -10% ±1  ? -17% ±26

        ± is the 95% confidence interval. ? is unresolved.

        - To resolve more differences, raise --budget.

        CPU per request, monoio against tokio: 10% lower with 1KiB and 16KiB replies;
        unresolved with 256KiB replies.
    "#]]
    .assert_eq(&screen(&results));
}

#[test]
fn a_tie() {
    let results = one_point(
        &[("tokio", 12.0), ("monoio", 10.0), ("compio", 10.1)],
        |_| {},
    );
    expect![[r#"
        CPU per request, compared with tokio (/plaintext)
                          at full load
        tokio                   12.0µs
        monoio                 -17% ±1
        compio                 -16% ±1
        monoio vs compio      ~ -1% ±1

        ± is the 95% confidence interval. ~ is a tie (within 5%).

        Lowest CPU per request: a tie between monoio and compio at full load.
    "#]]
    .assert_eq(&screen(&results));
}

/// glommio is a tenth worse than tokio, but for one round in which it seems four times better.
#[test]
fn one_wild_round() {
    let costs = [("tokio", 10.0), ("glommio", 11.0), ("smol", 13.0)];
    let results = one_point(&costs, |cells| {
        cells[1].rounds[4] = round(5, 4e5);
    });
    expect![[r#"
        CPU per request, compared with tokio (/plaintext)
                 at full load
        tokio          10.0µs
        glommio        +9% ±2
        smol          +30% ±2

        ± is the 95% confidence interval.

        Lowest CPU per request: tokio at full load.
    "#]]
    .assert_eq(&screen(&results));
}

#[test]
fn two_different_failures() {
    let costs = [("tokio", 10.0), ("monoio", 8.0), ("a", 1.0), ("b", 1.0)];
    let results = one_point(&costs, |cells| {
        for (cell, code) in cells[2..].iter_mut().zip([7, 9]) {
            external(cell);
            cell.rounds.clear();
            cell.failure = Some(format!("it exited with code {code} before it was ready"));
        }
    });
    expect![[r#"
        CPU per request, compared with tokio (/plaintext)
                at full load
        tokio         10.0µs
        monoio       -20% ±1
        a             failed
        b             failed

        ± is the 95% confidence interval.

        - a: failed: it exited with code 7 before it was ready. Any output of its server
          is in the run's logs/ folder.
        - b: failed: it exited with code 9 before it was ready. Any output of its server
          is in the run's logs/ folder.

        Lowest CPU per request: monoio at full load.
    "#]]
    .assert_eq(&screen(&results));
}

#[test]
fn different_counts_of_errors() {
    let costs = [("tokio", 10.0), ("monoio", 8.0), ("compio", 9.0)];
    let results = one_point(&costs, |cells| {
        for (cell, count) in cells[1..].iter_mut().zip([3, 500]) {
            let errors = &mut cell.rounds[0].measurement.tally.errors;
            errors.insert("timeout".to_owned(), count);
        }
    });
    expect![[r#"
        CPU per request, compared with tokio (/plaintext)
                at full load
        tokio         10.0µs
        monoio     ? -20% ±1
        compio     ? -10% ±1

        ± is the 95% confidence interval. ? is unresolved.

        - monoio: 3 errors of the kind `timeout`. An entry with errors cannot win or
          tie; fix their cause.
        - compio: 500 errors of the kind `timeout`. An entry with errors cannot win or
          tie; fix their cause.

        Lowest CPU per request: unresolved at full load.
    "#]]
    .assert_eq(&screen(&results));
}

/// At the second rate tokio's tail is twenty times monoio's. At the third, tokio falls behind.
#[test]
fn an_overloaded_entry() {
    let (mut noise, rates) = (Noise::new(), [50_000, 140_000, 170_000]);
    let mut at_rate = |model, offered: u64, served: u64, tail_micros: f64| {
        let mut cell = cell(model, &[served as f64; ROUNDS]);
        for round in &mut cell.rounds {
            let tally = &mut round.measurement.tally;
            (tally.scheduled, tally.cpu_seconds) = (offered, 0.5);
            let latency = &mut tally.histograms.latency;
            latency.record_many(30_000, served * 9 / 10);
            latency.record_many((1e3 * tail_micros * noise.factor(0.02)) as u64, served / 10);
            round.server.cpu_seconds = if served < offered { 1.0 } else { 0.7 };
        }
        cell
    };
    let tails = [(100.0, 100.0), (4000.0, 200.0), (900_000.0, 300.0)];
    let points = rates.iter().zip(tails).map(|(&rate, (tokio, monoio))| {
        vec![
            at_rate("tokio", rate, rate.min(150_000), tokio),
            at_rate("monoio", rate, rate, monoio),
        ]
    });
    let results = judged_by_cpu(points.collect(), |results| {
        sweep(results, "rate", &rates);
        for (id, rate) in rates.into_iter().enumerate() {
            results.plan.points[id].open_loop = true;
            results.plan.points[id].metric = Metric::pooled(Percentile::P99);
            results.measurements.points[id].offered_rate = Some(rate);
        }
    });
    expect![[r#"
        p99 latency, compared with tokio (/plaintext)
        offered req/s       50k         140k        170k
        tokio             103µs       4.06ms  overloaded
        monoio         ~ +1% ±3  0.05x ±0.01       305µs

        Latency at 140k req/s
                   p50     p90     p99   p99.9
        tokio   30.0µs  30.0µs  4.06ms  4.13ms
        monoio  30.0µs  30.0µs   203µs   204µs

        ± is the 95% confidence interval. ~ is a tie (within 10%).

        - tokio, at 170k req/s: overloaded, so requests queued. Offer a lower rate to
          compare.

        p99 latency, monoio against tokio: a tie at 50k req/s; 0.05x as high at 140k
        req/s; tokio overloaded at 170k req/s.
    "#]]
    .assert_eq(&screen(&results));
}

#[test]
fn one_entry() {
    let results = one_point(&[("tokio", 10.0)], |_| {});
    expect![[r#"
        CPU per request (/plaintext)
               at full load
        tokio        10.0µs

        CPU per request: 10.0µs at full load.
    "#]]
    .assert_eq(&screen(&results));
}

#[test]
fn fifteen_entries() {
    let models = "tokio tokio-local smol tokio-uring glommio monoio monoio-epoll compio \
        compio-epoll epoll uring poll select threads prefork";
    let costs = [
        10.0, 9.9, 11.0, 9.0, 14.0, 7.5, 9.2, 8.5, 12.0, 7.4, 7.0, 13.0, 13.5, 25.0, 30.0,
    ];
    let costs: Vec<_> = models.split(' ').zip(costs).collect();
    let results = judged_by_cpu(vec![cells(&mut Noise::new(), &costs)], |results| {
        results.plan.points[0].metric_is_named = false
    });
    expect![[r#"
        - epoll: hand-written loop on epoll.
        - uring: hand-written loop on io_uring.
        - poll: hand-written loop on poll.
        - select: hand-written loop on select.

        At full load, compared with tokio (/plaintext)
                        CPU per request   Throughput
        tokio                    10.0µs      99.8k/s
        uring                   -30% ±1      +43% ±2
        epoll                   -26% ±1      +35% ±2
        monoio                  -25% ±1      +33% ±1
        compio                  -15% ±1      +18% ±1
        tokio-uring             -10% ±1      +11% ±2
        monoio-epoll             -8% ±1       +9% ±1
        tokio-local            ~ -1% ±1     ~ +1% ±1
        smol                    +10% ±1       -9% ±1
        compio-epoll            +20% ±1      -16% ±1
        poll                    +30% ±1      -23% ±1
        select                  +35% ±1      -26% ±1
        glommio                 +40% ±2      -29% ±1
        threads               2.5x ±0.1  0.40x ±0.01
        prefork               3.0x ±0.1  0.33x ±0.01
        uring vs epoll           -5% ±1       +6% ±1

        ± is the 95% confidence interval. ~ is a tie (within 5%).

        Lowest CPU per request: uring at full load.
        Highest throughput: uring at full load.
    "#]]
    .assert_eq(&screen(&results));
}

#[test]
fn a_disturbed_machine_is_reported_next_to_the_summary() {
    let results = one_point(&[("tokio", 10.0), ("monoio", 8.0)], |cells| {
        for round in cells.iter_mut().flat_map(|cell| &mut cell.rounds) {
            let cores = Some(Cores {
                busy_seconds: 1.0,
                ..Cores::default()
            });
            (round.server.cores, round.load_cores) = (cores, cores);
            round.server.cpu_seconds = 0.54;
            round.server.run_queue_seconds = Some(0.46);
            round.measurement.tally.run_queue_seconds = Some(0.0);
        }
    });
    let contention = entry(&results, "tokio").summary.contention;
    assert!(matches!(contention, Some(Contention::OtherWork { .. })));
    expect![[r#"
        CPU per request, compared with tokio (/plaintext)
                at full load
        tokio         5.41µs
        monoio       -20% ±1

        ± is the 95% confidence interval.

        Warning: The machine was disturbed: other programs took 46% of the server's CPU
        time. Stop them, or avoid their cores with --server-cpus and --load-cpus.
        CPU per request, monoio against tokio: 20% lower at full load.
    "#]]
    .assert_eq(&screen(&results));
}

/// Socket I/O is 30 of the service's 300 µs on tokio, and would be 24 on monoio.
#[test]
fn a_mirrored_service() {
    let costs = [
        ("mine", 300.0),
        ("tokio", 30.0),
        ("monoio", 24.0),
        ("glommio", 36.0),
    ];
    let mut cells = cells(&mut Noise::new(), &costs);
    external(&mut cells[0]);
    let results = judged_by_cpu(vec![cells], |results| {
        results.plan.points[0].mirror = Some(MirrorRoles {
            of: "mine".to_owned(),
            floor: "tokio".to_owned(),
        })
    });
    expect![[r#"
        CPU per request, and its estimated change on other runtimes (/plaintext)
                                       at full load
        mine, in all                          301µs
        its user time                             -
        its kernel time                           -
        its socket I/O, done by tokio        30.0µs
        mine, with its I/O on monoio   ~ -2.0% ±0.1
        mine, with its I/O on glommio  ~ +2.0% ±0.1

        ± is the 95% confidence interval. ~ is a tie (within 5%).

        - mine: the estimate covers only the I/O of requests and replies. Run as root to
          count any other system calls.
        - tokio, monoio and glommio: these only replay the replies of mine, so their
          figures stand for its socket I/O alone.

        Moving the sockets of mine to another model would make little difference at full
        load.
        The share of its CPU that socket I/O takes is 10% at full load; to see where its
        time goes, run the same command with --profile.
    "#]]
    .assert_eq(&screen(&results));
}

#[test]
fn the_best_model_and_the_best_peer() {
    let mut noise = Noise::new();
    let points = [12.0, 6.0].map(|peer| {
        let costs = [
            ("tokio", 10.0),
            ("monoio", 8.0),
            ("nginx", peer),
            ("caddy", 40.0),
        ];
        let mut cells = cells(&mut noise, &costs);
        cells[2..].iter_mut().for_each(external);
        cells
    });
    let results = judged_by_cpu(points.into(), |results| {
        for (workload, part) in results
            .plan
            .points
            .iter_mut()
            .zip(["small replies", "files"])
        {
            workload.part = part.to_owned();
        }
        results.plan.scenario.questions.push(Question {
            peers: Some(true),
            ..Question::default()
        });
    });
    expect![[r#"
        CPU per request: the best model, compared with the best peer (/plaintext)
        workload       pair             difference
        small replies  monoio vs nginx     -33% ±1
        files          monoio vs nginx     +33% ±2

        ± is the 95% confidence interval.

        The best model against the best peer, in 2 workloads: better in 1 and worse in
        1.
    "#]]
    .assert_eq(&screen(&results));
}
