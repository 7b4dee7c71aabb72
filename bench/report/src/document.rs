//! What the terminal and Markdown hold, in order.

use ioduel_results::{Results, Workload};

use crate::answer::{self, Answer};
use crate::block::Block;
use crate::{caveats, describe, figures, gate, legend, peers, profile, sweep, tables};

/// Of a long sweep, the short form shows this many points.
const SWEEP_POINTS: usize = 7;

/// The short table of a point or a sweep, under a heading that starts with `prefix`. Nothing if it
/// has no figures.
pub fn brief_table(results: &Results, series: &[&Workload], prefix: &str) -> Vec<Block> {
    let (heading, table) = match series {
        _ if series
            .iter()
            .all(|workload| results.measured(workload).is_empty()) =>
        {
            return Vec::new();
        }
        [workload] => (
            describe::heading(workload),
            tables::brief(results, workload),
        ),
        _ => {
            let count = series.len().min(SWEEP_POINTS);
            let shown: Vec<_> = (0..count)
                .map(|index| series[index * (series.len() - 1) / (count - 1)])
                .collect();
            let some =
                (count < series.len()).then(|| format!(", {count} of {} points", series.len()));
            (
                format!(
                    "{}{}{}",
                    sweep::title(series),
                    some.unwrap_or_default(),
                    sweep::constants(series)
                ),
                tables::across(results, &shown, series[0].judged_metric()),
            )
        }
    };
    vec![
        Block::Heading(format!("{prefix}{heading}")),
        Block::Table(table),
    ]
}

/// What follows the short tables: their terms, the run's notes, and the answer.
pub fn closing(results: &Results) -> Vec<Block> {
    let mut blocks = vec![
        Block::Paragraph(legend::brief(results) + &describe::tls(results)),
        Block::List(caveats::particular(results)),
    ];
    blocks.extend(peers::section(results));
    blocks.push(Block::Heading("Answer".to_owned()));
    blocks.extend(said(&answer::of(results)));
    blocks
}

/// The first sentence, the points that follow it, and the line on trust.
pub fn said(answer: &Answer) -> [Block; 3] {
    let trust = [&answer.trust].into_iter().chain(&answer.advice);
    [
        Block::Lead(answer.sentences[0].clone()),
        Block::List(answer.sentences[1..].to_vec()),
        Block::Paragraph(trust.map(String::as_str).collect::<Vec<_>>().join(" ")),
    ]
}

/// Everything, ending with the answer, which is where a terminal stops.
pub fn detail(results: &Results) -> Vec<Block> {
    let mut blocks = opening(results);
    blocks.extend(evidence(results));
    blocks.extend(peers::section(results));
    blocks.extend(conclusion(results));
    blocks
}

/// Everything, starting with the answer, which is where a page starts.
pub fn article(results: &Results) -> Vec<Block> {
    let mut blocks = opening(results);
    blocks.extend(gate::of(results).iter().flat_map(gate::Outcome::blocks));
    blocks.extend(conclusion(results));
    blocks.extend(peers::section(results));
    blocks.push(Block::Heading("The run".to_owned()));
    blocks.extend(evidence(results));
    blocks
}

fn opening(results: &Results) -> Vec<Block> {
    let latency = results
        .points
        .iter()
        .any(|workload| workload.open_loop)
        .then(|| legend::latency(results));
    let words = [
        results.scenario.question.clone(),
        Some(describe::method(results)),
        latency,
    ];
    let words = words.into_iter().flatten().collect::<Vec<_>>().join(" ");
    vec![
        Block::Heading(describe::title(results)),
        Block::Paragraph(words),
    ]
}

fn conclusion(results: &Results) -> Vec<Block> {
    let answer = answer::of(results);
    let mut blocks = vec![Block::Heading("Answer".to_owned())];
    blocks.extend(said(&answer));
    if !answer.more.is_empty() {
        blocks.extend([
            Block::Heading("Lesser findings".to_owned()),
            Block::List(answer.more),
        ]);
    }
    blocks
}

fn evidence(results: &Results) -> Vec<Block> {
    let mut blocks = vec![Block::Paragraph(describe::machine(results))];
    blocks.extend(describe::prices(results).map(Block::Paragraph));
    blocks.extend([
        Block::Command(describe::command(results)),
        Block::List(describe::entries(results)),
        Block::Paragraph([&legend::of(results), legend::RATIOS, legend::COSTS].join(" ")),
    ]);
    for part in results.parts() {
        for workload in &part {
            blocks.push(Block::Heading(describe::heading(workload)));
            blocks.extend(of_point(results, workload));
        }
        blocks.extend(tables::of_sweep(results, &part));
    }
    blocks.extend([
        Block::Heading("Limits of this run".to_owned()),
        Block::List(caveats::of_run(results)),
    ]);
    blocks
}

pub fn of_point(results: &Results, workload: &Workload) -> Vec<Block> {
    let (cells, caveats) = (
        figures::ordered(results, workload),
        Block::List(caveats::of_point(results, workload)),
    );
    if cells.is_empty() {
        return vec![caveats];
    }
    let each = [
        Some(tables::side_by_side(workload, &cells)),
        tables::ratios(results, workload),
        tables::shown(workload, &cells),
        tables::tails(&cells),
        tables::stages(workload, &cells),
        Some(tables::costs(&cells)),
        tables::workers(workload, &cells),
        tables::syscalls(&cells),
    ];
    let all = each
        .into_iter()
        .flatten()
        .chain(tables::by_request(&cells))
        .chain(profile::tables(&cells));
    all.map(Block::Table).chain([caveats]).collect()
}
