//! A stored run beside its repeat: whether the gaps agree, and the likely cause where they do not.

use ioduel_results::stats::diff;
use ioduel_results::{Limit, Metric, Results, Workload};

use crate::block::{Block, Table};
use crate::describe::{self, fact};
use crate::format::{self, MISSING, few, list};
use crate::reading::Pair;
use crate::{differences, figures, sweep, text};

/// One pair of entries at one point: in the stored run, and in its repeat.
type RepeatedPair<'a> = (Pair<'a>, Pair<'a>);

pub fn render(stored: &Results, here: &Results) -> String {
    let (mut rows, mut both) = (Vec::new(), Vec::new());
    for now in here.shown_points() {
        let Some(then) = stored.points.iter().find(|then| is_same_point(then, now)) else {
            continue;
        };
        // The stored run may be from before the metric that is judged here.
        let metric = match now.judged_metric() {
            Metric::Cpu if then.metric == Metric::Rate => &Metric::Cpu,
            _ => then.judged_metric(),
        };
        let (before, after) = (
            Pair::all(stored, then, metric),
            Pair::all(here, now, metric),
        );
        let place = (!now.axes.is_empty()).then(|| sweep::at(now, &sweep::place(now)));
        let name: Vec<_> = [Some(sweep::name(now)), place, Some(metric.label())]
            .into_iter()
            .flatten()
            .filter(|words| !words.is_empty())
            .collect();
        rows.extend((!before.is_empty()).then(|| vec![name.join(", ")]));
        for was in before {
            let is = after.iter().find(|is| is.has_entries_of(&was)).cloned();
            let mark = if is.as_ref().is_some_and(|is| disagree(&was, is)) {
                "differs"
            } else {
                ""
            };
            let name = format!("{} against {}", was.a.model, was.b.model);
            rows.push(vec![
                name,
                was.field(),
                is.as_ref().map_or(MISSING.to_owned(), Pair::field),
                mark.to_owned(),
            ]);
            both.extend(is.map(|is| (was, is)));
        }
    }
    let mut blocks = vec![
        Block::Heading(format!("Beside the stored run of {}", stored.started)),
        Block::Paragraph(format!("It ran on {}", describe::machine(stored))),
    ];
    blocks.extend(
        (!rows.is_empty()).then(|| Block::Table(Table::new(["pair", "stored", "here", ""], rows))),
    );
    blocks.push(Block::Paragraph(conclusion(stored, here, &both)));
    format!("\n{}", text::render(&blocks))
}

/// Whether two points have the same part and the same values on their axes. The rest of a point's
/// name may be worded differently by another release.
fn is_same_point(a: &Workload, b: &Workload) -> bool {
    let value = |workload: &Workload, key: &String| workload.point.get(key).map(diff::plain);
    a.part == b.part
        && a.axes
            .iter()
            .chain(&b.axes)
            .all(|key| value(a, key) == value(b, key))
}

fn disagree(was: &Pair<'_>, is: &Pair<'_>) -> bool {
    let bounds = was.ratio.bounds().zip(is.ratio.bounds());
    bounds
        .is_some_and(|((low, high), (other_low, other_high))| high < other_low || other_high < low)
}

