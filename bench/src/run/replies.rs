//! Fetches each entry's replies off the clock, says what is then demanded of them on it, and
//! reports entries that do different work.

use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::time::Duration;

use ioduel_common::protocol::UNAVAILABLE;
use ioduel_load::{Fetched, Request, Spec};
use ioduel_results::stats::{agreement, verdict};
use ioduel_results::{Cell, Check, Reply};

use super::contender::Contender;
use super::error::{Error, Result};
use super::runner::Runner;
use crate::scenario::Point;
use crate::worker::{Id, orders};

/// Of a larger mix, the heaviest kinds of request are fetched.
const MAX_KINDS: usize = 256;
/// By how many bytes a body that looked steady may turn out to vary: a number's few digits.
const DIGITS: u64 = 4;
/// Long enough for a clock in a reply to move on.
const TICK: Duration = Duration::from_millis(1100);

impl Runner {
    /// Before any load. Sets the lengths that `spec` demands.
    pub(super) fn check_replies(
        &mut self,
        point: &Point,
        spec: &mut Spec,
        contender: &mut Contender,
    ) -> Result<()> {
        let cell = &self.results.cells[contender.id];
        if cell.replies.is_empty() || is_external(cell) {
            self.fetch_replies(point, contender)?;
        }
        // Between externals, no one's body is known to be steady.
        let mut programs = point.entries.iter().map(|entry| &entry.program);
        let has_model = programs.any(|program| program.model_name().is_some());
        let replies = &self.results.cells[contender.id].replies;
        for (kind, reply) in kinds(&point.spec).into_iter().zip(replies) {
            let lengths = demand(point.settings.check, has_model, reply);
            spec.mix[kind]
                .iter_mut()
                .for_each(|request| request.expect_length = lengths.clone());
        }
        Ok(())
    }

    /// Ends an entry's round. The generator reads no content, so an external's is looked at again.
    pub(super) fn stop(&mut self, point: &Point, contender: &mut Contender) -> Result<()> {
        if is_external(&self.results.cells[contender.id]) && !contender.timed_out {
            // A server may have room for no more connections than the load's.
            self.sides.each_load(|_| orders::Close(contender.id))?;
            forgive(self.fetch_replies(point, contender))?;
        }
        self.sides.stop(contender.id).map(drop)
    }

    /// After each round of the newest point: reports any new difference between the entries'
    /// replies. True if no two of them agree, so that more rounds could earn no verdict, and any
    /// that `--rounds` asked for are done.
    pub(super) fn all_replies_differ(&mut self, point: &Point) -> Result<bool> {
        if point.settings.check.is_none() {
            self.look_again(point)?;
        }
        for (baseline, id, how) in self.new_differences() {
            let [a, b] = [baseline, id].map(|id| &self.results.cells[id].model);
            let advice = match how.contains("different replies") {
                true => " If that is as meant, give --check length or --check status.",
                false => "",
            };
            self.warn(format!("{a} and {b} get no verdict: {how}.{advice}"));
            self.differing.push(id);
        }
        let workload = &self.results.points[self.results.points.len() - 1];
        let cells = self.results.measured(workload);
        let differs_from_earlier = |index: usize| {
            cells[..index]
                .iter()
                .all(|earlier| agreement::difference(workload, earlier, cells[index]).is_some())
        };
        // A part's own number of rounds is for a verdict's sake. The flag is among these settings.
        let asked = self.results.scenario.settings.contains_key("rounds");
        let owed = |cell: &&Cell| asked && (cell.rounds.len() as u64) < point.rounds();
        Ok(
            cells.len() > 1
                && (1..cells.len()).all(differs_from_earlier)
                && !cells.iter().any(owed),
        )
    }

    /// Bodies that differ may only have looked steady. In a later process, a time or an id is another.
    fn look_again(&mut self, point: &Point) -> Result<()> {
        let cells = &self.results.cells;
        let pairs = self.new_differences().into_iter().map(|(a, b, _)| [a, b]);
        let mut ids: Vec<Id> = pairs
            .filter(|&[a, b]| may_be_twins(&cells[a], &cells[b]))
            .flatten()
            .collect();
        ids.sort_unstable();
        ids.dedup();
        if !ids.is_empty() {
            std::thread::sleep(TICK);
        }
        for mut contender in ids.into_iter().map(Contender::new) {
            let launched = self.launch(point, &mut contender);
            forgive(launched.and_then(|()| self.fetch_replies(point, &mut contender)))?;
            self.sides.stop(contender.id)?;
            if let Some(round) = self.results.cells[contender.id].rounds.last_mut() {
                round.unscored_requests += contender.unscored;
            }
        }
        Ok(())
    }

