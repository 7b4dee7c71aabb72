//! The folded sections below the answer, in order.

use ioduel_results::{Facts, Metric, Results, Workload};
use maud::{Markup, html};

use super::view::{Group, View};
use super::{bars, blocks, costs, flame, gaps, latency, sweeps};
use crate::block::Block;
use crate::reading::Pair;
use crate::{caveats, describe, document, format, legend, peers, tables};

pub struct Section {
    pub title: &'static str,
    /// What it holds, for a reader who has not yet unfolded it.
    pub summary: &'static str,
    pub body: Markup,
}

/// A section with nothing in it is left out.
pub fn all(view: &View<'_>) -> Vec<Section> {
    let each = |draw: &dyn Fn(&Group<'_>) -> Markup| html! { @for group in &view.groups { (draw(group)) } };
    let latency = each(&|group| {
        html! {
            (latency::percentiles(view, group))
            @for point in group.points() { (latency::seconds(view, point)) }
        }
    });
    let costs = each(&|group| html! { (costs::cpu(view, group)) (costs::syscalls(view, group)) });
    let sections = [
        (
            "Gaps",
            "how much better or worse each entry is, everywhere",
            gaps(view),
        ),
        (
            "Latency",
            "how long it took, from the median to the tail",
            charts(latency),
        ),
        ("Costs", "CPU time and system calls", charts(costs)),
        (
            "Profiles",
            "where the CPU time goes, with flame graphs",
            each(&|group| profiles(view, group)),
        ),
        ("Tables", "every figure", tables(view.results)),
        (
            "Run",
            "its entries, machine and limits, and how to repeat it",
            run(view.results),
        ),
    ];
    let sections = sections.map(|(title, summary, body)| Section {
        title,
        summary,
        body,
    });
    sections
        .into_iter()
        .filter(|section| !section.body.0.is_empty())
        .collect()
}

/// Beside each other, where there is room.
fn charts(figures: Markup) -> Markup {
    html! { @if !figures.0.is_empty() { div.charts { (figures) } } }
}

/// Metric by metric, so that all the bars of one metric have one scale.
fn gaps(view: &View<'_>) -> Markup {
    let metrics_of = |group: &Group<'_>| {
        let asked = group
            .metrics()
            .into_iter()
            .chain([costs::metric(group.series[0][0])]);
        Vec::from_iter(asked.cloned())
    };
    html! {
        (blocks::draw(peers::section(view.results)))
        @for metric in format::distinct(view.groups.iter().flat_map(metrics_of)) {
            @let groups = view.groups.iter().filter(|group| metrics_of(group).contains(&metric));
            @let (swept, plain): (Vec<_>, Vec<_>) = groups.partition(|group| group.has_sweep());
            (charts(html! {
                (gap_bars(view, &plain, &metric))
                @for group in swept {
                    (sweeps::gaps(view, &group.series, &metric))
                    (sweeps::figures(view, &group.series, &metric))
                }
            }))
        }
    }
}

/// For each group, every entry against the baseline. Then the other pairs that were compared.
fn gap_bars(view: &View<'_>, groups: &[&Group<'_>], metric: &Metric) -> Markup {
    let (mut to_baseline, mut within_pairs) = (Vec::new(), Vec::new());
    for mut points in groups.iter().flat_map(|group| group.charts()) {
        let pairs = |point| Pair::all(view.results, point, metric);
        points.retain(|point| !pairs(*point).is_empty());
        let others = points.iter().flat_map(|point| pairs(*point));
        let others = others.filter(|pair| pair.b.model != pair.workload.baseline);
        let others =
            format::distinct(others.map(|pair| [pair.a, pair.b].map(|cell| cell.model.clone())));
        to_baseline.push(gaps::to_baseline(view, &points, metric));
        within_pairs.push(gaps::within_pairs(view, &points, metric, &others));
    }
    html! {
        @if let Some(group) = groups.first() {
            (bars::draw(gaps::kind(group.series[0][0], metric), to_baseline.into_iter().chain(within_pairs)))
        }
    }
}

fn profiles(view: &View<'_>, group: &Group<'_>) -> Markup {
    let flame_graphs = |point: &Workload| {
        html! {
            @for entry in &view.entries {
                @let cell = view.results.cell(point, entry.label);
                @if let Some((cell, profile)) = cell.and_then(|cell| Some((cell, cell.profile.as_ref()?))) {
                    details data-entries=(entry.index) {
                        summary { "Flame graph of " (entry.label) " " span.note { (describe::heading(point)) } }
                        (flame::draw(cell, profile, describe::heading(point)))
                    }
                }
            }
        }
    };
    html! {
        (charts(costs::profiles(view, group)))
        @for point in group.points() { (flame_graphs(point)) }
    }
}

fn tables(results: &Results) -> Markup {
    let is_only = results.shown_points().count() == 1;
    html! {
        @for part in results.parts() {
            (blocks::draw(tables::of_sweep(results, &part)))
            @for point in part {
                details open[is_only] {
                    summary { (describe::heading(point)) }
                    (blocks::draw(document::of_point(results, point)))
                }
            }
        }
        p.note { (legend::of(results)) " " (legend::RATIOS) " " (legend::COSTS) }
    }
}

fn run(results: &Results) -> Markup {
    let host = |name: &str, facts: &Facts| {
        html! {
            details {
                summary { (name) }
                table.facts { @for (name, value) in facts {
                    tr { th { (name) } td { (value.as_deref().unwrap_or(format::MISSING)) } }
                } }
            }
        }
    };
    html! {
        p { (describe::method(results)) }
        (blocks::draw([Block::List(describe::entries(results))]))
        h3 { "Limits of this run" }
        (blocks::draw([Block::List(caveats::of_run(results))]))
        h3 { "The machine" }
        p { (describe::machine(results)) " " (describe::prices(results).unwrap_or_default()) }
        (host("The servers' host", &results.environment.facts))
        @for facts in &results.environment.load_hosts { (host("A load generator's host", facts)) }
        h3 { "Repeat it" }
        p { "The command of this run, with its seed:" }
        pre #command { code { (describe::command(results)) } }
        p { "Its scenario. Save it as a file, and give that to " code { "ioduel compare" } "." }
        pre #scenario { code { (describe::scenario_toml(results)) } }
    }
}