fn conclusion(stored: &Results, here: &Results, both: &[RepeatedPair<'_>]) -> String {
    let bounded = both
        .iter()
        .filter(|(was, is)| was.ratio.bounds().and(is.ratio.bounds()).is_some())
        .count();
    let apart: Vec<_> = both.iter().filter(|(was, is)| disagree(was, is)).collect();
    let distance = |(was, is): &RepeatedPair<'_>| (is.ratio.value / was.ratio.value).ln().abs();
    let Some(&widest) = apart
        .iter()
        .max_by(|a, b| distance(a).total_cmp(&distance(b)))
    else {
        return match bounded {
            _ if both.is_empty() => {
                "The runs share no pair of servers, so there is nothing to compare.".to_owned()
            }
            0 => "One round gives no range, so whether the runs agree cannot be told.".to_owned(),
            _ => {
                "The runs agree, as far as they can tell: each range here overlaps the stored one."
                    .to_owned()
            }
        };
    };
    let (was, is) = widest;
    let causes = causes(stored, here, widest);
    let cause = match causes.split_first() {
        None => {
            "Nothing that they recorded explains it; a machine's speed can vary from day to day."
                .to_owned()
        }
        Some((first, [])) => format!("The likely cause: {first}."),
        Some((first, rest)) => format!(
            "The likely cause: {first}. Also, {}.",
            rest[..rest.len().min(3)].join("; ")
        ),
    };
    format!(
        "The runs differ on {} of {}, most for {} against {}: {} stored, {} here. {cause}",
        apart.len(),
        format::counted(both.len() as u64, "gap"),
        was.a.model,
        was.b.model,
        format::gain(was.gain().value),
        format::gain(is.gain().value)
    )
}

/// What differed between the runs, the likeliest to matter first.
fn causes(stored: &Results, here: &Results, (was, is): &RepeatedPair<'_>) -> Vec<String> {
    let (old, new) = (&stored.environment.facts, &here.environment.facts);
    let changed = |name: &str, words: &str| {
        let (was, now) = fact(old, name)
            .zip(fact(new, name))
            .filter(|(was, now)| was != now)?;
        Some(format!("{words} {now} here, and was {was}"))
    };
    let runs = [(is, "here"), (was, "in the stored run")];
    let contention = runs.iter().find_map(|(pair, whose)| {
        Some(format!(
            "{} {whose}",
            describe::contention(pair.a.summary.contention.or(pair.b.summary.contention)?)
        ))
    });
    let mut settings = diff::changed_settings((stored, was.workload), (here, is.workload));
    let keys = was.workload.point.keys().chain(is.workload.point.keys());
    settings.extend(
        keys.filter(|&key| was.workload.point.get(key) != is.workload.point.get(key))
            .cloned(),
    );
    let limited = runs.map(|(pair, _)| {
        [pair.a, pair.b]
            .iter()
            .any(|cell| cell.summary.bottleneck == Some(Limit::Load))
    });
    let resolved = [(was.a, is.a), (was.b, is.b)]
        .into_iter()
        .filter(|(was, is)| {
            was.settings
                .as_ref()
                .zip(is.settings.as_ref())
                .is_some_and(|(was, is)| was != is)
        });
    let resolved: Vec<_> = resolved.map(|(cell, _)| &cell.model).collect();
    let mitigations = differences::mitigations(stored, here);
    let mitigations = few(mitigations
        .iter()
        .map(|(name, ..)| name.trim_start_matches("mitigation.")));
    // A run that did not record the CPU's numbers is compared by its name alone.
    let other_cpu = ["cpu", "cpu_family", "cpu_model"]
        .iter()
        .any(|name| changed(name, "").is_some());
    let price = differences::prices(stored, here)
        .map(|(then, now)| format!("a system call takes {now} here, and took {then}"));
    let (explaining, besides) = match explains(stored, here, was, is) {
        Some(calls) => (
            price.map(|price| format!("{price}; these two differ by {calls:.1} calls a request")),
            None,
        ),
        None => (None, price),
    };
    let causes = [
        contention,
        changed("build", "the build is"),
        (!settings.is_empty()).then(|| format!("the workload differs in {}", few(&settings))),
        changed("network", "the network is"),
        explaining,
        (limited[0] != limited[1]).then(|| format!("the load generator was the limit only {}", runs[usize::from(limited[1])].1)),
        (!mitigations.is_empty()).then(|| format!("the kernel's defences against CPU flaws differ ({mitigations}), which changes the price of a system call")),
        other_cpu.then(|| format!("the CPU is {} here, and was {}", describe::cpu(new), describe::cpu(old))),
        changed("kernel", "Linux is"),
        (!resolved.is_empty()).then(|| format!("{} ran with other settings", list(&resolved))),
        changed("crates", "").map(|_| "the runtimes' versions differ".to_owned()),
        changed("ioduel", "ioduel is"),
        besides,
    ];
    causes.into_iter().flatten().collect()
}

/// The calls per request by which the pair differs, if their price moved the way that the gap did.
fn explains(stored: &Results, here: &Results, was: &Pair<'_>, is: &Pair<'_>) -> Option<f64> {
    let calls = figures::syscalls(is.a)? - figures::syscalls(is.b)?;
    let dearer = here.machine?.syscall_ns - stored.machine?.syscall_ns;
    let rose = is.ratio.value > was.ratio.value;
    let lost_ground = rose != is.metric.higher_is_better();
    (calls.abs() >= 0.3 && (calls * dearer > 0.0) == lost_ground).then_some(calls.abs())
}
