//! `cargo bench`: every model on every workload, and the handler alone.
//!
//! criterion would measure one benchmark after another, and so let the machine's drift decide
//! between them. Here `ioduel compare` measures a workload's models in turns, and criterion is given
//! each round's CPU time per request as a sample.

mod handler;
mod screen;
mod workloads;

use std::cell::{LazyCell, OnceCell};
use std::env;
use std::process::{Command, ExitCode};
use std::time::Duration;

use criterion::{BenchmarkId, Criterion, SamplingMode, Throughput};
use ioduel_analysis::figure;
use ioduel_results::{Metric, Results};
use ioduel_servers::model::{MODELS, Model};
use ioduel_test_process as support;

use workloads::{Case, Effort, ROUNDS};

fn main() -> ExitCode {
    if let Some(code) = support::run_as_ioduel_if_asked(|| ioduel::main(&ioduel::Routes)) {
        return code;
    }
    if has_flag("--quick") {
        eprintln!(
            "error: --quick would keep only two of the rounds; to run less, give a filter, as in `cargo bench -- keep-alive`"
        );
        return ExitCode::from(2);
    }
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1))
        .sample_size(ROUNDS)
        .nresamples(5000)
        .configure_from_args();
    // Two runs share no rounds, so criterion would report the machine's drift as a regression.
    if ![
        "--baseline",
        "-b",
        "--save-baseline",
        "-s",
        "--load-baseline",
    ]
    .into_iter()
    .any(has_flag)
    {
        criterion = criterion.retain_baseline("unsaved".to_owned(), false);
    }
    let effort = if has_flag("--test") || !has_flag("--bench") {
        Effort::Trial
    } else {
        Effort::Full
    };
    let (models, missing): (Vec<&Model>, Vec<&Model>) =
        MODELS.iter().partition(|model| model.obstacle().is_none());
    let chosen = chosen_ids();
    let is_chosen = |case: &Case, model: &str| {
        chosen
            .as_ref()
            .is_none_or(|ids| ids.contains(&case.id(model)))
    };
    let is_filtered =
        workloads::all().any(|case| models.iter().any(|model| !is_chosen(&case, model.name)));

    handler::alone(&mut criterion);
    let mut runs = Vec::new();
    for case in
        workloads::all().filter(|case| case.column.is_some() || is_filtered || chosen.is_none())
    {
        let names = models.iter().map(|model| model.name);
        let names = names
            .filter(|name| is_chosen(&case, name))
            .collect::<Vec<_>>();
        let results = OnceCell::new();
        for name in &names {
            report(&mut criterion, &case, name, || {
                samples(results.get_or_init(|| case.measure(&names, effort)), name)
            });
        }
        runs.extend(results.into_inner().map(|results| (case, results)));
    }
    criterion.final_summary();
    if !runs.is_empty() && effort == Effort::Full {
        print!("\n{}", screen::render(&runs, &missing));
    }
    ExitCode::SUCCESS
}

fn has_flag(flag: &str) -> bool {
    env::args().any(|argument| argument.starts_with(flag))
}

/// The benchmarks that criterion's filter lets through, which it tells only by listing them. `None`
/// if this process is the one that lists.
fn chosen_ids() -> Option<Vec<String>> {
    if has_flag("--list") {
        return None;
    }
    // criterion refuses these beside `--list`. The second takes a value.
    let mut arguments = env::args()
        .skip(1)
        .filter(|argument| argument != "--test")
        .collect::<Vec<_>>();
    if let Some(at) = arguments
        .iter()
        .position(|argument| argument.starts_with("--profile-time"))
    {
        let words = if arguments[at].contains('=') { 1 } else { 2 };
        arguments.drain(at..at + words);
    }
    let program = env::current_exe().expect("this program's path");
    let listed = Command::new(program)
        .arg("--list")
        .args(arguments)
        // `cargo criterion` serves only one connection, so a second would wait for ever.
        .env_remove("CARGO_CRITERION_PORT")
        .output()
        .expect("this program runs");
    let lines = String::from_utf8_lossy(&listed.stdout).into_owned();
    Some(
        lines
            .lines()
            .filter_map(|line| Some(line.strip_suffix(": benchmark")?.to_owned()))
            .collect(),
    )
}

/// The model's CPU time per request in each round.
fn samples(results: &Results, model: &str) -> Vec<Duration> {
    let entry = results.cells().find(|entry| entry.label() == model);
    let micros = entry.map(|entry| figure::values(&Metric::Cpu, entry.point.workload, entry.cell));
    let micros = micros.filter(|micros| !micros.is_empty());
    let micros = micros.unwrap_or_else(|| panic!("{model} has no figures"));
    micros
        .into_iter()
        .map(|micros| Duration::from_secs_f64(micros / 1e6))
        .collect()
}

/// Has criterion analyse, print and store one model's rounds, as if it had timed them itself.
fn report(
    criterion: &mut Criterion,
    case: &Case,
    model: &str,
    samples: impl FnOnce() -> Vec<Duration>,
) {
    let mut group = criterion.benchmark_group(case.workload);
    group
        .sampling_mode(SamplingMode::Flat)
        .sample_size(ROUNDS)
        .warm_up_time(Duration::from_nanos(1))
        .measurement_time(Duration::from_secs(1))
        .throughput(Throughput::Elements(1));
    // criterion takes its samples in a row, so it gets each round once wherever it begins.
    let (samples, mut calls) = (LazyCell::new(samples), 0..);
    group.bench_function(BenchmarkId::new(model, case.connections), |bencher| {
        let each = samples[calls.next().unwrap_or(0) % samples.len()];
        bencher.iter_custom(|requests| each.mul_f64(requests as f64));
    });
    group.finish();
}
