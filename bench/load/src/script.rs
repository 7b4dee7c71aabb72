//! Every request of a run, written once into one buffer that all threads send from.

use std::borrow::Cow;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use rand::RngExt;
use rand::rngs::Xoshiro256PlusPlus;

use super::publishing::{BLANK, Publishing};
use super::{Request, Spec};

/// Copies of one request stop at this size; a deeper pipeline takes several sends.
const MAX_BATCH: usize = 256 << 10;

/// Every request of a run, encoded in advance, so that sending one only takes a range of bytes.
pub struct Script {
    pub bytes: Vec<u8>,
    /// Two entries for each request of each mix: as given, and as the last of a connection.
    pub lines: Vec<EncodedRequest>,
    pub mixes: Vec<Mix>,
    /// The request for `/events`.
    pub subscription: Range<usize>,
    pub publishing: Publishing,
    /// About how many replies have come, over all threads, for a progress bar.
    pub live_replies: Arc<AtomicU64>,
}

/// The requests among which a turn draws.
pub struct Mix {
    /// The names of its groups of requests, sorted.
    pub groups: Vec<String>,
    first_line: usize,
    /// Running totals of the weights.
    shares: Vec<f64>,
}

/// Where one encoded request lies in the script, and how to treat its reply. It is repeated back to
/// back there, so that a pipelined batch is one range of bytes.
#[derive(Clone)]
pub struct EncodedRequest {
    start: usize,
    length: usize,
    pub copies: usize,
    /// An index into its mix's `groups`.
    pub group: usize,
    pub is_head: bool,
    pub idempotent: bool,
    pub closes: bool,
    /// For a publish that subscribers wait for: where in it the stamp goes.
    pub stamp_at: Option<usize>,
    pub expect_length: Option<RangeInclusive<u64>>,
    pub expect_checksum: Option<u32>,
}

impl EncodedRequest {
    pub fn batch(&self, copies: usize) -> Range<usize> {
        self.start..self.start + self.length * copies
    }
}

impl Script {
    pub fn new(spec: &Spec) -> Script {
        let subscription = spec.subscription();
        let mut script = Script {
            subscription: 0..subscription.len(),
            publishing: Publishing::new(),
            live_replies: Arc::default(),
            bytes: subscription,
            lines: Vec::new(),
            mixes: Vec::new(),
        };
        for requests in spec.mixes() {
            script.add_mix(spec, requests);
        }
        script
    }

    fn add_mix(&mut self, spec: &Spec, requests: &[Request]) {
        let mut mix = Mix {
            groups: requests
                .iter()
                .map(|request| request.group.clone())
                .collect(),
            first_line: self.lines.len(),
            shares: Vec::new(),
        };
        mix.groups.sort();
        mix.groups.dedup();
        for request in requests {
            let group = mix.groups.partition_point(|group| *group < request.group);
            let is_stamped = spec.subscribers > 0 && request.publishes();
            let mut request = Cow::Borrowed(request);
            if is_stamped {
                request.to_mut().body.splice(..0, BLANK.iter().copied());
            }
            let mut write = |last: bool| {
                let text = request.encode(&spec.host, last);
                let line = EncodedRequest {
                    start: self.bytes.len(),
                    length: text.len(),
                    copies: (MAX_BATCH / text.len())
                        .clamp(1, if is_stamped { 1 } else { spec.pipeline }),
                    stamp_at: is_stamped
                        .then(|| memchr::memmem::find(&text, BLANK))
                        .flatten(),
                    group,
                    is_head: request.is_head(),
                    idempotent: request.is_idempotent() && !spec.connect_only,
                    closes: last || request.closes(),
                    expect_length: request.expect_length.clone().filter(|_| !spec.connect_only),
                    expect_checksum: request.expect_checksum,
                };
                (0..line.copies).for_each(|_| self.bytes.extend(&text));
                line
            };
            let plain = write(false);
            let last = match spec.requests_per_connection {
                Some(_) => write(true),
                None => plain.clone(),
            };
            self.lines.extend([plain, last]);
            mix.shares
                .push(mix.shares.last().unwrap_or(&0.0) + request.weight);
        }
        self.mixes.push(mix);
    }
}

impl Mix {
    /// Draws a request by weight, and gives its index in the script's `lines`.
    #[inline]
    pub fn pick(&self, random: &mut Xoshiro256PlusPlus, last: bool) -> usize {
        let request = match self.shares.as_slice() {
            [] | [_] => 0,
            [shares @ .., total] => {
                let draw = random.random::<f64>() * total;
                shares.partition_point(|&share| share <= draw)
            }
        };
        self.first_line + 2 * request + usize::from(last)
    }
}
