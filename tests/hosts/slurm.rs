//! `--launcher slurm`, in an allocation on a cluster of one node.

use std::fs;
use std::process::{Child, Command};

use libtest_mimic::Trial;

use crate::network::{self, Daemon};
use crate::run::{self, BRIEF, ENDLESS, Run, assert_sound, cell, cells, has, trials};
use crate::{mock, support};

pub fn all() -> Vec<Trial> {
    let trials = trials![
        slurm_runs_the_workers_on_the_allocation,
        under_slurm_kill_9_of_the_coordinator_ends_every_process,
        under_slurm_a_killed_worker_ends_the_run_and_every_process,
    ];
    let slurm = ["munged", "slurmctld", "slurmd", "salloc", "srun"];
    let programs = [&slurm[..], &network::PROGRAMS].concat();
    let gate = |trial| run::needs_root(trial, &programs);
    trials.into_iter().map(gate).collect()
}

fn cluster(run: &Run) -> Daemon {
    network::isolate(run);
    let folder = run.folder();
    let config = format!(
        "ClusterName=test\nSlurmctldHost=head\nSlurmUser=root\nMpiDefault=none\n\
         StateSaveLocation={folder}/state\nSlurmdSpoolDir=/run/slurmd\n\
         ProctrackType=proctrack/linuxproc\nTaskPlugin=task/none\n\
         SlurmdParameters=config_overrides\nNodeName=head CPUs=2\n\
         PartitionName=all Nodes=head Default=YES\n"
    );
    fs::write(run.path("slurm.conf"), config).unwrap();
    fs::write(run.path("cgroup.conf"), "CgroupPlugin=cgroup/v1\n").unwrap();
    let script = "export PATH=$PATH:/usr/sbin SLURM_CONF=$PWD/slurm.conf
        mungekey --keyfile /run/munge/key
        munged --key-file /run/munge/key --log-file /run/munge/log --seed-file /run/munge/seed
        slurmctld -D &
        slurmd -D &
        wait";
    let daemon = Daemon::start(run, "slurm", &["sh", "-ec", script]);
    support::wait_until("the node is idle", || {
        let state = slurm(run, "sinfo").args(["-h", "-o", "%t"]).output();
        state.unwrap().stdout == b"idle\n"
    });
    daemon
}

fn slurm(run: &Run, program: &str) -> Command {
    let mut command = Command::new(program);
    command.env("SLURM_CONF", run.path("slurm.conf"));
    command
}

fn flags(load: &str) -> String {
    let (external, ioduel) = (mock::external("plain"), crate::support::ioduel_path());
    format!("{load} --models epoll {external} --launcher slurm --remote-ioduel '{ioduel}'")
}

/// In an allocation that outlasts it, or Slurm would be the one to clear up.
fn under_way(run: &Run) -> Child {
    let granted = slurm(run, "salloc")
        .args(["--exclusive", "--no-shell"])
        .output();
    has(
        &String::from_utf8_lossy(&granted.unwrap().stderr),
        "allocation 1",
    );
    let mut command = run.compare(&flags(ENDLESS));
    command.env("SLURM_CONF", run.path("slurm.conf"));
    run.under_way(command.envs([("SLURM_JOB_ID", "1"), ("SLURM_JOB_NODELIST", "head")]))
}

fn slurm_runs_the_workers_on_the_allocation() {
    let run = Run::new();
    let _cluster = cluster(&run);
    let step = "--external 'step=echo step $SLURM_STEP_ID; exit 69'";
    let mut salloc = slurm(&run, "salloc");
    salloc.args(["--exclusive", crate::support::ioduel_path()]);
    run.expect(
        0,
        &mut run.compare_by(salloc, &flags(&format!("{BRIEF} {step}"))),
    );
    let results = run.results();
    has(&run.read("out/logs/step.log"), "step 0");
    cells(&results).into_iter().for_each(assert_sound);
    mock::assert_counts_agree(&run, cell(&results, "plain"));
    let environment = &results.measurements.environment;
    for facts in [&environment.facts, &environment.load_hosts[0]] {
        assert_eq!(facts["host"].as_deref(), Some("head"));
    }
}

fn under_slurm_kill_9_of_the_coordinator_ends_every_process() {
    let run = Run::new();
    let _cluster = cluster(&run);
    let mut child = under_way(&run);
    child.kill().unwrap();
    assert_eq!(run.finish(child), None);
    run.assert_rounds_kept();
}

fn under_slurm_a_killed_worker_ends_the_run_and_every_process() {
    let run = Run::new();
    let _cluster = cluster(&run);
    let child = under_way(&run);
    run::kill(&run.running("worker")[0]);
    assert_eq!(run.finish(child), Some(1));
    has(&run.read("stderr"), "error: lost head: its worker ended");
    run.assert_rounds_kept();
}
