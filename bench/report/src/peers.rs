//! One table for a run with other people's servers: at each point, our best against theirs.

use std::fmt;

use ioduel_results::stats::verdict;
use ioduel_results::{Cell, Comparison, Interval, Metric, Program, Results, Verdict, Workload};

use crate::block::{Block, Table};
use crate::{format, sweep};

pub const TITLE: &str = "Our best against the best peer";

const TERMS: &str = "Above 1x, ours is better: it does that many times as much, or the peer needs \
    that many times as much. Each 95% interval allows for both having been picked as the best. \
    An entry with errors is never picked, and an external that runs ioduel is no peer.";

/// At how many points the best model is ahead of the best peer, level with it, and behind.
pub struct Standing {
    ahead: usize,
    level: usize,
    /// The names of those points.
    behind: Vec<String>,
    all: usize,
}

impl Standing {
    pub fn of(results: &Results) -> Option<Self> {
        let comparisons = comparisons(results);
        let with = |verdict| {
            comparisons.iter().filter(move |comparison| {
                comparison
                    .comparison
                    .as_ref()
                    .is_some_and(|pair| pair.verdict == verdict)
            })
        };
        (!comparisons.is_empty()).then(|| Self {
            ahead: with(Verdict::A).count(),
            level: with(Verdict::Tie).count(),
            behind: with(Verdict::B)
                .map(|comparison| format!("\"{}\"", comparison.place))
                .collect(),
            all: comparisons.len(),
        })
    }
}

impl fmt::Display for Standing {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            ahead,
            level,
            behind,
            all,
        } = self;
        let open = all - ahead - level - behind.len();
        let clauses = [
            Some(format!(
                "ahead of the best of the other servers in {ahead} of {}",
                format::counted(*all as u64, "workload")
            )),
            (*level > 0).then(|| format!("level in {level}")),
            (!behind.is_empty()).then(|| format!("behind in {}", format::few(behind))),
            (open > 0).then(|| format!("without a verdict in {open}")),
        ];
        write!(
            formatter,
            "The best model is {}.",
            format::list(&clauses.into_iter().flatten().collect::<Vec<_>>())
        )
    }
}

/// The best model against the best peer, at one point.
struct PeerComparison<'a> {
    place: String,
    metric: &'a Metric,
    ours: Option<&'a Cell>,
    peer: Option<&'a Cell>,
    comparison: Option<Comparison>,
}

fn comparisons(results: &Results) -> Vec<PeerComparison<'_>> {
    results
        .shown_points()
        .filter_map(|workload| PeerComparison::at(results, workload))
        .collect()
}

/// The table and its terms; nothing unless the scenario asks about peers.
pub fn section(results: &Results) -> Vec<Block> {
    let is_asked = results
        .scenario
        .asks
        .iter()
        .any(|ask| ask.peers == Some(true));
    let comparisons = if is_asked {
        comparisons(results)
    } else {
        Vec::new()
    };
    if comparisons.is_empty() {
        return Vec::new();
    }
    let mut rows = Vec::new();
    for metric in format::distinct(comparisons.iter().map(|comparison| comparison.metric)) {
        rows.push(vec![format!("by {}", metric.label())]);
        rows.extend(
            comparisons
                .iter()
                .filter(|comparison| comparison.metric == metric)
                .map(PeerComparison::row),
        );
    }
    let header = ["workload", "ours", "peer", "ratio", "ours is"];
    vec![
        Block::Heading(TITLE.to_owned()),
        Block::Table(Table::new(header, rows)),
        Block::Paragraph(TERMS.to_owned()),
        Block::List(
            comparisons
                .iter()
                .filter_map(PeerComparison::remark)
                .collect(),
        ),
    ]
}

fn is_peer(cell: &Cell) -> bool {
    let runs_ioduel = |command: &str| command.contains("$IODUEL") || command.contains("${IODUEL}");
    matches!(&cell.program, Program::External { command } if !runs_ioduel(command))
}

impl<'a> PeerComparison<'a> {
    fn at(results: &'a Results, workload: &'a Workload) -> Option<Self> {
        let (peers, mut models): (Vec<_>, Vec<_>) =
            (results.measured(workload).into_iter()).partition(|cell| is_peer(cell));
        models.retain(|cell| cell.program.model_name().is_some());
        if peers.is_empty() || models.is_empty() {
            return None;
        }
        let metric = workload.judged_metric();
        let best = |cells| verdict::leaders(workload, metric, cells).first().copied();
        let (ours, peer) = (best(&models), best(&peers));
        // Any model might have been held against any peer.
        let alpha = verdict::alpha(workload, models.len() * peers.len());
        let place =
            (!workload.axes.is_empty()).then(|| sweep::at(workload, &sweep::place(workload)));
        let names = [sweep::name(workload), place.unwrap_or_default()];
        Some(Self {
            place: names.join(" ").trim().to_owned(),
            metric,
            ours,
            peer,
            comparison: (ours.zip(peer))
                .and_then(|(ours, peer)| verdict::compare(workload, metric, ours, peer, alpha)),
        })
    }

    fn row(&self) -> Vec<String> {
        let missing = || format::MISSING.to_owned();
        let label = |cell: Option<&Cell>| cell.map_or_else(missing, |cell| cell.model.clone());
        let comparison = self.comparison.as_ref();
        vec![
            self.place.clone(),
            label(self.ours),
            label(self.peer),
            comparison.map_or_else(missing, |comparison| times(advantage(comparison))),
            comparison.map_or("no verdict", standing).to_owned(),
        ]
    }

    fn remark(&self) -> Option<String> {
        let comparison = self.comparison.as_ref()?;
        let why = match &comparison.withheld {
            Some(why) => why.trim_end_matches('.'),
            None if comparison.bound => {
                "the load held the better one back, so the gap is at least this"
            }
            None => return None,
        };
        Some(format!("{}: {why}.", self.place))
    }
}

/// The ratio, turned so that more is better.
fn advantage(comparison: &Comparison) -> Interval {
    match comparison.metric.higher_is_better() {
        true => comparison.ratio,
        false => comparison.ratio.inverse(),
    }
}

fn standing(comparison: &Comparison) -> &'static str {
    match comparison.verdict {
        Verdict::A => "ahead",
        Verdict::B => "behind",
        Verdict::Tie => "level",
        Verdict::Unclear if comparison.withheld.is_some() => "no verdict",
        Verdict::Unclear => "unclear",
    }
}

/// `1.42x (1.31 to 1.55)`
fn times(ratio: Interval) -> String {
    let figure = |value: f64| format!("{value:.*}", if value < 10.0 { 2 } else { 1 });
    let range = |(low, high)| format!(" ({} to {})", figure(low), figure(high));
    figure(ratio.value) + "x" + &ratio.bounds().map(range).unwrap_or_default()
}
