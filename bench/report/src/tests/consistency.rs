//! Whatever a run finds, its answer agrees with its tables, and fits the screen.

use std::collections::BTreeMap;

use ioduel_results::{Contention, Pauses, Percentile, Results, Side, Verdict};
use rand::RngExt;

use super::simulated::{MODELS, Run, Truth, paced, peak};
use crate::block::Table;
use crate::measure::Measure;
use crate::{answer, tables, terminal};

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
        let truths = MODELS.map(|model| {
            let mut scatter = |value: f64| value * random.random_range(-spread..=spread).exp();
            let calls = if model == "uring" { 0.02 } else { 2.0 };
            (
                model,
                Truth {
                    cpu_micros: scatter(7.5 + 0.22 * calls),
                    latency_micros: scatter(0.5),
                    calls,
                    ceiling,
                    noise,
                },
            )
        });
        run.point(workload, &truths);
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
    run.results
}

/// What a reader takes a clause to say of one entry.
#[derive(Debug)]
enum Claim {
    /// The table's very words.
    Gap(String),
    Word(&'static str),
    Within(f64),
}

/// Reads one clause as a person would. Its reference is the baseline, unless it names another.
fn claims(sentence: &str, clause: &str, higher_is_better: bool) -> Vec<(String, String, Claim)> {
    let words: Vec<_> = clause
        .split(' ')
        .map(|word| word.trim_end_matches([',', '.']).trim_end_matches("'s"))
        .collect();
    let after = |word: &str| {
        words
            .iter()
            .position(|own| *own == word)
            .map(|index| words[index + 1])
    };
    let named: Vec<_> = words
        .iter()
        .copied()
        .filter(|word| MODELS.contains(word))
        .collect();
    let reference = if clause.contains("each other") || clause.contains("gap between") {
        named[1]
    } else {
        let marked = words.windows(2).find(|pair| {
            ["than", "as", "of", "to"].contains(&pair[0]) && MODELS.contains(&pair[1])
        });
        marked.map_or(MODELS[0], |pair| pair[1])
    };
    let mut subjects: Vec<_> = named
        .iter()
        .copied()
        .filter(|&name| name != reference)
        .collect();
    if clause.contains("all the others") || clause.to_lowercase().contains("every gap") {
        let mentioned: Vec<_> = sentence.split([' ', '\'']).collect();
        subjects = MODELS[1..]
            .iter()
            .copied()
            .filter(|model| !mentioned.contains(model))
            .collect();
    }
    let each = |claim: &dyn Fn(usize) -> Claim| {
        subjects
            .iter()
            .enumerate()
            .map(|(index, subject)| (subject.to_string(), reference.to_owned(), claim(index)))
            .collect()
    };
    if let Some(share) = after("within") {
        return each(&|_| Claim::Within(share.trim_end_matches('%').parse().unwrap()));
    }
    if let Some(word) = after("did") {
        return each(&|_| Claim::Word(if word == "better" { "better" } else { "worse" }));
    }
    if clause.contains("unclear") {
        return each(&|_| Claim::Word("unclear"));
    }
    let gaps: Vec<_> = clause
        .split_inclusive(')')
        .filter(|gap| gap.contains('('))
        .collect();
    assert_eq!(gaps.len(), subjects.len(), "{clause}");
    each(&|index| {
        let (before, range) = gaps[index].rsplit_once(" (").unwrap();
        let words: Vec<_> = before.split(' ').collect();
        let amount = words
            .iter()
            .position(|word| word.starts_with(char::is_numeric) && word.ends_with(['%', 'x']))
            .unwrap();
        let rose = ["more", "higher", "as"].contains(&words[amount + 1].trim_end_matches(','));
        Claim::Gap(format!(
            "{} {} ({range}",
            words[amount],
            if rose == higher_is_better {
                "better"
            } else {
                "worse"
            }
        ))
    })
}

fn field<'a>(table: &'a Table, row: &str, column: &str) -> &'a str {
    let column = table
        .header
        .iter()
        .position(|name| name == column)
        .expect(column);
    &table
        .rows
        .iter()
        .find(|fields| fields[0].trim_end_matches(" *") == row)
        .expect(row)[column]
}

