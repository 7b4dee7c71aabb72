//! Externals as real services: they live for many rounds, put work off, need a login, or run already.

use std::env;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use ioduel_results::{Cell, Metric};
use libtest_mimic::Trial;
use procfs::process::Process;

use crate::mock;
use crate::run::{BRIEF, MARK, Run, assert_sound, cell, cells, entry, has, trials};

pub fn all() -> Vec<Trial> {
    trials![
        one_process_serves_the_rounds_and_is_set_up_once,
        a_service_gets_each_points_own_kind_of_handshake,
        #[slow]
        work_on_a_timer_is_counted,
        a_gate_has_rounds_of_sustained_load,
        a_candidate_that_fails_its_requests_is_a_regression,
        a_candidate_whose_bodies_change_under_load_is_a_regression,
        a_running_service_is_measured_and_left_as_it_was,
        a_running_service_with_a_login_is_mirrored,
    ]
}

/// A mock that the test starts, as a user would have.
struct Service {
    process: Child,
    address: String,
    _folder: Run,
}

impl Service {
    fn start(mode: &str) -> Self {
        let folder = Run::new();
        let mut process = Command::new(env::current_exe().unwrap())
            .args(["mock", mode])
            .envs([
                ("HOST", "127.0.0.1"),
                ("PORT", "0"),
                (MARK, folder.folder()),
            ])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        Self {
            address: lines.next().unwrap().unwrap(),
            process,
            _folder: folder,
        }
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

fn login() -> String {
    format!(
        "echo logging in; echo Authorization: Bearer {}",
        mock::TOKEN
    )
}

fn one_process_serves_the_rounds_and_is_set_up_once() {
    let run = Run::new();
    let flags = format!(
        "{BRIEF} --external 'mine=echo $PORT >> started; exec {}' --setup 'echo $PORT >> set-up; {}'",
        mock::command("login"),
        login()
    );
    run.expect(0, &mut run.compare(&flags));
    let results = run.results();
    assert_sound(cell(&results, "mine"));
    assert!(!entry(&results, "mine").is_faulty());
    assert_eq!(run.read("started").lines().count(), 1);
    assert_eq!(run.read("set-up"), run.read("started"));
    has(&run.table(), "memory growth");
    for name in ["out/results.json", "out/report.html", "stdout", "stderr"] {
        assert!(!run.read(name).contains(mock::TOKEN), "{name}");
    }
}

fn a_service_gets_each_points_own_kind_of_handshake() {
    let run = Run::new();
    let scenario = "format = 1\ntls = true\nrequests-per-connection = 1\n\
        external = ['mine=exec $IODUEL serve poll --listen $HOST:$PORT --cert $CERT --key $KEY']\n\
        part = [{ name = 'full' }, { name = 'resumed', tls-resume = true }]";
    std::fs::write(run.path("two.toml"), scenario).unwrap();
    run.expect(
        0,
        &mut run.compare("two.toml -c 2 -n 20 --rounds 1 --warmup 0"),
    );
    let resumes = |cell: &Cell| cell.rounds[0].measurement.tally.resumed > 0;
    let resumes: Vec<_> = cells(&run.results()).into_iter().map(resumes).collect();
    assert_eq!(resumes, [false, true]);
}

fn work_on_a_timer_is_counted() {
    let run = Run::new();
    let flags = format!(
        "-c 2 -R 1000 -d 400ms --rounds 6 --warmup 0 {} {}",
        mock::external("plain"),
        mock::external("timer")
    );
    run.expect(0, &mut run.compare(&flags));
    let results = run.results();
    let [plain, timer] = ["plain", "timer"].map(|label| {
        entry(&results, label)
            .summary
            .figure(&Metric::Cpu)
            .unwrap()
            .value
    });
    // The mock works by its own CPU clock, so the amount does not depend on the machine's speed.
    let share = (timer - plain) / (mock::WORK.as_secs_f64() * 1e6);
    assert!((0.7..1.5).contains(&share), "{plain} and {timer}");
}

fn gate(candidate: &str, flags: &str) -> (Run, Command) {
    let run = Run::new();
    let flags = format!(
        "{flags} --warmup 0 --external 'old={}' --external 'new={}'",
        mock::command("plain"),
        mock::command(candidate)
    );
    let command = run.compare(&flags);
    (run, command)
}

fn a_gate_has_rounds_of_sustained_load() {
    let (run, mut command) = gate("plain", "-c 2 -d 60ms --rounds 3 --fail-over 90");
    assert!(matches!(run.finish(command.spawn().unwrap()), Some(0 | 4)));
    for cell in cells(&run.results()) {
        let sustained: Vec<_> = cell.rounds.iter().map(|round| round.sustained).collect();
        assert_eq!(sustained, [false, true, false]);
        assert!(matches!(cell.rounds[1].turns[..], [turn] if turn.duration_us >= 120_000));
    }
}

fn a_candidate_that_fails_its_requests_is_a_regression() {
    let (run, mut command) = gate("fails", "-c 2 -d 100ms --fail-over 5");
    run.expect(3, &mut command);
    has(&run.table(), "replies with status 500");
    has(&run.table(), "REGRESSION: new is failing requests");
    assert_eq!(cell(&run.results(), "new").rounds.len(), 1);
}

fn a_candidate_whose_bodies_change_under_load_is_a_regression() {
    let (run, mut command) = gate("busy", "-c 2 -d 100ms --fail-over 20 --budget 30s");
    run.expect(3, &mut command);
    has(&run.table(), "bodies from new differ");
}

fn a_running_service_is_measured_and_left_as_it_was() {
    let service = Service::start("work");
    let pid = service.process.id();
    let state = || {
        let status = Process::new(pid as i32).unwrap().status().unwrap();
        (
            status.cpus_allowed_list,
            status.state.starts_with(['T', 'Z']),
        )
    };
    let before = state();
    for (flags, warns) in [
        (String::new(), true),
        (format!("-R 500 --pid mine={pid}"), false),
    ] {
        let run = Run::new();
        let flags = format!("{BRIEF} {flags} --external mine=http://{}", service.address);
        run.expect(0, &mut run.compare(&flags));
        let results = run.results();
        assert_sound(cell(&results, "mine"));
        let cpu = entry(&results, "mine").summary.cpu_us_per_request.unwrap();
        assert!(cpu.value >= mock::WORK.as_secs_f64() * 1e6, "{cpu:?}");
        assert_eq!(run.read("stderr").contains("about to saturate mine"), warns);
        assert!(!run.read("out/results.json").contains(&service.address));
        assert_eq!(state(), before);
    }
}

fn a_running_service_with_a_login_is_mirrored() {
    let (service, run) = (Service::start("login"), Run::new());
    let flags = format!(
        "{BRIEF} -R 500 --models tokio,monoio --external mine=http://{} --mirror mine --setup '{}'",
        service.address,
        login()
    );
    run.expect(0, &mut run.compare(&flags));
    let results = run.results();
    assert!(results.cells().all(|entry| !entry.is_faulty()));
    has(&run.table(), "Moving the sockets of mine to io_uring");
    assert!(
        results.analysis.points[0]
            .comparisons
            .iter()
            .all(|pair| pair.a != "mine" && pair.b != "mine")
    );
}
