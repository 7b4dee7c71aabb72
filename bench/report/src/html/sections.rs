//! The folded sections below the answer, in order.

use ioduel_results::{Facts, Importance, PointView, Results, format, naming};
use maud::{Markup, html};

use super::view::{Group, View};
use super::{blocks, costs, flame, latency};
use crate::block::Block;
use crate::{answer, describe, details};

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
            @for point in group.series.concat() { (latency::seconds(view, point)) }
        }
    });
    let costs = each(&|group| html! { (costs::cpu(view, group)) (costs::syscalls(view, group)) });
    let sweeps = &view.results.analysis.answer.sweeps;
    let sweeps = html! { @for table in sweeps { (super::answer::chart(view, table)) } };
    let sections = [
        (
            "Sweeps",
            "the absolute figures along each sweep",
            charts(sweeps),
        ),
        ("Latency", "from the median to the tail", charts(latency)),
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

fn profiles(view: &View<'_>, group: &Group<'_>) -> Markup {
    let flame_graphs = |point: PointView<'_>| {
        html! {
            @for entry in &view.entries {
                @let cell = point.cell(entry.label);
                @if let Some((cell, profile)) = cell.and_then(|view| Some((view, view.cell.profile.as_ref()?))) {
                    details data-entries=(entry.index) {
                        summary { "Flame graph of " (entry.label) " " span.note { (naming::title(point)) } }
                        (flame::draw(cell, profile, naming::title(point)))
                    }
                }
            }
        }
    };
    html! {
        (charts(costs::profiles(view, group)))
        @for point in group.series.concat() { (flame_graphs(point)) }
    }
}

fn tables(results: &Results) -> Markup {
    let points = results.points();
    html! {
        (blocks::draw(answer::tables(&results.analysis.answer.sweeps)))
        @for &point in &points {
            details open[points.len() == 1] {
                summary { (naming::title(point)) }
                (blocks::draw(details::of_point(point)))
            }
        }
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
        (blocks::draw([Block::List(describe::entries(results, |_| true))]))
        h3 { "Limits of this run" }
        (blocks::draw([Block::List(answer::notes_of(&results.analysis.answer, &[Importance::Background]))]))
        h3 { "The machine" }
        p { (describe::machine(results)) (describe::machine_details(results)) }
        (host("The servers' host", &results.measurements.environment.facts))
        @for facts in &results.measurements.environment.load_hosts { (host("A load generator's host", facts)) }
        h3 { "Repeat it" }
        p { "The command of this run, with its seed:" }
        pre #command { code { (describe::command(results)) } }
        p { "Its scenario. Save it as a file, and give that to " code { "ioduel compare" } "." }
        pre #scenario { code { (describe::scenario_toml(&results.plan.scenario, results.plan.seed)) } }
    }
}
