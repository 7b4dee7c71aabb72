//! Whatever a run finds, its answer agrees with its tables, and fits the screen.

use ioduel_results::{Contention, Metric, Pauses, Percentile, Results, Side, Verdict};
use rand::RngExt;
use serde_json::json;

use super::simulated::{MODELS, Profile, Run, paced, peak};
use crate::reading::Pair;
use crate::{Terminal, answer, tables};

/// The default run's shape, with gaps, noise and troubles of every size.
fn default_run(seed: u64) -> Results {
    let mut run = Run::new(seed);
    for workload in [
        peak("small replies"),
        peak("large replies"),
        paced("latency"),
    ] {
        let random = &mut run.random;
        let spread: f64 = [0.0, 0.03, 0.2, 1.3][random.random_range(0..4)];
        let noise = [0.005, 0.03, 0.2][random.random_range(0..3)];
        let ceiling = if random.random_bool(0.25) && !workload.open_loop {
            115_000.0
        } else {
            f64::MAX
        };
        // Histograms of short times are quick to read.
        let profiles = MODELS.map(|model| {
            let mut scatter = |value: f64| value * random.random_range(-spread..=spread).exp();
            let calls = if model == "uring" { 0.02 } else { 2.0 };
            (
                model,
                Profile {
                    cpu_micros: scatter(7.5 + 0.22 * calls),
                    latency_micros: scatter(0.5),
                    calls,
                    ceiling,
                    noise,
                },
            )
        });
        run.point(workload, &profiles);
    }
    let mut trouble = || {
        run.random
            .random_bool(0.2)
            .then(|| run.random.random_range(14..21))
    };
    let [errors, pauses, stalls, contended] = [(); 4].map(|()| trouble());
    if let Some(index) = errors {
        let tally = &mut run.results.cells[index].rounds[0].measurement.tally;
        tally.errors.insert("timeout".to_owned(), 25_376);
        run.settle();
    }
    let cells = &mut run.results.cells;
    if let Some(index) = pauses {
        cells[index].summary.pauses = Some(Pauses {
            micros: 20_000.0,
            per_second: 1.0,
        });
    }
    for cell in stalls.map_or(&mut [][..], |index| &mut cells[index..]) {
        cell.summary.machine_tail = Some(Percentile::P99);
    }
    if let Some(index) = contended {
        cells[index].summary.contention = Some(Contention::OtherWork {
            side: Side::Load,
            share: 0.45,
        });
    }
    if seed.is_multiple_of(2) {
        let ring = json!({ "name": "io_uring itself", "pairs": [["uring", "epoll"]] });
        run.asking(
            json!([{ "change": ring, "metric": "cpu_us_per_request" }, { "best": "runtime" }, {}]),
        );
    }
    run.results
}

/// Each gap that a sentence quotes, as the entry that it is about and a table's words for it.
fn quoted_gaps(sentence: &str) -> Vec<(&str, String)> {
    let mut gaps = Vec::new();
    for clause in sentence
        .split_inclusive(')')
        .filter(|clause| clause.ends_with(')'))
    {
        let (before, range) = clause.rsplit_once(" (").unwrap();
        let words: Vec<_> = before.split(' ').collect();
        let Some(verb) = words
            .iter()
            .rposition(|word| ["uses", "serves"].contains(word))
        else {
            continue;
        };
        let amount = verb
            + words[verb..]
                .iter()
                .position(|word| word.ends_with(['%', 'x']))
                .unwrap();
        let rose = ["more", "as"].contains(&words[amount + 1]);
        let word = if rose == (words[verb] == "serves") {
            "better"
        } else {
            "worse"
        };
        gaps.push((
            words[verb - 1],
            format!("{} {word} ({range}", words[amount]),
        ));
    }
    gaps
}

#[test]
fn the_answer_agrees_with_the_tables_and_fits_the_screen() {
    let mut quoted = 0;
    for seed in 0..40 {
        let results = default_run(seed);
        let [plain, styled] =
            [false, true].map(|styled| Terminal { styled }.whole(&results, false));
        println!("seed {seed}:\n{plain}");
        assert!(!plain.contains(['\x1b', '━']) && styled.contains('\x1b'));
        for line in plain.lines().chain(styled.lines()) {
            assert!(textwrap::core::display_width(line) <= 80, "{line}");
        }
        let mut fields = Vec::new();
        for workload in &results.points {
            let table = tables::brief(&results, workload);
            assert_eq!(table.header[2], "vs tokio");
            for pair in results
                .comparisons_of(workload, workload.judged_metric())
                .filter(|pair| pair.b == "tokio")
            {
                let shown = &table.rows.iter().find(|row| row[0] == pair.a).unwrap()[2];
                assert_eq!(
                    [shown.contains("better"), shown.contains("worse")],
                    [pair.verdict == Verdict::A, pair.verdict == Verdict::B]
                );
            }
            let pairs =
                [Metric::Rate, Metric::Cpu].map(|metric| Pair::all(&results, workload, &metric));
            fields.extend(
                pairs
                    .concat()
                    .iter()
                    .map(|pair| (pair.a.model.as_str(), pair.field())),
            );
        }
        let answer = answer::of(&results);
        assert!(answer.sentences.len() <= 6);
        for sentence in answer.sentences.iter().chain(&answer.more) {
            for gap in quoted_gaps(sentence) {
                assert!(
                    fields.contains(&gap),
                    "no table has {gap:?}, of `{sentence}`"
                );
                quoted += 1;
            }
            let winners = sentence
                .split_once("est runtime")
                .and_then(|(_, rest)| rest.split_once(':'));
            assert!(winners.is_none_or(
                |(winners, _)| !winners.contains(" epoll") && !winners.contains(" uring")
            ));
        }
    }
    assert!(quoted > 100, "{quoted}");
}