    /// The baseline, an entry that differs from it, and how.
    fn new_differences(&self) -> Vec<(Id, Id, String)> {
        let workload = &self.results.points[self.results.points.len() - 1];
        let measured = self.results.measured(workload);
        let id = |cell: &Cell| {
            self.results
                .cells
                .iter()
                .position(|known| std::ptr::eq(known, cell))
        };
        let differs = |&cell: &&Cell| {
            let baseline = verdict::baseline(workload, &measured)?;
            let (a, b) = (id(baseline)?, id(cell)?);
            let how = agreement::difference(workload, baseline, cell)?;
            (a != b && !self.differing.contains(&b)).then_some((a, b, how))
        };
        measured.iter().filter_map(differs).collect()
    }

    fn fetch_replies(&mut self, point: &Point, contender: &mut Contender) -> Result<()> {
        let address = SocketAddr::new(self.sides.addresses[0], contender.port);
        let kinds = kinds(&point.spec);
        let times = (64 / kinds.len().max(1)).clamp(2, 8);
        for (index, kind) in kinds.into_iter().enumerate() {
            let request = &point.spec.mix[kind.start];
            let fetch = orders::Fetch(
                address,
                self.sides.offer(point)?,
                request.clone(),
                times,
                point.spec.timeout,
            );
            for Fetched { status, body, .. } in self.sides.loads[0].call(fetch)? {
                contender.unscored += 1;
                if let Some(reason) = body
                    .start
                    .strip_prefix(UNAVAILABLE)
                    .filter(|_| status == 501)
                {
                    return Err(Error::Unavailable(reason.trim().to_owned()));
                }
                let replies = &mut self.results.cells[contender.id].replies;
                if let Some(reply) = replies.get_mut(index) {
                    // A passing refusal is no sign that the body varies.
                    if status < 400 || status == reply.status {
                        reply.add(body);
                    }
                    continue;
                }
                let asked = format!("{} {}", request.method, request.path);
                let reply = Reply::new(asked.clone(), status, body);
                let why = reply.complaint.as_ref().map(|line| format!(" ({line})"));
                let is_first = replies.iter().all(|earlier| earlier.status != status);
                replies.push(reply);
                if status >= 400 && is_first {
                    let advice = if status == 503 {
                        " If it was still starting, give --ready PATH."
                    } else {
                        ""
                    };
                    self.warn(format!("{asked} gets status {status}{}. An entry that answers so wins nothing.{advice}", why.unwrap_or_default()));
                }
            }
        }
        Ok(())
    }
}

fn is_external(cell: &Cell) -> bool {
    cell.program.model_name().is_none()
}

/// Whether their replies are near enough to agree, should they turn out to vary.
fn may_be_twins(a: &Cell, b: &Cell) -> bool {
    let longest = |reply: &Reply| {
        reply
            .sample
            .as_ref()
            .map_or(0, |sample| sample.lengths.longest)
    };
    a.replies.iter().zip(&b.replies).all(|(x, y)| {
        x.status == y.status && longest(x).abs_diff(longest(y)) <= DIGITS.max(longest(x) / 8)
    })
}

/// The round is over, and what was measured in it stands.
fn forgive(result: Result<()>) -> Result<()> {
    match result {
        Err(Error::Failed(_) | Error::Unavailable(_)) => Ok(()),
        result => result,
    }
}

/// The lengths that a reply may have on the clock. Bodies that vary are judged by their mean.
fn demand(check: Option<Check>, has_model: bool, reply: &Reply) -> Option<RangeInclusive<u64>> {
    let body = reply
        .sample
        .as_ref()?
        .steady()
        .filter(|_| reply.status < 400)?;
    let leeway = match check {
        Some(Check::Status) => return None,
        None if !has_model && body.length > 0 => DIGITS,
        _ => 0,
    };
    Some(body.length.saturating_sub(leeway).max(body.length.min(1))..=body.length + leeway)
}

/// The runs of the mix that one request speaks for, in the mix's order.
fn kinds(spec: &Spec) -> Vec<std::ops::Range<usize>> {
    let alike = |a: &Request, b: &Request| {
        a.group == b.group && a.weight == b.weight && same_set(&a.path, &b.path)
    };
    let mut end = 0;
    let runs = spec.mix.chunk_by(alike).filter(|_| !spec.connect_only);
    let mut kinds: Vec<_> = runs
        .map(|run| {
            end += run.len();
            (run[0].weight * run.len() as f64, end - run.len()..end)
        })
        .collect();
    kinds.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut kinds: Vec<_> = kinds
        .into_iter()
        .take(MAX_KINDS)
        .map(|kind| kind.1)
        .collect();
    kinds.sort_by_key(|kind| kind.start);
    kinds
}

/// Files of one generated set have one size, so one of them speaks for all.
fn same_set(a: &str, b: &str) -> bool {
    let set = |path: &str| {
        path.strip_prefix("/files/")?
            .split_once('/')
            .filter(|(_, index)| index.parse::<u64>().is_ok())
            .map(|(set, _)| set.to_owned())
    };
    set(a).is_some() && set(a) == set(b)
}