#[test]
fn the_answer_agrees_with_the_tables_and_fits_the_screen() {
    let mut seen = BTreeMap::<&str, usize>::new();
    for seed in 0..40 {
        let results = default_run(seed);
        let text = terminal(&results, false);
        println!("seed {seed}:\n{text}");
        assert!(text.lines().count() <= 60);
        assert!(
            text.lines().all(|line| line.chars().count() <= 100),
            "seed {seed}:\n{text}"
        );
        assert!(
            text.matches("--rounds").count() <= 1,
            "seed {seed}:\n{text}"
        );
        let answer = answer::of(&results);
        for workload in &results.points {
            let (ratios, measure) = (
                tables::ratios(&results, workload).unwrap(),
                Measure::at(&results, workload),
            );
            let opening = format!("{}: ", crate::format::capitalised(&workload.part));
            assert!(
                text.contains(&format!("- {opening}")),
                "seed {seed}:\n{text}"
            );

            let brief = tables::brief(&results, workload, &measure);
            let against = brief
                .header
                .iter()
                .find(|name| name.ends_with("vs tokio"))
                .unwrap();
            let judged = results
                .comparisons
                .iter()
                .filter(|pair| pair.point == workload.point && pair.metric == *measure.metric());
            for pair in judged.filter(|pair| pair.b == "tokio") {
                let shown = field(&brief, &pair.a, against);
                assert_eq!(
                    shown,
                    field(
                        &ratios,
                        &format!("{} against tokio", pair.a),
                        &measure.label()
                    )
                );
                assert_eq!(
                    [shown.contains("better"), shown.contains("worse")],
                    [pair.verdict == Verdict::A, pair.verdict == Verdict::B]
                );
            }

            let sentences = answer
                .sentences
                .iter()
                .chain(&answer.more)
                .filter_map(|sentence| sentence.strip_prefix(&opening));
            for sentence in sentences.map(|sentence| sentence.split(". ").next().unwrap()) {
                if let Some((_, ends)) = sentence.split_once(" ran from ") {
                    let words: Vec<_> = ends
                        .split(' ')
                        .map(|word| word.trim_end_matches([',', '.']))
                        .collect();
                    for [figure, _, model] in
                        words.array_windows().filter(|[_, word, _]| *word == "for")
                    {
                        let column = if workload.open_loop {
                            measure.label()
                        } else {
                            "req/s".to_owned()
                        };
                        let tabled = measure != Measure::PerCpuSecond;
                        assert!(
                            !tabled
                                || field(&brief, model, &column) == figure.trim_end_matches("/s"),
                            "{sentence}"
                        );
                    }
                    continue;
                }
                if sentence.contains("system call") {
                    continue;
                }
                let named = |column: &&String| {
                    sentence.contains(column.trim_start_matches("requests "))
                        && *column != "requests a second"
                };
                let column = ratios.header[1..]
                    .iter()
                    .filter(named)
                    .max_by_key(|name| name.len());
                let column = column.map_or("requests a second", String::as_str);
                for (a, b, claim) in sentence
                    .split("; ")
                    .flat_map(|clause| claims(sentence, clause, column.starts_with("requests")))
                {
                    let shown = field(&ratios, &format!("{a} against {b}"), column);
                    let (kind, holds) = match &claim {
                        Claim::Gap(words) => ("gap", shown == words),
                        Claim::Word(word) => (*word, shown.contains(word)),
                        Claim::Within(most) => {
                            let share = shown
                                .strip_prefix("within ")
                                .and_then(|share| share.trim_end_matches('%').parse::<f64>().ok());
                            ("within", share.is_some_and(|share| share <= *most))
                        }
                    };
                    assert!(
                        holds,
                        "seed {seed}: `{sentence}` says {claim:?} of {a}, and the table `{shown}`"
                    );
                    *seen.entry(kind).or_default() += 1;
                }
            }
        }
    }
    assert!(
        seen.len() == 5 && seen.values().all(|&count| count >= 10),
        "{seen:?}"
    );
}
