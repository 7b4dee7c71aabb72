//! The folded sections below the answer, in order.

use ioduel_results::{Facts, Importance, Results, format, naming};
use maud::{Markup, html};

use super::{blocks, flame};
use crate::block::Block;
use crate::chart::Charts;
use crate::{answer, describe, details};

pub struct Section {
    pub title: &'static str,
    /// What it holds, for a reader who has not yet unfolded it.
    pub summary: &'static str,
    pub body: Markup,
}

/// A section with nothing in it is left out.
pub fn all(results: &Results, charts: Charts) -> Vec<Section> {
    let sections = [
        (
            "Sweeps",
            "the absolute figures along each sweep",
            blocks::charts(charts.sweeps),
        ),
        (
            "Latency",
            "from the median to the tail",
            blocks::charts(charts.latency),
        ),
        (
            "Costs",
            "CPU time and system calls",
            blocks::charts(charts.costs),
        ),
        (
            "Profiles",
            "where the CPU time goes, with flame graphs",
            html! { (blocks::charts(charts.profiles)) (flame_graphs(results)) },
        ),
        ("Tables", "every figure", tables(results)),
        (
            "Run",
            "its entries, machine and limits, and how to repeat it",
            run(results),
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

fn flame_graphs(results: &Results) -> Markup {
    html! {
        @for entry in results.cells() {
            @if let Some(profile) = &entry.cell.profile {
                details {
                    summary { "Flame graph of " (entry.label()) " " span.note { (naming::title(entry.point)) } }
                    (flame::draw(entry, profile))
                }
            }
        }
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
