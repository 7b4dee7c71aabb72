//! What the harness counts, against what is known to be true.

use std::fs;

use libtest_mimic::Trial;

use crate::mock;
use crate::run::{BRIEF, Run, assert_sound, cell, cells, has, needs_root, trials};

pub fn all() -> Vec<Trial> {
    let mut all = trials![counts_equal_the_servers_own];
    let traced = trials![system_calls_are_counted_by_name].into_iter();
    all.extend(traced.map(|trial| needs_root(trial, &[])));
    let sampled = trials![
        #[slow]
        a_profile_has_shares_symbols_and_flame_graphs
    ]
    .into_iter();
    all.extend(sampled.map(|trial| needs_root(trial, &["perf"])));
    all
}

fn counts_equal_the_servers_own() {
    for load in [
        "-d 100ms -c 4",
        "-d 100ms -c 4 --pipeline 8",
        "-n 100 -c 4 -R 1000",
        "-n 101 -c 4 --requests-per-connection 1",
    ] {
        let run = Run::new();
        let flags = format!(
            "{load} --rounds 2 --warmup 20ms {}",
            mock::external("plain")
        );
        run.expect(0, &mut run.compare(&flags));
        let results = run.results();
        assert_sound(cells(&results)[0]);
        mock::assert_counts_agree(&run, cells(&results)[0]);
    }
}

fn system_calls_are_counted_by_name() {
    let run = Run::new();
    run.expect(0, &mut run.compare(&format!("{BRIEF} --models epoll,poll")));
    let results = run.results();
    let calls = cell(&results, "epoll").syscalls.as_ref().unwrap();
    for name in ["recvfrom", "sendto"] {
        assert!((calls[name] - 1.0).abs() < 0.02, "{calls:?}");
    }
    // The two servers share a CPU, and neither is charged with the other's calls.
    let waits = |model| {
        let mut names = cell(&results, model).syscalls.as_ref().unwrap().keys();
        names.any(|name| name.starts_with("epoll_"))
    };
    assert!(waits("epoll") && !waits("poll"));
}

fn a_profile_has_shares_symbols_and_flame_graphs() {
    let run = Run::new();
    // Where system calls are dear, their entry code crowds TCP out of the hottest symbols of the
    // models that make two a request. A ring makes few.
    let models = match io_uring::IoUring::new(1) {
        Ok(_) => "epoll,poll,uring",
        Err(_) => "epoll,poll",
    };
    let flags = format!("-c 16 -d 200ms --rounds 2 --models {models} --profile --detail");
    run.expect(0, &mut run.compare(&flags));
    for (index, cell) in cells(&run.results()).into_iter().enumerate() {
        let stacks = &cell.profile.as_ref().unwrap().stacks;
        for symbol in ["tcp_sendmsg", "ioduel_"] {
            assert!(
                stacks.keys().any(|stack| stack.contains(symbol)),
                "{symbol}"
            );
        }
        let graph = run.path(&format!("out/flame-{index}-{}.svg", cell.label));
        has(&fs::read_to_string(graph).unwrap(), "tcp_sendmsg");
    }
    for part in ["TCP", "scheduler", "handler", "tcp_"] {
        has(&run.table(), part);
    }
}
