//! What the page holds below its overview, in order. A section with nothing in it is left out.

use ioduel_results::{Cell, Metric, Percentile, Results, Workload};
use maud::{Markup, html};

use super::entries::Entries;
use super::{blocks, costs, latency, machine, profiles, ratios, sweeps};
use crate::block::Block;
use crate::{caveats, describe, figures, format, legend, peers, profile, sweep, tables};

const GAPS: &str =
    "Beside each figure is its gap to the baseline: = is too small to matter, ? has no verdict.";

pub struct Section {
    pub id: &'static str,
    pub title: &'static str,
    pub body: Markup,
}

pub fn all(results: &Results, entries: &Entries<'_>, series: &[Vec<&Workload>]) -> Vec<Section> {
    let each = |draw: &dyn Fn(&Workload, &[&Cell]) -> Markup| each_point(results, series, draw);
    let measured = |draw: &dyn Fn(&Workload, &[&Cell]) -> Markup| {
        each(&|workload, cells| html! { @if !cells.is_empty() { (draw(workload, cells)) } })
    };
    let swept = html! {
        @for points in series.iter().filter(|points| points.len() > 1) { (of_sweep(results, entries, points)) }
    };
    let table = each(&|workload, cells| {
        html! {
            @if !cells.is_empty() {
                (blocks::tables([tables::side_by_side(workload, cells)]))
                (blocks::tables(tables::shown(workload, cells)))
            }
            (blocks::draw([Block::List(caveats::of_point(results, workload))]))
        }
    });
    let ratios = measured(&|workload, _| {
        let measures = with_cpu(vec![workload.judged_metric().clone()]);
        html! {
            (charts(measures.iter().map(|measure| ratios::all_pairs(results, entries, workload, measure))))
            (blocks::tables(tables::ratios(results, workload)))
        }
    });
    let latencies = measured(&|workload, cells| {
        html! {
            (charts([latency::percentiles(entries, workload, cells)]))
            (blocks::tables(tables::tails(cells).into_iter().chain(tables::stages(workload, cells))))
            (blocks::tables(tables::by_request(cells)))
        }
    });
    let seconds = measured(&|workload, cells| latency::seconds(entries, workload, cells));
    let costs = measured(&|workload, cells| {
        html! {
            (charts([costs::cpu(entries, workload, cells), costs::syscalls(entries, workload, cells)]))
            (blocks::tables([tables::costs(cells)].into_iter().chain(tables::syscalls(cells))))
        }
    });
    let profiles = measured(&|workload, cells| {
        html! {
            (costs::profile(entries, workload, cells))
            (blocks::tables(profile::tables(cells)))
            @for cell in cells { (profiles::flame_graph(results, entries, cell)) }
        }
    });
    let limits = blocks::draw([Block::List(caveats::of_run(results))]);
    let sections = [
        ("peers", peers::TITLE, blocks::draw(peers::blocks(results))),
        ("sweeps", "Sweeps", explained(swept, GAPS)),
        (
            "table",
            "Side by side",
            explained(table, &legend::of(results)),
        ),
        ("ratios", "Ratios", explained(ratios, legend::RATIOS)),
        ("latency", "Latency", latencies),
        ("seconds", "Replies over time", seconds),
        (
            "costs",
            "What a request costs",
            explained(costs, legend::COSTS),
        ),
        ("profiles", "Profiles", profiles),
        ("machine", "The machine", machine::draw(results)),
        ("limits", "Limits of this run", limits),
        ("repeat", "Repeat it", repeat(results)),
    ];
    sections
        .into_iter()
        .filter(|(_, _, body)| !body.0.is_empty())
        .map(|(id, title, body)| Section { id, title, body })
        .collect()
}

fn explained(body: Markup, legend: &str) -> Markup {
    html! { @if !body.0.is_empty() { (body) p.note { (legend) } } }
}

/// Beside each other, where there is room.
fn charts(charts: impl IntoIterator<Item = Markup>) -> Markup {
    let charts = html! { @for chart in charts { (chart) } };
    html! { @if !charts.0.is_empty() { div.charts { (charts) } } }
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
                @let body = draw(workload, &figures::ordered(results, workload));
                @if body.0.is_empty() {
                } @else if points.len() == 1 {
                    h3 { (describe::heading(workload)) } (body)
                } @else {
                    details {
                        summary {
                            b { (sweep::axis(workload)) " " (sweep::place(workload)) }
                            " " span.note { (describe::heading(workload)) }
                        }
                        (body)
                    }
                }
            }
        }
    }
}

/// CPU per request is added, unless it is there already, either way up.
fn with_cpu(mut measures: Vec<Metric>) -> Vec<Metric> {
    if measures.iter().all(|measure| *measure != Metric::Cpu) {
        measures.push(Metric::Cpu);
    }
    format::distinct(measures)
}

fn of_sweep(results: &Results, entries: &Entries<'_>, points: &[&Workload]) -> Markup {
    let by_load = [Percentile::P50, Percentile::P99].map(Metric::pooled);
    let by_load = by_load.iter().filter(|_| sweeps::sweeps_load(points));
    let metrics = [&points[0].metric]
        .into_iter()
        .chain(by_load)
        .chain(&points[0].show);
    let mut measures = vec![points[0].judged_metric().clone()];
    measures.extend(metrics.cloned());
    let draw = |measure: &Metric| {
        let both = [sweeps::changes, sweeps::figures]
            .map(|chart| chart(results, entries, points, measure));
        let both = charts(both);
        html! { @if !both.0.is_empty() { (both) (blocks::tables([tables::across(results, points, measure)])) } }
    };
    html! {
        h3 { (sweep::title(points)) }
        @for measure in with_cpu(measures) { (draw(&measure)) }
    }
}

fn repeat(results: &Results) -> Markup {
    html! {
        p { "The command of this run, with its seed:" }
        (blocks::draw([Block::Command(describe::command(results))]))
        p { "Its scenario. Save it as a file, and give that to " code { "ioduel compare" } "." }
        pre #scenario { code { (describe::scenario_toml(results)) } }
    }
}
