//! What the terminal and Markdown hold, in order.

use ioduel_results::{Results, Workload};

use crate::answer::{self, Answer};
use crate::block::Block;
use crate::measure::Measure;
use crate::{caveats, describe, figures, gate, legend, peers, profile, sweep, tables, text};

/// What the short form should fit.
const SCREEN: usize = 60;
/// The least that the answer gets, where the tables alone outgrow the screen.
const LEAST_ROOM: usize = 8;
/// Of a large sweep, the short form shows this many tables, and points in each.
const SWEEP_TABLES: usize = 4;
const SWEEP_POINTS: usize = 7;

/// The side-by-side tables and the answer.
pub fn brief(results: &Results) -> Vec<Block> {
    let mut blocks = vec![
        Block::Heading(describe::title(results)),
        Block::Paragraph(describe::machine(results) + &describe::tls(results)),
    ];
    blocks.extend(brief_tables(results));
    blocks.push(Block::List(caveats::particular(results)));
    blocks.extend(peers::section(results));
    blocks.push(Block::Heading("Answer".to_owned()));
    let usual = answer::of(results);
    let ending = gate::of(results).map_or(0, |outcome| outcome.ending().lines().count());
    let lines = |blocks: &[Block]| text::render(blocks).lines().count();
    let room = SCREEN.checked_sub(lines(&blocks) + 1 + lines(&[trust(&usual)]) + ending);
    let answer = room
        .filter(|&room| room >= LEAST_ROOM)
        .map_or(usual, |room| answer::within(results, room));
    blocks.extend([Block::List(answer.sentences.clone()), trust(&answer)]);
    blocks
}

/// One table for each point or sweep, and their terms.
pub fn brief_tables(results: &Results) -> Vec<Block> {
    let (mut blocks, mut sweeps, mut names) = (Vec::new(), 0, Vec::new());
    for series in sweep::all(results) {
        let measure = Measure::of(results, &series);
        sweeps += usize::from(series.len() > 1);
        let (heading, table) = match series[..] {
            _ if series
                .iter()
                .all(|workload| results.measured(workload).is_empty()) =>
            {
                continue;
            }
            [workload] => (
                describe::heading(workload),
                tables::brief(results, workload, &measure),
            ),
            _ if sweeps > SWEEP_TABLES => continue,
            _ => {
                let count = series.len().min(SWEEP_POINTS);
                let shown: Vec<_> = (0..count)
                    .map(|index| series[index * (series.len() - 1) / (count - 1)])
                    .collect();
                let some = if count < series.len() {
                    format!(", {count} of {} points", series.len())
                } else {
                    String::new()
                };
                (
                    format!(
                        "{}{some}{}",
                        sweep::title(&series),
                        sweep::constants(&series)
                    ),
                    tables::across(results, &shown, &measure),
                )
            }
        };
        names.extend(table.header.iter().cloned());
        blocks.extend([Block::Heading(heading), Block::Table(table)]);
    }
    if !blocks.is_empty() {
        let hidden = sweeps.saturating_sub(SWEEP_TABLES);
        let rest = if hidden > 0 {
            format!("{hidden} more sweeps, and the rest")
        } else {
            "the rest".to_owned()
        };
        blocks.push(Block::Paragraph(format!(
            "{} --detail has {rest}.",
            legend::brief(results, &names)
        )));
    }
    blocks
}

pub fn trust(answer: &Answer) -> Block {
    let sentences: Vec<_> = [&answer.trust]
        .into_iter()
        .chain(&answer.advice)
        .map(String::as_str)
        .collect();
    Block::Paragraph(sentences.join(" "))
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
    let mut blocks = vec![
        Block::Heading("Answer".to_owned()),
        Block::List(answer.sentences.clone()),
        trust(&answer),
    ];
    if !answer.more.is_empty() {
        blocks.extend([
            Block::Heading("Lesser findings".to_owned()),
            Block::List(answer.more),
        ]);
    }
    blocks
}

fn evidence(results: &Results) -> Vec<Block> {
    let entries = results
        .cells
        .iter()
        .map(|cell| format!("{}: {}", cell.model, describe::entry(cell)));
    let mut blocks = vec![Block::Paragraph(describe::machine(results))];
    blocks.extend(describe::prices(results).map(Block::Paragraph));
    blocks.extend([
        Block::Command(describe::command(results)),
        Block::List(crate::format::distinct(entries)),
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

fn of_point(results: &Results, workload: &Workload) -> Vec<Block> {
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
        tables::syscalls(&cells),
    ];
    let all = each
        .into_iter()
        .flatten()
        .chain(tables::by_request(&cells))
        .chain(profile::tables(&cells));
    all.map(Block::Table).chain([caveats]).collect()
}
