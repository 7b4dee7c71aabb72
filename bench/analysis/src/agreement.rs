//! Whether two entries did the same work, as far as their replies can show.

use std::collections::BTreeSet;

use ioduel_results::{
    Body, Cell, CellView, Check, CheckedBodies, Family, Lengths, Problem, Reply, Sample, format,
};

use crate::figure::{self, total};

/// How far apart the mean lengths of varying bodies may be, and the shares of resumed handshakes.
const TOLERANCE: f64 = 0.1;

/// How the TLS or the replies of two entries differ, if they differ in something that must agree.
pub fn difference(a: CellView<'_>, b: CellView<'_>) -> Option<Problem> {
    let workload = a.point.workload;
    // A running service has a certificate of its own, which matters only to handshakes.
    let is_exempt = workload.mirror.is_some() && workload.connects_per_request == Some(0.0);
    if let Some(how) = in_tls(a.cell, b.cell).filter(|_| !is_exempt) {
        return Some(Problem::DifferentTls(how));
    }
    // The reply to a publish is no part of the work, which the subscribers check.
    if workload.subscribers > 0 && workload.check == Some(Check::Status) {
        return None;
    }
    let mut replies = a.cell.replies.iter().zip(&b.cell.replies);
    let how = replies
        .find_map(|replies| in_samples(workload.check, (a.cell, b.cell), replies))
        .or_else(|| wrong_bodies(a.cell, b.cell).or_else(|| wrong_bodies(b.cell, a.cell)))
        .or_else(|| under_load(workload.check, a, b))?;
    Some(Problem::DifferentReplies(how))
}

/// Says so if `cell`'s bodies change under load, and do so far more often than the `other`'s. Both
/// may change now and then, where they hold a duration.
pub fn wrong_bodies(cell: &Cell, other: &Cell) -> Option<String> {
    const FEWEST: u64 = 10;
    let [ours, theirs] = [cell, other].map(|cell| {
        let samples = cell.rounds.iter().filter_map(|round| round.bodies);
        samples.fold(CheckedBodies::default(), CheckedBodies::and)
    });
    let usual = if other.is_external() {
        (theirs.wrong as f64 + 1.0) / (theirs.checked as f64 + 1.0)
    } else {
        0.0
    };
    (ours.wrong >= FEWEST && ours.wrong as f64 > 10.0 * usual * ours.checked as f64).then(|| {
        format!(
            "under load, {} of {} bodies from {} differ from the one that it sends when idle",
            ours.wrong, ours.checked, cell.label
        )
    })
}

/// The share of the timed TLS handshakes that resumed a session, if there were any.
fn resumed_share(cell: &Cell) -> Option<f64> {
    let all = total(cell, |round| {
        round.measurement.tally.histograms.handshake.len() as f64
    });
    (all > 0.0).then(|| total(cell, |round| round.measurement.tally.resumed as f64) / all)
}

fn in_tls(a: &Cell, b: &Cell) -> Option<String> {
    let (ours, theirs) = a.tls.as_ref().zip(b.tls.as_ref())?;
    if ours != theirs {
        return Some(format!(
            "{} speaks {ours}; {} speaks {theirs}",
            a.label, b.label
        ));
    }
    let (ours, theirs) = resumed_share(a).zip(resumed_share(b))?;
    ((ours - theirs).abs() > TOLERANCE).then(|| {
        format!(
            "{} resumes {:.0}% of its handshakes, and {} {:.0}%",
            a.label,
            ours * 100.0,
            b.label,
            theirs * 100.0
        )
    })
}

/// Compares the replies that were fetched with no load.
fn in_samples(
    check: Option<Check>,
    (a, b): (&Cell, &Cell),
    (x, y): (&Reply, &Reply),
) -> Option<String> {
    let to = x
        .sample
        .as_ref()
        .map(|x| format!("to {}, ", format::shortened(&x.request)));
    let say = |ours: String, theirs: String| {
        let to = to.as_deref().unwrap_or_default();
        format!("{to}{} sends {ours}; {} sends {theirs}", a.label, b.label)
    };
    if x.status != y.status {
        return Some(say(
            format!("status {}", x.status),
            format!("status {}", y.status),
        ));
    }
    let (Some(ours), Some(theirs)) = (&x.sample, &y.sample) else {
        let unequal = |x: u64, y: u64| x != y && x != 0 && y != 0;
        return (unequal(x.length, y.length) || unequal(x.checksum.into(), y.checksum.into()))
            .then(|| {
                say(
                    format!("{} bytes", x.length),
                    format!("{} others", y.length),
                )
            });
    };
    let externals = [a, b].iter().all(|cell| cell.family == Family::External);
    let agree = match (check, ours.steady(), theirs.steady()) {
        (Some(Check::Status), ..) => true,
        (Some(Check::Length), Some(x), Some(y)) => x.length == y.length,
        (Some(Check::Length), ..) | (None, None, None) => alike(ours.lengths, theirs.lengths),
        (_, Some(x), Some(y)) => x == y,
        // A time in whole milliseconds is mostly 0, and for one of two twins it may always be.
        (None, Some(body), None) => externals && is_usual(body, theirs),
        (None, None, Some(body)) => externals && is_usual(body, ours),
        (Some(Check::Body), ..) => false,
    };
    (!agree).then(|| say(describe(ours, theirs), describe(theirs, ours)))
}

fn is_usual(body: &Body, sample: &Sample) -> bool {
    sample.usual().is_some_and(|(usual, _)| usual == *body)
}

