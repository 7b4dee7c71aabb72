//! What the page holds, in order. A section with nothing in it is left out.

use ioduel_results::{Cell, Facts, Metric, Percentile, Results, Workload};
use maud::{Markup, html};

use super::palette::Palette;
use super::{bars, blocks, curves, ratios};
use crate::describe::{self, heading};
use crate::format::MISSING;
use crate::{Block, Table, answer, caveats, legend, profile, sweep, tables};

const CPU: &Metric = &Metric::Cpu;

pub struct Section {
    pub id: &'static str,
    pub title: &'static str,
    pub body: Markup,
}

pub fn all(results: &Results, palette: &Palette<'_>) -> Vec<Section> {
    let series: Vec<_> = results
        .parts()
        .iter()
        .flat_map(|part| sweep::series(part))
        .collect();
    let sweeps = || series.iter().filter(|series| series.len() > 1);
    let each = |draw: &dyn Fn(&Workload, &[&Cell]) -> Markup| each_point(results, &series, draw);

    let table = each(&|workload, cells| {
        html! {
            @if !cells.is_empty() {
                (blocks::tables([tables::side_by_side(workload, cells)]))
                (blocks::tables(tables::shown(workload, cells)))
            }
            (blocks::draw([Block::List(caveats::of_point(results, workload))]))
        }
    });
    let table = html! { @if !table.0.is_empty() { (table) p.note { (legend::of(results)) } } };
    let ratios = each(&|workload, _| {
        html! {
            (ratios::chart(results, palette, workload, &workload.metric))
            (blocks::tables(tables::ratios(results, workload)))
        }
    });
    let latency = each(&|workload, cells| {
        html! {
            @if !cells.is_empty() {
                (curves::percentiles(palette, workload, cells))
                (blocks::tables(tables::stages(workload, cells).into_iter().chain(tables::by_request(cells))))
            }
        }
    });
    let offered = html! {
        @for series in sweeps().filter(|series| curves::sweeps_load(series)) {
            h3 { (sweep::title(series)) }
            @for at in [Percentile::P50, Percentile::P99] { (curves::across(results, palette, series, &Metric::pooled(at))) }
        }
    };
    let swept = html! { @for series in sweeps() { (of_sweep(results, palette, series)) } };
    let seconds = each(&|workload, cells| curves::seconds(palette, workload, cells));
    let cpu = each(&|workload, cells| {
        html! {
            @if !cells.is_empty() { (bars::cpu(palette, workload, cells)) (blocks::tables([tables::costs(cells)])) }
        }
    });
    let cpu = html! { @if !cpu.0.is_empty() { (cpu) p.note { (legend::COSTS) } } };
    let syscalls = each(&|workload, cells| {
        html! {
            (bars::syscalls(palette, workload, cells)) (blocks::tables(tables::syscalls(cells)))
        }
    });
    let profiles = each(&|_, cells| {
        html! {
            (blocks::tables(profile::tables(cells)))
            @for cell in cells { (flame_graph(results, cell)) }
        }
    });
    let answer = answer::of(results);
    let sections = [
        (
            "findings",
            "Findings",
            blocks::draw([
                Block::List(answer.sentences),
                Block::Paragraph(answer.trust),
            ]),
        ),
        ("table", "Side by side", table),
        ("ratios", "Ratios", ratios),
        ("latency", "Latency by percentile", latency),
        ("offered", "Latency against offered load", offered),
        ("sweeps", "Sweeps", swept),
        ("seconds", "Replies over time", seconds),
        ("cpu", "CPU per request", cpu),
        ("syscalls", "System calls", syscalls),
        ("profiles", "Flame graphs", profiles),
        ("machine", "The machine", machine(results)),
        (
            "limits",
            "Limits of this run",
            blocks::draw([Block::List(caveats::of_run(results))]),
        ),
        (
            "command",
            "Repeat it",
            blocks::draw([Block::Command(describe::command(results))]),
        ),
    ];
    sections
        .into_iter()
        .filter(|(_, _, body)| !body.0.is_empty())
        .map(|(id, title, body)| Section { id, title, body })
        .collect()
}

/// The points of a sweep are folded: its own charts say most of it.
fn each_point(
    results: &Results,
    series: &[Vec<&Workload>],
    draw: &dyn Fn(&Workload, &[&Cell]) -> Markup,
) -> Markup {
    html! {
        @for points in series {
            @for workload in points {
                @let body = draw(workload, &tables::ordered(results, workload));
                @if body.0.is_empty() {
                } @else if points.len() == 1 {
                    h3 { (heading(workload)) } (body)
                } @else {
                    details {
                        summary {
                            b { (sweep::axis(workload)) " " (sweep::place(workload)) }
                            " " span.note { (heading(workload)) }
                        }
                        (body)
                    }
                }
            }
        }
    }
}

fn of_sweep(results: &Results, palette: &Palette<'_>, series: &[&Workload]) -> Markup {
    let own = [&series[0].metric].into_iter().chain(&series[0].show);
    let mut metrics: Vec<_> = own.collect();
    if !metrics.contains(&CPU) {
        metrics.push(CPU);
    }
    // These two have a section of their own.
    metrics.retain(|metric| {
        !(curves::sweeps_load(series) && matches!(metric.to_string().as_str(), "p50" | "p99"))
    });
    let tables = tables::of_sweep(results, series).into_iter();
    html! {
        h3 { (sweep::title(series)) }
        @for metric in metrics { (curves::across(results, palette, series, metric)) }
        (blocks::draw(tables.filter(|block| !matches!(block, Block::Heading(_)))))
    }
}

fn flame_graph(results: &Results, cell: &Cell) -> Markup {
    let title = crate::cell_title(results, cell);
    html! {
        @if let Some(svg) = cell.profile.as_ref().and_then(|profile| crate::flame_graph(profile, &title)) {
            details {
                summary { "Flame graph of " (cell.model) }
                figure.flame {
                    figcaption { b { (title) } button { "Save as SVG" } }
                    // The graph brings a script of its own, which must not reach the page.
                    iframe sandbox="allow-scripts" title=(title) {}
                    (blocks::data(&String::from_utf8_lossy(&svg).into()))
                }
            }
        }
    }
}

fn machine(results: &Results) -> Markup {
    let facts = |host: &str, facts: &Facts| {
        let rows = facts.iter().map(|(name, value)| {
            vec![name.clone(), value.as_deref().unwrap_or(MISSING).to_owned()]
        });
        html! { details { summary { (host) } (blocks::tables([Table::new(["fact", "value"], rows)])) } }
    };
    html! {
        p { (describe::machine(results)) }
        (facts("The servers' host", &results.environment.facts))
        @for host in &results.environment.load_hosts { (facts("A load generator's host", host)) }
    }
}
