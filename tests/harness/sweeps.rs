//! The points of a sweep share their servers and their rounds, and keep their figures apart.

use ioduel_results::{CellView, Histograms};
use libtest_mimic::Trial;

use crate::mock;
use crate::run::{Run, assert_sound, has, trials};

pub fn all() -> Vec<Trial> {
    trials![
        one_process_serves_every_point_that_needs_the_same_server,
        each_point_gets_its_own_requests_and_its_own_rate,
        #[slow]
        an_overloaded_entry_is_retired_from_that_rate_alone,
        a_fixed_rate_has_undisturbed_turns_and_a_floor_that_is_no_entry,
    ]
}

const BRIEF: &str = "-d 40ms --rounds 2 --warmup 10ms";

fn one_process_serves_every_point_that_needs_the_same_server() {
    let starts = |sweep: &str| {
        let run = Run::new();
        let flags = format!("{BRIEF} {sweep} --models epoll@./build");
        let program = crate::support::ioduel_path();
        run.script(
            "build",
            &format!("[ $1 != serve ] || echo >>starts; exec '{program}' \"$@\""),
        );
        run.expect(0, &mut run.compare(&flags));
        run.results()
            .cells()
            .for_each(|entry| assert_sound(entry.cell));
        run.read("starts").len()
    };
    assert_eq!(starts("-c 4 --sweep rate=500,1k,2k"), 2);
    assert_eq!(starts("-c 4 --sweep bytes=1,2,3"), 2);
    assert_eq!(starts("--sweep connections=1,2,3"), 6);
}

fn each_point_gets_its_own_requests_and_its_own_rate() {
    let run = Run::new();
    let flags =
        format!("{BRIEF} -c 4 --models epoll,poll --sweep bytes=10,3000 --sweep rate=500,2k");
    run.expect(0, &mut run.compare(&flags));
    let results = run.results();
    assert_eq!(results.cells().count(), 8);
    for CellView { point, cell, .. } in results.cells() {
        assert_sound(cell);
        let [bytes, rate] = ["bytes", "rate"].map(|key| point.workload.key[key].as_u64().unwrap());
        for round in &cell.rounds {
            let tally = &round.measurement.tally;
            assert_eq!(tally.body_bytes, bytes * tally.requests);
            assert_eq!(
                tally.requests,
                round.turns.iter().map(|turn| turn.requests).sum::<u64>()
            );
            // A stall can prolong a turn, but never adds a request.
            assert!(tally.requests <= rate * 40 / 1000 + 3, "{}", tally.requests);
        }
    }
}

fn an_overloaded_entry_is_retired_from_that_rate_alone() {
    let run = Run::new();
    // The mock can serve at most 5,000 requests a second.
    let scenario = format!(
        "format = 1\nconnections = 2\nduration = '20ms'\nwarmup = '10ms'\nmodels = ['epoll']\n\
         check = 'status'\nexternal = ['work={}']\n[[part]]\nrate = [200, '15k']\nrounds = 8",
        mock::command("work")
    );
    std::fs::write(run.path("two.toml"), scenario).unwrap();
    run.expect(0, &mut run.compare("two.toml"));
    let results = run.results();
    let [low, high] = [0, 1].map(|point| results.point(point).cell("work").unwrap());
    assert!(high.is_overloaded() && high.cell.rounds.len() < 8);
    assert_eq!(
        (low.cell.rounds.len(), &low.summary.faults[..]),
        (8, &[][..])
    );
    has(&run.table(), "overloaded");
}

fn a_fixed_rate_has_undisturbed_turns_and_a_floor_that_is_no_entry() {
    let run = Run::new();
    run.expect(
        0,
        &mut run.compare("--models epoll -c 4 -R 2k -d 200ms --rounds 2"),
    );
    let results = run.results();
    let point = results.point(0);
    let (cells, floor) = (&point.record.cells, point.record.floor.as_ref().unwrap());
    assert_eq!(cells.len(), 1);
    for cell in [&cells[0], floor] {
        assert_sound(cell);
        for round in &cell.rounds {
            let kept = round.turns.iter().filter(|turn| turn.undisturbed.unwrap());
            let Histograms { undisturbed, .. } = &round.measurement.tally.histograms;
            assert_eq!(
                undisturbed.len(),
                kept.map(|turn| turn.requests).sum::<u64>()
            );
        }
    }
    let stored: serde_json::Value = serde_json::from_str(&run.read("out/results.json")).unwrap();
    assert!(stored["points"][0]["floor_us"]["p99"].as_f64() > Some(0.0));
    assert!(stored["cells"][0]["undisturbed_share"].is_number());
    assert_eq!(stored["points"][0]["judged"], "undisturbed.p50");
    has(&run.table(), "machine's floor");
}
