//! The table of our best against the best peer.

use ioduel_results::{Metric, Program, Workload};

use super::simulated::{Run, Truth, peak};
use crate::peers::TITLE;
use crate::{Format, render, terminal};

/// By the CPU that each takes for a request: epoll, uring, nginx, h2o, and a floor of our own.
fn add(run: &mut Run, workload: Workload, micros: [f64; 5]) {
    let truth = |cpu_micros| Truth {
        cpu_micros,
        noise: 1e-5,
        ..Truth::default()
    };
    let labels = ["epoll", "uring", "nginx", "h2o", "floor"].into_iter();
    run.point(workload, &Vec::from_iter(labels.zip(micros.map(truth))));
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
    assert!(!terminal(&run.results, false).contains(TITLE));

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

    for detail in [false, true] {
        let text = terminal(&run.results, detail);
        let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
        for row in [
            "by requests a second plain uring h2o 2.00x (2.00 to 2.00) ahead",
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
