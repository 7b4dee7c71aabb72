//! Copies of an external's replies: how they are made, carried to the server's host, and served.

use std::fs::File;
use std::io::Write;
use std::net::SocketAddr;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use ioduel_common::protocol::{CopiedReply, Mirror};
use ioduel_common::{Handler, Response};
use ioduel_load::{Request, WholeReply};
use ioduel_sys::units::Size;
use ioduel_tls::Offer;
use rustix::fs::MemfdFlags;
use serde::{Deserialize, Serialize};

const MAX_REPLY: Size = Size(16 << 20);
const MAX_TOTAL: Size = Size(64 << 20);
/// Replies whose bodies are equal this many times are taken to be steady.
const STEADY_AFTER: usize = 8;
/// Replies that vary are fetched up to this often, or for this long for a whole mix.
const MOST_FETCHES: (usize, Duration) = (512, Duration::from_secs(3));
/// How many replies that vary are kept.
const KEPT: usize = 32;

/// Each request of a mix, with the replies that the models are to give to it.
#[derive(Deserialize, Serialize)]
pub struct Copies(Vec<Exchange>);

#[derive(Deserialize, Serialize)]
struct Exchange {
    head: Base64,
    body: Base64,
    replies: Vec<Reply>,
}

#[derive(Deserialize, Serialize)]
struct Reply {
    status: u16,
    headers: Vec<(String, Base64)>,
    body: Base64,
}

/// Bytes in a form that JSON carries cheaply.
#[derive(Deserialize, Serialize)]
struct Base64(String);

impl Base64 {
    fn of(bytes: &[u8]) -> Self {
        Self(BASE64_STANDARD.encode(bytes))
    }

    fn bytes(&self) -> Result<Vec<u8>> {
        Ok(BASE64_STANDARD.decode(&self.0)?)
    }
}

impl Copies {
    /// Asks the server at `address` for each request of `mix`.
    pub fn fetch(
        address: SocketAddr,
        tls: Option<&Offer>,
        mix: &[Request],
        timeout: Duration,
    ) -> Result<Self> {
        let (mut exchanges, mut room) = (Vec::new(), MAX_TOTAL.0 as usize);
        for (done, request) in mix.iter().enumerate() {
            let fetch =
                || ioduel_load::fetch_whole(address, "localhost", tls, request, timeout, MAX_REPLY);
            let replies = sample(
                fetch,
                room / (mix.len() - done),
                MOST_FETCHES.1 / mix.len() as u32,
            )?;
            let bytes = request.body.len() + replies.iter().map(size).sum::<usize>();
            ensure!(
                bytes <= room,
                "the mix's replies and request bodies are larger than the limit of {MAX_TOTAL}"
            );
            room -= bytes;
            let wire = request.encode("localhost", false);
            let end = wire.array_windows().position(|bytes| bytes == b"\r\n\r\n");
            exchanges.push(Exchange {
                head: Base64::of(&wire[..end.context("a request has no head")? + 4]),
                body: Base64::of(&request.body),
                replies: replies.iter().map(Reply::of).collect(),
            });
        }
        Ok(Self(exchanges))
    }

    /// Puts them in a file that exists only in memory, and only while it is open. They may hold
    /// cookies and the requests' credentials, which must outlast no run.
    pub fn keep(&self) -> Result<File> {
        let mut file = File::from(rustix::fs::memfd_create(
            "copied replies",
            MemfdFlags::CLOEXEC,
        )?);
        file.write_all(&serde_json::to_vec(self)?)?;
        Ok(file)
    }

    /// The handler that answers with the copies in the file at `path`, each after this much `work`.
    pub fn handler(path: &Path, work: Duration) -> Result<&'static dyn Handler> {
        let bytes = std::fs::read(path).context("cannot read the copied replies")?;
        let (Self(exchanges), mut mirror) = (serde_json::from_slice(&bytes)?, Mirror::default());
        for exchange in exchanges {
            let replies = exchange
                .replies
                .iter()
                .map(Reply::decoded)
                .collect::<Result<_>>()?;
            let added = mirror.add(&exchange.head.bytes()?, exchange.body.bytes()?, replies);
            added.context("a request of the mix has more headers than the models take")?;
        }
        Ok(Box::leak(Box::new(BusyMirror { mirror, work })))
    }
}

