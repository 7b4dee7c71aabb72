//! Workloads that only some models can serve: a log, subscribers, files. And a model of one's own.

use std::process::{self, ExitCode};
use std::{env, fs, io, thread};

use ioduel::front_end::{Family, Model, Start, Worker, run_blocking_worker};
use libtest_mimic::Trial;

use crate::run::{BRIEF, Run, assert_sound, cell, cells, has, trials};

pub fn all() -> Vec<Trial> {
    trials![
        a_log_is_timed_bare_and_then_removed,
        a_model_without_events_misses_only_that_point,
        another_build_brings_a_model_of_its_own,
    ]
}

const AS_BUILD: &str = "IODUEL_TEST_AS_BUILD";

static MINE: [Model; 1] =
    [Model::new("mine", Family::Blocking, "a thread each").start(Start::Acceptors(accept))];

pub fn be_another_build_if_asked() {
    if env::var_os(AS_BUILD).is_some() {
        let code = ioduel::main_with(&MINE, &ioduel::Routes);
        process::exit(i32::from(code != ExitCode::SUCCESS));
    }
}

fn accept(worker: Worker) -> io::Result<()> {
    run_blocking_worker(worker, |connection| {
        thread::spawn(|| connection.serve());
        Ok(())
    })
}

fn a_log_is_timed_bare_and_then_removed() {
    let (run, folder) = (Run::new(), tempfile::tempdir_in("/dev/shm").unwrap());
    fs::write(folder.path().join("mine"), "kept").unwrap();
    let flags = format!(
        "--models epoll,threads --path /append --body record --log-dir {} {BRIEF}",
        folder.path().display()
    );
    run.expect(0, &mut run.compare(&flags));
    let results = run.results();
    cells(&results).into_iter().for_each(assert_sound);
    let system = &results.measurements.environment.facts["log_file_system"];
    assert_eq!(system.as_deref(), Some("tmpfs"));
    let syncs = &results.measurements.points[0].bare_sync_us;
    assert!(
        syncs.len() == 2 && syncs.iter().all(|&micros| micros > 0.0),
        "{syncs:?}"
    );
    has(
        &run.table(),
        "The log is on tmpfs, where a sync does nothing",
    );
    let left = fs::read_dir(&folder).unwrap().flatten();
    assert_eq!(
        left.map(|file| file.file_name()).collect::<Vec<_>>(),
        ["mine"]
    );
}

/// Of two parts, `model` is measured in the first and unavailable in the second.
#[track_caller]
fn assert_misses_the_second(run: &Run, model: &str) {
    let results = run.results();
    cells(&results).into_iter().for_each(assert_sound);
    assert_eq!([0, 1].map(|id| results.point(id).measured().len()), [2, 1]);
    assert!(
        results
            .point(1)
            .cell(model)
            .unwrap()
            .cell
            .unavailable
            .is_some()
    );
    let part = &results.plan.points[1].part;
    has(
        &run.table(),
        &format!("{model}, in \"{part}\": unavailable"),
    );
}

fn a_model_without_events_misses_only_that_point() {
    let run = Run::new();
    let scenario = "format = 1
models = ['prefork', 'epoll']
part = [{ name = 'plain' }, { name = 'events', subscribers = 3, rate = 200 }]";
    fs::write(run.path("two.toml"), scenario).unwrap();
    run.expect(0, &mut run.compare(&format!("two.toml {BRIEF}")));
    assert_misses_the_second(&run, "prefork");
    let results = run.results();
    for round in &results.point(1).measured()[0].cell.rounds {
        let tally = &round.measurement.tally;
        assert_eq!(tally.deliveries, 3 * tally.requests);
    }
}

fn another_build_brings_a_model_of_its_own() {
    let run = Run::new();
    let program = env::current_exe().unwrap();
    run.script(
        "build",
        &format!("{AS_BUILD}=1 exec '{}' \"$@\"", program.display()),
    );
    let scenario = "format = 1
models = ['epoll', 'own=mine@./build']
files = [{ name = 'page', size = 10 }]
part = [{ name = 'plain' }, { name = 'file', request = [{ files = 'page' }] }]";
    fs::write(run.path("two.toml"), scenario).unwrap();
    run.expect(0, &mut run.compare(&format!("two.toml {BRIEF}")));
    assert_misses_the_second(&run, "own");
    let results = run.results();
    let own = cell(&results, "own");
    assert_eq!(own.family, ioduel_results::Family::Blocking);
    let mechanism = own.traits.as_ref().unwrap().mechanism.as_deref();
    assert_eq!(mechanism, Some("a thread each"));
}
