//! The table of our best against the best peer.

use ioduel_results::{Metric, Program, Workload};
use serde_json::json;

use super::simulated::{Profile, Run, peak};
use crate::peers::TITLE;
use crate::{Format, Terminal, answer, render};

/// By the CPU that each takes for a request: epoll, uring, nginx, h2o, and a floor of our own.
fn add(run: &mut Run, workload: Workload, micros: [f64; 5]) {
    let profile = |cpu_micros| Profile {
        cpu_micros,
        noise: 1e-5,
        ..Profile::default()
    };
    let labels = ["epoll", "uring", "nginx", "h2o", "floor"].into_iter();
    run.point(workload, &Vec::from_iter(labels.zip(micros.map(profile))));
    let commands = ["\"$IODUEL\" serve uring --floor", "h2o", "nginx"];
    for (cell, command) in run.results.cells.iter_mut().rev().zip(commands) {
        let command = command.to_owned();
        (cell.program, cell.traits) = (Program::External { command }, None);
    }
    run.settle();
}

#[test]
fn each_point_sets_our_best_against_the_best_sound_peer() {
    let mut run = Run::new(1);
    add(&mut run, peak("plain"), [8.0, 5.0, 12.0, 10.0, 2.0]);

    let by_cpu = |part| Workload {
        metric: Metric::Cpu,
        ..peak(part)
    };
    add(&mut run, by_cpu("files"), [10.0, 11.0, 8.0, 9.0, 2.0]);
    add(&mut run, by_cpu("errors"), [10.0, 11.0, 8.0, 10.0, 2.0]);
    let nginx = run
        .results
        .cells
        .iter_mut()
        .rfind(|cell| cell.model == "nginx");
    let errors = &mut nginx.unwrap().rounds[0].measurement.tally.errors;
    errors.insert("reset".to_owned(), 1);
    run.settle();
    assert!(
        !Terminal::default()
            .whole(&run.results, false)
            .contains(TITLE)
    );
    run.asking(json!([{ "peers": true }]));
    assert_eq!(
        answer::of(&run.results).sentences[0],
        "The best model is ahead of the best of the other servers in 1 of 3 workloads, level in 1 and behind in \"files\"."
    );

    for detail in [false, true] {
        let text = Terminal::default().whole(&run.results, detail);
        let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
        for row in [
            "by rate plain uring h2o 2.00x (2.00 to 2.00) ahead",
            "files epoll nginx 0.80x (0.80 to 0.80) behind",
            "errors epoll h2o 1.00x (1.00 to 1.00) level",
        ] {
            assert!(words.contains(row), "no `{row}` in:\n{text}");
        }
    }
    for format in [Format::Markdown, Format::Html] {
        let text = render(&run.results, format).unwrap();
        assert!(text.contains(TITLE) && text.contains("0.80x"));
    }
}