/// A mirror that is as busy as its service, so that requests reach both in batches of one size.
struct BusyMirror {
    mirror: Mirror,
    work: Duration,
}

impl Handler for BusyMirror {
    fn handle(&self, request: &ioduel_common::Request<'_>) -> Response {
        // The work is measured by the clock, so that it can be subtracted exactly. A longer step
        // than this was time in which another thread ran.
        const STEP: Duration = Duration::from_micros(50);
        let (mut done, mut last) = (Duration::ZERO, Instant::now());
        while done < self.work {
            let now = Instant::now();
            (done, last) = (done + (now - last).min(STEP), now);
        }
        self.mirror.handle(request)
    }
}

impl Reply {
    fn of(reply: &WholeReply) -> Self {
        let headers = reply
            .headers
            .iter()
            .map(|(name, value)| (name.clone(), Base64::of(value)));
        Self {
            status: reply.status,
            headers: headers.collect(),
            body: Base64::of(&reply.body),
        }
    }

    fn decoded(&self) -> Result<CopiedReply> {
        let headers = self
            .headers
            .iter()
            .map(|(name, value)| Ok((name.clone(), value.bytes()?)));
        Ok(CopiedReply {
            status: self.status,
            headers: headers.collect::<Result<_>>()?,
            body: self.body.bytes()?,
        })
    }
}

fn size(reply: &WholeReply) -> usize {
    let headers = reply
        .headers
        .iter()
        .map(|(name, value)| name.len() + value.len());
    reply.body.len() + headers.sum::<usize>()
}

/// The replies that stand for all that `fetch` gives: one if they are steady, and otherwise some
/// whose lengths are spread as theirs are. Beyond the first, they take at most `room` bytes.
fn sample(
    mut fetch: impl FnMut() -> Result<WholeReply>,
    room: usize,
    time: Duration,
) -> Result<Vec<WholeReply>> {
    let (start, mut replies) = (Instant::now(), vec![fetch()?]);
    let (mut bytes, mut varies) = (size(&replies[0]), false);
    while replies.len() < if varies { MOST_FETCHES.0 } else { STEADY_AFTER }
        && (replies.len() < 2 || start.elapsed() < time)
    {
        let reply = fetch()?;
        bytes += size(&reply);
        if bytes > room {
            break;
        }
        varies |= (reply.status, &reply.body) != (replies[0].status, &replies[0].body);
        replies.push(reply);
    }
    let (all, count) = (
        replies.len(),
        if varies { replies.len().min(KEPT) } else { 1 },
    );
    replies.sort_by_key(|reply| reply.body.len());
    let mut replies = replies.into_iter().map(Some).collect::<Vec<_>>();
    // Short and long ones alternate, so that any few in a row have about the mean length.
    let ranks = (0..count).map(|turn| {
        if turn % 2 == 0 {
            turn / 2
        } else {
            count - 1 - turn / 2
        }
    });
    Ok(ranks
        .filter_map(|rank| replies[(2 * rank + 1) * all / (2 * count)].take())
        .collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lengths(mut next: impl FnMut() -> usize, room: usize) -> Vec<usize> {
        let fetch = || {
            Ok(WholeReply {
                status: 200,
                headers: Vec::new(),
                body: vec![0; next()],
            })
        };
        let replies = sample(fetch, room, Duration::from_secs(3600)).unwrap();
        replies.iter().map(size).collect()
    }

    #[test]
    fn few_copies_have_the_mean_length_of_many_replies() {
        assert_eq!(lengths(|| 5, 1000), [5]);
        assert_eq!(lengths(|| 5000, 1000), [5000]);
        let mut scattered = (0..).map(|index| index * 389 % 1000);
        let kept = lengths(|| scattered.next().unwrap(), usize::MAX);
        assert_eq!(kept.len(), KEPT);
        for some in [&kept[..], &kept[..8], &kept[10..18]] {
            assert!(
                (480..520).contains(&(some.iter().sum::<usize>() / some.len())),
                "{kept:?}"
            );
        }
        assert!(
            lengths(|| scattered.next().unwrap(), 3000)
                .iter()
                .sum::<usize>()
                <= 3000
        );
    }
}
