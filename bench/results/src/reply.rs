//! What an entry answers, and how far the entries' answers must agree.

use std::str::FromStr;

use serde::de::{IntoDeserializer, value};
use serde::{Deserialize, Serialize};

/// The most distinct bodies that a sample keeps. More would only confirm that they vary.
const KEPT_BODIES: usize = 4;

/// What an entry answered to one kind of request, off the clock.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Reply {
    pub status: u16,
    /// The content's length; 0 if it varied.
    pub length: u64,
    /// CRC-32 of the content; 0 if that varied.
    pub checksum: u32,
    /// Always `null`, since nothing of a reply's content is stored. Older files quote a refusal here.
    #[serde(skip_deserializing)]
    pub complaint: (),
    /// A summary of all the fetched replies. Older files have none, and there an empty body cannot
    /// be told from one that varied.
    #[serde(default)]
    pub sample: Option<Sample>,
}

/// A summary of all the replies that were fetched for one kind of request.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Sample {
    /// The request's method and path.
    pub request: String,
    pub lengths: Lengths,
    /// The first few distinct bodies, and how often each came.
    pub bodies: Vec<(Body, u64)>,
}

/// The count, total and extremes of the lengths of some bodies, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct Lengths {
    pub count: u64,
    pub total: u64,
    pub shortest: u64,
    pub longest: u64,
}

/// A fingerprint of a reply's body, by which two bodies are compared.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[expect(clippy::manual_non_exhaustive, reason = "the last field is serialized")]
pub struct Body {
    pub length: u64,
    /// The CRC-32 of the whole body.
    pub checksum: u32,
    /// Always `null`. Older files have the body's first bytes here.
    #[serde(skip_deserializing)]
    start: (),
}

impl Body {
    pub fn new(length: u64, checksum: u32) -> Self {
        Self {
            length,
            checksum,
            start: (),
        }
    }
}

impl Reply {
    pub fn new(request: String, status: u16, body: Body) -> Self {
        let length = body.length;
        Self {
            status,
            length,
            checksum: body.checksum,
            complaint: (),
            sample: Some(Sample {
                request,
                lengths: Lengths {
                    count: 1,
                    total: length,
                    shortest: length,
                    longest: length,
                },
                bodies: vec![(body, 1)],
            }),
        }
    }

    /// Whether a body that has not been seen yet would be listed.
    pub fn has_room(&self) -> bool {
        (self.sample.as_ref()).is_some_and(|sample| sample.bodies.len() < KEPT_BODIES)
    }

    /// Takes in another reply to the same request.
    pub fn add(&mut self, body: Body) {
        if body.length != self.length {
            self.length = 0;
        }
        if body.checksum != self.checksum {
            self.checksum = 0;
        }
        let Some(Sample {
            lengths, bodies, ..
        }) = &mut self.sample
        else {
            return;
        };
        lengths.count += 1;
        lengths.total += body.length;
        lengths.shortest = lengths.shortest.min(body.length);
        lengths.longest = lengths.longest.max(body.length);
        if let Some((_, count)) = bodies.iter_mut().find(|(known, _)| *known == body) {
            *count += 1;
        } else if bodies.len() < KEPT_BODIES {
            bodies.push((body, 1));
        }
    }
}

impl Sample {
    /// The body, if it was always the same.
    pub fn steady(&self) -> Option<&Body> {
        match self.bodies.as_slice() {
            [(body, _)] => Some(body),
            _ => None,
        }
    }

    /// The body that came at least three times in four, if any did, and how often it came.
    pub fn usual(&self) -> Option<(Body, u64)> {
        let mut bodies = self.bodies.iter().copied();
        bodies.find(|(_, count)| *count as f64 >= 0.75 * self.lengths.count as f64)
    }
}

/// The bodies that were read under load, and how many differed from the one that came with no load.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct CheckedBodies {
    pub checked: u64,
    pub wrong: u64,
}

impl CheckedBodies {
    pub fn and(self, other: Self) -> Self {
        Self {
            checked: self.checked.saturating_add(other.checked),
            wrong: self.wrong.saturating_add(other.wrong),
        }
    }
}

/// What the entries' replies must agree in.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Check {
    Body,
    Length,
    Status,
}

impl FromStr for Check {
    type Err = value::Error;

    fn from_str(name: &str) -> Result<Self, value::Error> {
        Self::deserialize(name.into_deserializer())
    }
}
