//! Fetches each entry's replies off the clock, and says what is then demanded of them on it.

use std::ops::RangeInclusive;

use ioduel_common::protocol::UNAVAILABLE;
use ioduel_load::{Fetched, Request, Spec};
use ioduel_results::{Cell, Check, Reply, Sample};

use super::contender::Contender;
use super::turns::RoundState;
use crate::run::error::{Error, Result};
use crate::worker::orders;

/// Of a larger mix, the heaviest kinds of request are fetched.
const MAX_KINDS: usize = 256;
/// By how many bytes a body that looked steady may turn out to vary: a number's few digits.
pub const DIGITS: u64 = 4;

/// Checks an entry's replies before any load, and sets the lengths that they must have under load.
pub fn check(round: &mut RoundState<'_, '_>, contender: &mut Contender) -> Result<()> {
    let mix = round.point.spec.mix.iter();
    let mut mix: Vec<_> = mix
        .map(|request| contender.endpoint.request(request))
        .collect();
    if round.state.floor_id.is_some() {
        contender.mixes = vec![mix];
        return Ok(());
    }
    let (point, cell) = (round.point, round.cell(contender));
    if cell.replies.is_empty() || cell.program.model_name().is_none() {
        fetch(round, contender)?;
    }
    // Between externals, no one's body is known to be steady.
    let mut programs = point.entries.iter().map(|entry| &entry.program);
    let has_model = programs.any(|program| program.model_name().is_some());
    let cell = round.cell(contender);
    contender.unusual_bodies = unusual_bodies(cell);
    for (kind, reply) in kinds(&point.spec).into_iter().zip(&cell.replies) {
        // A mirrored reply that looked steady may still change, so only the mean length is compared.
        let check = point
            .settings
            .mirror
            .as_ref()
            .map_or(point.settings.check, |_| Some(Check::Status));
        let lengths = demand(check, has_model, reply);
        // Only the first request of a kind has been fetched, and only content can be compared.
        let compares_content = cell.is_external() && matches!(check, None | Some(Check::Body));
        let checksum = (reply.sample.as_ref().and_then(Sample::usual))
            .filter(|_| compares_content && reply.status < 400)
            .map(|(body, _)| body.checksum);
        contender.has_usual_bodies |= checksum.is_some();
        mix[kind.start].expect_checksum = checksum;
        for request in &mut mix[kind] {
            request.expect_length = lengths.clone();
        }
    }
    contender.mixes = vec![mix];
    Ok(())
}

/// Fetches an external's replies again after the load, which may have changed them.
pub fn check_again(round: &mut RoundState<'_, '_>, contender: &mut Contender) -> Result<()> {
    let is_ours = round.state.floor_id.is_some() || !round.cell(contender).is_external();
    if is_ours || contender.timed_out {
        return Ok(());
    }
    // A server may have room for no more connections than the load's.
    round.run.sides.each_load(|_| orders::Close(contender.id))?;
    round.run.sides.server.call(orders::Resume(contender.id))?;
    fetch(round, contender)?;
    // A body that changes with no load too, as a time does, was not wrong under load.
    let has_changed = unusual_bodies(round.cell(contender)) != contender.unusual_bodies;
    if let Some(figures) = contender.round.as_mut().filter(|_| has_changed) {
        figures.bodies = None;
    }
    Ok(())
}

/// For each kind of reply that has a usual body: how many of the fetched ones were different.
fn unusual_bodies(cell: &Cell) -> Vec<Option<u64>> {
    let samples = cell
        .replies
        .iter()
        .filter_map(|reply| reply.sample.as_ref());
    samples
        .map(|sample| Some(sample.lengths.count - sample.usual()?.1))
        .collect()
}

/// Asks for each kind of request a few times, and adds the replies to the entry's cell.
pub fn fetch(round: &mut RoundState<'_, '_>, contender: &mut Contender) -> Result<()> {
    let point = round.point;
    let address = round.run.sides.address(&contender.endpoint, 0);
    let cell = round.cell(contender);
    let (label, is_external) = (cell.label.clone(), cell.is_external());
    let kinds = kinds(&point.spec);
    let times = (64 / kinds.len().max(1)).clamp(2, 8);
    for (index, kind) in kinds.into_iter().enumerate() {
        let (request, sides) = (&point.spec.mix[kind.start], &round.run.sides);
        let fetch = orders::Fetch(
            address,
            contender.endpoint.tls.clone(),
            contender.endpoint.request(request),
            times,
            point.spec.timeout,
        );
        for Fetched {
            status,
            body,
            start,
            ..
        } in sides.loads[0].call(fetch)?
        {
            contender.unscored += 1;
            if let Some(reason) = start.strip_prefix(UNAVAILABLE).filter(|_| status == 501) {
                return Err(Error::Unavailable(reason.trim().to_owned()));
            }
            if status >= 400 {
                contender.charge([(format!("status {status}"), 1)].into());
            }
            let first_line = start.lines().next().unwrap_or_default().to_owned();
            if round
                .cell(contender)
                .replies
                .get(index)
                .is_none_or(Reply::has_room)
            {
                round.run.reply_starts.insert(body, start);
            }
            let replies = &mut round.cell(contender).replies;
            if let Some(reply) = replies.get_mut(index) {
                // A passing refusal is no sign that the body varies.
                if status < 400 || status == reply.status {
                    reply.add(body);
                }
                continue;
            }
            let asked = format!("{} {}", request.method, request.path);
            if matches!(status, 401 | 403) && is_external {
                return Err(Error::Lost(format!(
                    "{label} answers {asked} with status {status}, so it wants a login. Give a credential with -H 'Authorization: …', or a --setup command that prints that header"
                )));
            }
            if status >= 400 && point.settings.mirror.is_some() {
                return Err(Error::Lost(format!(
                    "{label} answers {asked} with status {status}, so there is nothing to mirror. Check --path, or log in with -H or --setup. The reply starts: {first_line:.200}"
                )));
            }
            let reply = Reply::new(asked.clone(), status, body);
            let is_first = replies.iter().all(|earlier| earlier.status != status);
            replies.push(reply);
            let advice = match status {
                _ if !is_first => continue,
                300..400 => {
                    "That is a redirect or a cached reply, and not the page: check the path and the Host header."
                }
                503 => {
                    "An entry that answers so wins nothing. If it was still starting, give --ready PATH."
                }
                400.. => "An entry that answers so wins nothing.",
                _ => continue,
            };
            let note = format!("{asked} gets status {status}. {advice}");
            if round.run.results.measurements.note(&note) {
                let quote = format!("The reply starts: {first_line:.200}");
                round.run.progress.warn(&format!("{note} {quote}"));
            }
        }
    }
    Ok(())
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
