//! What a generator's threads share about the events that they publish.
//!
//! Each publish starts with a *stamp*: the generator's token, the number of the connection that
//! sends it, that connection's count of earlier publishes, and when it was due. One connection's
//! publishes are sent in order, so every subscriber must get them in that order.

use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use crate::Nanos;

/// The placeholder in a request's body that a stamp overwrites.
pub const BLANK: &[u8] = b"--------.-----.--------.-------------- ";

/// The state of publishing that all of a generator's threads share.
pub struct Publishing {
    /// Tells this generator's events from anyone else's.
    pub token: u32,
    /// Publishes that were answered with a 2xx, which every subscriber is owed.
    pub accepted: AtomicU64,
    /// The threads whose turn has not ended.
    pub publishers: AtomicUsize,
}

impl Publishing {
    pub fn new() -> Self {
        Self {
            token: RandomState::new().hash_one(()) as u32,
            accepted: AtomicU64::new(0),
            publishers: AtomicUsize::new(0),
        }
    }
}

/// Identifies one published event. It is written in hexadecimal at the start of the body.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct EventStamp {
    /// The token of the generator that published it.
    pub token: u32,
    /// The number of the connection that sent it, among all of that generator's.
    pub publisher: usize,
    /// How many events that connection had published before.
    pub number: u32,
    /// When the publish was due, on that generator's clock.
    pub due: Nanos,
}

impl EventStamp {
    /// Its length in bytes, without the space that follows it.
    pub const LENGTH: usize = BLANK.len() - 1;

    /// Overwrites a [`BLANK`] at the start of `place`.
    pub fn write(&self, mut place: &mut [u8]) {
        let Self {
            token,
            publisher,
            number,
            due,
        } = self;
        let _ = write!(place, "{token:08x}.{publisher:05x}.{number:08x}.{due:014x}");
    }

    /// The first stamp in `data`.
    #[inline]
    pub fn find(data: &[u8]) -> Option<Self> {
        // The first dot follows the eight digits of the token.
        let starts = memchr::memchr_iter(b'.', data).filter_map(|dot| dot.checked_sub(8));
        starts
            .filter_map(|start| data.get(start..start + Self::LENGTH))
            .find_map(Self::parse)
    }

    #[inline]
    fn parse(stamp: &[u8]) -> Option<Self> {
        if [stamp[14], stamp[23]] != *b".." {
            return None;
        }
        let hex = |digits: &[u8]| {
            let mut digits = digits.iter().map(|&digit| char::from(digit).to_digit(16));
            digits.try_fold(0u64, |sum, digit| Some(sum << 4 | u64::from(digit?)))
        };
        Some(Self {
            token: hex(&stamp[..8])? as u32,
            publisher: hex(&stamp[9..14])? as usize,
            number: hex(&stamp[15..23])? as u32,
            due: hex(&stamp[24..])?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stamp_fills_its_blank_and_reads_back() {
        let stamp = EventStamp {
            token: u32::MAX,
            publisher: 999_999,
            number: 7,
            due: 1 << 50,
        };
        let mut place = [BLANK, b"body"].concat();
        assert_eq!(EventStamp::find(&place), None);
        stamp.write(&mut place);
        assert!(place.ends_with(b"0 body"));
        assert_eq!(EventStamp::find(&place), Some(stamp));
    }
}
