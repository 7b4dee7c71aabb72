//! A run that is cut short leaves its finished rounds, and no process.

use std::process::Child;

use libtest_mimic::Trial;
use procfs::process::Process;
use rustix::process::{self, Pid, Signal};

use crate::run::{ENDLESS, Run, has, kill, trials};
use crate::{mock, support};

pub fn all() -> Vec<Trial> {
    trials![
        kill_9_leaves_rounds_and_no_process,
        kill_9_of_the_group_leaves_rounds_and_no_process,
        ctrl_c_leaves_rounds_and_no_process,
        timeout_and_a_hangup_leave_the_table_and_the_page,
        killed_workers_leave_rounds_and_no_process,
    ]
}

fn cut_short(code: Option<i32>, end: impl FnOnce(&Run, &mut Child)) -> Run {
    let run = Run::new();
    let daemon = format!("daemon=setsid --fork {}", mock::command("plain"));
    let flags = format!("{ENDLESS} --models epoll --external '{daemon}'");
    // The suite itself may run under `nohup`, which the program would honour.
    let mut env = support::tethered("env");
    env.arg("--default-signal=HUP")
        .arg(support::ioduel().get_program());
    let mut child = run.under_way(&mut run.compare_by(env, &flags));
    support::wait_until("both servers run", || {
        !run.running("mock").is_empty() && !run.running("serve").is_empty()
    });
    end(&run, &mut child);
    assert_eq!(run.finish(child), code);
    run.assert_rounds_kept();
    run
}

/// As a terminal or a CI runner would.
fn signal_group(child: &Child, signal: Signal) {
    process::kill_process_group(Pid::from_child(child), signal).unwrap();
}

fn kill_9_leaves_rounds_and_no_process() {
    cut_short(None, |_, child| child.kill().unwrap());
}

fn kill_9_of_the_group_leaves_rounds_and_no_process() {
    cut_short(None, |_, child| signal_group(child, Signal::KILL));
}

fn ctrl_c_leaves_rounds_and_no_process() {
    let run = cut_short(Some(130), |_, child| signal_group(child, Signal::INT));
    has(&run.table(), "The run did not finish");
}

fn timeout_and_a_hangup_leave_the_table_and_the_page() {
    for signal in [Signal::TERM, Signal::HUP] {
        let run = cut_short(Some(130), |run, child| {
            // As `timeout` does. Two that are both pending would be one.
            process::kill_process(Pid::from_child(child), signal).unwrap();
            let program = Process::new(child.id() as i32).unwrap();
            support::wait_until("the first is taken", || {
                program.status().unwrap().shdpnd == 0 || run.running("compare").is_empty()
            });
            signal_group(child, signal);
        });
        has(&run.table(), "epoll");
        has(&run.read("out/report.html"), "</html>");
    }
}

fn killed_workers_leave_rounds_and_no_process() {
    let run = cut_short(Some(1), |run, _| {
        run.running("worker").iter().for_each(kill)
    });
    has(&run.read("stderr"), "its worker ended");
}
