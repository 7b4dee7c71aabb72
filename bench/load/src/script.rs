//! Every request of a run, written once into one buffer that all threads send from.

use std::ops::{Range, RangeInclusive};

use rand::RngExt;
use rand::rngs::Xoshiro256PlusPlus;

use super::Spec;

/// Copies of one request stop at this size; a deeper pipeline takes several sends.
const MAX_BATCH: usize = 256 << 10;

pub struct Script {
    pub bytes: Vec<u8>,
    /// Two for each request of the mix: as given, and as the last of a connection.
    pub lines: Vec<Line>,
    pub groups: Vec<String>,
    /// Running totals of the weights.
    shares: Vec<f64>,
}

/// A request, repeated back to back so that a pipelined batch is one range of bytes.
#[derive(Clone)]
pub struct Line {
    start: usize,
    length: usize,
    pub copies: usize,
    pub group: usize,
    pub is_head: bool,
    pub idempotent: bool,
    pub closes: bool,
    pub expect_length: Option<RangeInclusive<u64>>,
}

impl Line {
    pub fn batch(&self, copies: usize) -> Range<usize> {
        self.start..self.start + self.length * copies
    }
}

impl Script {
    pub fn new(spec: &Spec) -> Script {
        let mut script = Script {
            bytes: Vec::new(),
            lines: Vec::new(),
            groups: spec
                .mix
                .iter()
                .map(|request| request.group.clone())
                .collect(),
            shares: Vec::new(),
        };
        script.groups.sort();
        script.groups.dedup();
        for request in &spec.mix {
            let group = script
                .groups
                .partition_point(|group| *group < request.group);
            let mut write = |last: bool| {
                let text = request.encode(&spec.host, last);
                let line = Line {
                    start: script.bytes.len(),
                    length: text.len(),
                    copies: (MAX_BATCH / text.len()).clamp(1, spec.pipeline),
                    group,
                    is_head: request.is_head(),
                    idempotent: request.is_idempotent() && !spec.connect_only,
                    closes: last || request.closes(),
                    expect_length: request.expect_length.clone().filter(|_| !spec.connect_only),
                };
                (0..line.copies).for_each(|_| script.bytes.extend(&text));
                line
            };
            let plain = write(false);
            let last = match spec.requests_per_connection {
                Some(_) => write(true),
                None => plain.clone(),
            };
            script.lines.extend([plain, last]);
            script
                .shares
                .push(script.shares.last().unwrap_or(&0.0) + request.weight);
        }
        script
    }

    /// Draws a request by weight, and gives its index in `lines`.
    #[inline]
    pub fn pick(&self, random: &mut Xoshiro256PlusPlus, last: bool) -> usize {
        let request = match self.shares.as_slice() {
            [] | [_] => 0,
            [shares @ .., total] => {
                let draw = random.random::<f64>() * total;
                shares.partition_point(|&share| share <= draw)
            }
        };
        2 * request + usize::from(last)
    }
}
