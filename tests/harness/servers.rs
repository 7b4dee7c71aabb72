//! Servers that are not ours, and that misbehave.

use libtest_mimic::Trial;

use crate::run::{BRIEF, ENDLESS, Run, assert_sound, cell, cells, entry, has, trials};
use crate::{mock, support};

pub fn all() -> Vec<Trial> {
    trials![
        a_server_that_does_not_start_costs_its_own_cell,
        a_server_that_crashes_costs_its_own_cell,
        a_server_that_hangs_costs_its_own_cell,
        a_spinning_server_is_paused_between_turns,
        daemons_and_children_are_counted_and_ended,
        another_build_is_run,
        a_server_gets_room_for_all_the_bodies_of_the_load,
    ]
}

fn costs_its_own_cell(label: &str, external: &str, cause: &str) {
    let run = Run::new();
    let flags =
        format!("-c 4 -d 500ms --rounds 2 --warmup 0 --timeout 2s --models epoll {external}");
    run.expect(1, &mut run.compare(&flags));
    let results = run.results();
    assert!(results.measurements.finished);
    assert_sound(cell(&results, "epoll"));
    let failed = entry(&results, label);
    assert!(failed.cell.failure.is_some());
    assert!(failed.summary.rate.is_none());
    has(&run.read(&format!("out/logs/{label}.log")), cause);
    has(&run.read("stderr"), cause);
    has(&run.read("stderr"), &format!("error: {label} failed"));
}

fn a_server_that_does_not_start_costs_its_own_cell() {
    let external = "--external 'broken=echo no such config >&2; exit 3'";
    costs_its_own_cell("broken", external, "no such config");
}

fn a_server_that_crashes_costs_its_own_cell() {
    costs_its_own_cell("crash", &mock::external("crash"), "out of cheese");
}

fn a_server_that_hangs_costs_its_own_cell() {
    costs_its_own_cell("hang", &mock::external("hang"), "waiting for a lock");
}

fn a_spinning_server_is_paused_between_turns() {
    let run = Run::new();
    let flags = format!("{ENDLESS} --models epoll {}", mock::external("spin"));
    let mut child = run.under_way(&mut run.compare(&flags));
    support::wait_until("the server is stopped", || {
        let servers = run.running("mock");
        let mut states = servers.iter().filter_map(|server| server.stat().ok());
        states.any(|stat| stat.state == 'T')
    });
    // A stopped process must be ended too.
    child.kill().unwrap();
    run.finish(child);
    let results = run.results();
    let round = &cell(&results, "spin").rounds[0];
    assert!(round.server.paused);
    let tally = &round.measurement.tally;
    assert!(tally.requests > 0 && tally.errors.is_empty());
}

fn daemons_and_children_are_counted_and_ended() {
    let (run, server) = (Run::new(), mock::command("work"));
    let daemon = format!("--external 'daemon=setsid --fork {server}'");
    let deaf = format!("--external 'forks=trap \"\" TERM; ({server} & wait) & sleep 600'");
    run.expect(0, &mut run.compare(&format!("{BRIEF} {daemon} {deaf}")));
    let results = run.results();
    for cell in ["daemon", "forks"].map(|label| cell(&results, label)) {
        assert_sound(cell);
        for round in &cell.rounds {
            let least = mock::WORK.as_secs_f64() * round.measurement.tally.requests as f64;
            assert!(round.server.cpu_seconds >= least, "{:?}", round.server);
        }
    }
}

fn another_build_is_run() {
    let run = Run::new();
    let script = format!(
        "[ $1 = --version ] && exec echo ioduel 0.0.1\necho $1 $2 >> started\nexec '{}' \"$@\"",
        crate::support::ioduel_path()
    );
    run.script("old", &script);
    let flags = format!("{BRIEF} --models old=poll@./old,new=epoll");
    run.expect(0, &mut run.compare(&flags));
    let results = run.results();
    cells(&results).into_iter().for_each(assert_sound);
    assert_eq!(run.read("started"), "serve poll\n".repeat(2));
    let builds = ["old", "new"].map(|label| cell(&results, label).build.as_deref());
    assert_eq!(builds, [Some("ioduel 0.0.1"), None]);
}

fn a_server_gets_room_for_all_the_bodies_of_the_load() {
    let run = Run::new();
    std::fs::write(run.path("body"), vec![0; 1 << 20]).unwrap();
    run.script(
        "spy",
        &format!(
            "echo \"$@\" >> started\nexec '{}' \"$@\"",
            crate::support::ioduel_path()
        ),
    );
    let flags = "--models epoll@./spy --path /echo --body @body -c 150 -n 4 --rounds 1 --warmup 0 --timeout 30s";
    run.expect(0, &mut run.compare(flags));
    let started = run.read("started");
    let (_, rest) = started.split_once("--upload-memory=").unwrap();
    let limit: u64 = rest.split_whitespace().next().unwrap().parse().unwrap();
    assert!(limit >= 300 << 20, "{limit}");
}
