//! The answer to a run with `--mirror`, where the truth is known.

use ioduel_results::{Family, Metric, Mirror, Program, Workload};

use super::simulated::{Profile, Run, paced};
use crate::answer;

/// A service of 75 µs, with these system calls besides a mirror's two, set against these runtimes.
fn mirrored(runtimes: &[(&str, f64)], more_calls: Option<f64>) -> Run {
    let profile = |cpu_micros, calls| Profile {
        cpu_micros,
        calls,
        noise: 0.002,
        ..Profile::default()
    };
    let mut entries = vec![
        ("tokio", profile(17.0, 2.0)),
        ("mine", profile(75.0, 2.0 + more_calls.unwrap_or(0.0))),
    ];
    entries.extend(
        runtimes
            .iter()
            .map(|&(model, cpu)| (model, profile(cpu, 0.5))),
    );
    let (of, floor) = ("mine".to_owned(), "tokio".to_owned());
    let workload = Workload {
        offered_rate: Some(8000),
        metric: Metric::Cpu,
        mirror: Some(Mirror {
            of,
            best: floor.clone(),
            floor,
            io_share: None,
            saving: None,
        }),
        ..paced("")
    };
    let mut run = Run::new(1);
    let service = &mut run.point(workload, &entries).results.cells[1];
    (service.family, service.program) = (
        Family::External,
        Program::External {
            command: String::new(),
        },
    );
    service.syscalls.take_if(|_| more_calls.is_none());
    run.settle();
    run
}

fn first(run: &Run) -> String {
    answer::of(&run.results).sentences.remove(0)
}

#[test]
fn the_saving_is_that_of_the_cheapest_runtime_and_not_of_a_control() {
    assert_eq!(
        first(&mirrored(
            &[("glommio", 30.0), ("monoio", 14.75), ("uring", 9.0)],
            Some(0.0)
        )),
        "At 8.00k requests a second, moving mine to io_uring would save at most 3% of its CPU (3% to 3%). \
         Of its 75 µs a request, 17 are receiving and sending on tokio, and the cheapest other runtime, \
         monoio, does that in 15. The remaining 58 of the 75 are its framework and its handler."
    );
}

#[test]
fn a_loss_and_a_tie_are_no_saving() {
    assert!(first(&mirrored(&[("monoio", 20.0)], Some(0.0))).contains("would add 4% to its CPU"));
    assert!(
        first(&mirrored(&[("monoio", 17.0)], Some(0.0))).contains("would save between nothing and")
    );
    assert!(
        first(&mirrored(&[], Some(0.0))).contains("receiving and sending take 23% of mine's CPU")
    );
}

#[test]
fn io_that_the_mirror_lacks_is_named_and_voids_the_bound() {
    let calling = first(&mirrored(&[("monoio", 15.0)], Some(2.0)));
    assert!(
        !calling.contains("at most") && calling.contains("perhaps more on its other I/O"),
        "{calling}"
    );
    assert!(
        calling.contains("2.0 more system calls a request than its mirror, 2.0 of them to send"),
        "{calling}"
    );
    assert!(first(&mirrored(&[("monoio", 15.0)], None)).contains("which only root can count"));
}

#[test]
fn a_service_with_errors_is_not_split() {
    let mut run = mirrored(&[("monoio", 15.0)], Some(0.0));
    run.results.cells[1].rounds[0]
        .measurement
        .tally
        .errors
        .insert("reset".to_owned(), 3);
    assert!(first(run.settle()).contains("cannot tell what mine would save"));
}

#[test]
fn no_saving_is_quoted_that_exceeds_the_cost_of_the_io() {
    let mut run = mirrored(&[("monoio", 15.0)], Some(0.0));
    let mirror = run.results.points[0].mirror.as_mut().unwrap();
    let saving = mirror.saving.as_mut().unwrap();
    (saving.low, saving.high) = (Some(-1.4), Some(1.5));
    assert!(first(&run).contains("this run is too short to measure"));
}