/// Compares the replies of the scored turns, in which the generator counts only statuses and bytes.
fn under_load(check: Option<Check>, a: CellView<'_>, b: CellView<'_>) -> Option<String> {
    let (faultless, a, b) = (!a.is_faulty() && !b.is_faulty(), a.cell, b.cell);
    // Models share one handler, so between them only the luck of a mix's draws could show here.
    if a.family != Family::External && b.family != Family::External {
        return None;
    }
    let (ours, theirs) = (scored_lengths(a)?, scored_lengths(b)?);
    for (cell, other) in [(a, b), (b, a)] {
        let checked = cell.replies.iter().map(|reply| reply.status.to_string());
        let known: BTreeSet<_> = checked.chain(scored_statuses(other).cloned()).collect();
        // Any other status is a fault, which bars only its sender from winning.
        let new = |status: &&String| status.starts_with(['2', '3']) && !known.contains(*status);
        if let Some(status) = scored_statuses(cell).find(new) {
            return Some(format!(
                "under load, only {} sends status {status}",
                cell.label
            ));
        }
    }
    (faultless && check != Some(Check::Status) && !alike(ours, theirs)).then(|| {
        format!(
            "under load, {} sends {:.0} bytes on average and {} sends {:.0}",
            a.label,
            mean(ours),
            b.label,
            mean(theirs)
        )
    })
}

fn scored_statuses(cell: &Cell) -> impl Iterator<Item = &String> {
    figure::tallies(cell).flat_map(|tally| tally.statuses.keys())
}

/// The lengths of the replies under load. The shortest and longest are those seen with no load.
fn scored_lengths(cell: &Cell) -> Option<Lengths> {
    let sampled = || {
        cell.replies
            .iter()
            .filter_map(|reply| reply.sample.as_ref())
    };
    let lengths = Lengths {
        count: total(cell, |round| round.measurement.tally.requests as f64) as u64,
        total: total(cell, |round| round.measurement.tally.body_bytes as f64) as u64,
        shortest: sampled().map(|sample| sample.lengths.shortest).min()?,
        longest: sampled().map(|sample| sample.lengths.longest).max()?,
    };
    (lengths.count > 0).then_some(lengths)
}

fn mean(lengths: Lengths) -> f64 {
    lengths.total as f64 / lengths.count.max(1) as f64
}

/// Whether the means are within the tolerance, or a digit, or so uncertain that they may be.
fn alike(x: Lengths, y: Lengths) -> bool {
    // Values within a range deviate by at most half of it.
    let error = |of: Lengths| {
        of.longest.abs_diff(of.shortest) as f64 / 2.0 / (of.count.max(1) as f64).sqrt()
    };
    let (low, high) = (mean(x).min(mean(y)), mean(x).max(mean(y)));
    let digit = low.min(1.0);
    high - low <= (TOLERANCE * high).max(digit) + 4.0 * error(x).hypot(error(y))
}

/// Describes a sample's bodies. The checksum tells apart two of one length.
fn describe(sample: &Sample, other: &Sample) -> String {
    let Lengths {
        shortest, longest, ..
    } = sample.lengths;
    match sample.steady() {
        Some(_) if longest == 0 => "an empty body".to_owned(),
        Some(body) if longest == other.lengths.longest => {
            format!("{longest} bytes with the checksum {:08x}", body.checksum)
        }
        Some(_) => format!("{longest} bytes"),
        None if shortest == longest => format!("{longest} bytes that vary"),
        None => format!("{shortest} to {longest} bytes"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use ioduel_results::Program;

    fn external(bodies: &[&str]) -> Cell {
        let body = |text: &&str| Body::new(text.len() as u64, text.bytes().map(u32::from).sum());
        let mut reply = Reply::new("GET /".to_owned(), 200, body(&bodies[0]));
        bodies[1..].iter().for_each(|text| reply.add(body(text)));
        let program = Program::External {
            command: String::new(),
        };
        Cell {
            replies: vec![reply],
            ..Cell::new("it", program)
        }
    }

    fn difference(check: Option<Check>, a: &Cell, b: &Cell) -> Option<String> {
        in_samples(check, (a, b), (&a.replies[0], &b.replies[0]))
    }

    /// By default, then under `--check` body, length and status.
    fn agreements(a: &Cell, b: &Cell) -> [bool; 4] {
        [
            None,
            Some(Check::Body),
            Some(Check::Length),
            Some(Check::Status),
        ]
        .map(|check| {
            let [forth, back] = [(a, b), (b, a)].map(|(a, b)| difference(check, a, b).is_none());
            assert_eq!(forth, back);
            forth
        })
    }

    #[test]
    fn each_check_asks_for_its_own_kind_of_agreement() {
        let cases: [(&[&str], &[&str], _); 8] = [
            (&["ab"], &["ab"], [true; 4]),
            (&["ab"], &["ac"], [false, false, true, true]),
            (&["ab"], &[""], [false, false, false, true]),
            (&["ab"], &["ab", "ac"], [false, false, true, true]),
            (&["0"], &["1", "0", "0", "0"], [true, false, true, true]),
            (&["8", "9"], &["10", "11"], [true, false, true, true]),
            (
                &["1", "2"],
                &["long 1", "long 2"],
                [false, false, false, true],
            ),
            (&["1", "2"], &["", ""], [false, false, false, true]),
        ];
        for (a, b, expected) in cases {
            assert_eq!(
                agreements(&external(a), &external(b)),
                expected,
                "{a:?} {b:?}"
            );
        }
    }

    #[test]
    fn a_models_steady_body_is_the_only_right_one() {
        let model = Cell {
            family: Family::Readiness,
            ..external(&["0"])
        };
        assert!(!agreements(&model, &external(&["1", "0", "0", "0"]))[0]);
    }

    #[test]
    fn another_status_passes_no_check() {
        let mut moved = external(&["a"]);
        moved.replies[0].status = 301;
        assert_eq!(agreements(&external(&["a"]), &moved), [false; 4]);
    }
}
