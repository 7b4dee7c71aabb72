//! Collects a body that is chunked, or that did not arrive with its head.

use crate::head::{BODY_TOO_LARGE, Framing, Refusal};
use crate::memory::Reservation;
use crate::{headers, limits};

const MALFORMED: Refusal = Refusal(400, "the chunked body is malformed");
pub(crate) const OUT_OF_MEMORY: Refusal = Refusal(
    503,
    "unfinished request bodies have used up --upload-memory",
);

/// Gathers a body from its pieces, and removes any chunk framing. It never needs to see a byte
/// twice, so any split of the input costs the same.
pub(crate) struct Collector {
    pub body: Vec<u8>,
    /// A request's share of `--upload-memory`, which covers the capacity of `body`.
    pub reservation: Option<Reservation>,
    expected: Expected,
    /// Framing bytes seen since the last content: those of one size line, or of all the trailers.
    overhead: usize,
}

/// What the next byte of input belongs to. A number is a count of content bytes still to come.
#[derive(Clone, Copy, PartialEq)]
enum Expected {
    /// The content of a body that has a `Content-Length`.
    Whole(usize),
    /// A chunk's size in hex, with the value of the digits so far.
    Size(Option<usize>),
    AfterSize(usize),
    Extension(usize),
    SizeLf(usize),
    Chunk(usize),
    ChunkCr,
    ChunkLf,
    TrailerStart,
    TrailerName,
    TrailerValue,
    TrailerLf,
    LastLf,
    Done,
}

impl Collector {
    pub fn new(framing: Framing, reservation: Option<Reservation>) -> Self {
        let expected = match framing {
            Framing::Length(length) => Expected::Whole(length),
            Framing::Chunked => Expected::Size(None),
        };
        Self {
            body: Vec::new(),
            reservation,
            expected,
            overhead: 0,
        }
    }

    /// Takes what belongs to the body from the front of `input`. Returns whether it is complete.
    pub fn feed(&mut self, input: &mut &[u8]) -> Result<bool, Refusal> {
        while let Some((&byte, rest)) = input
            .split_first()
            .filter(|_| self.expected != Expected::Done)
        {
            self.expected = match self.expected {
                Expected::Whole(left) => self
                    .copy(input, left)?
                    .map_or(Expected::Done, Expected::Whole),
                Expected::Chunk(left) => self
                    .copy(input, left)?
                    .map_or(Expected::ChunkCr, Expected::Chunk),
                _ => {
                    *input = rest;
                    self.frame(byte)?
                }
            };
        }
        Ok(self.expected == Expected::Done)
    }

    /// Copies up to `left` bytes of content. Returns how many are still to come, if any.
    fn copy(&mut self, input: &mut &[u8], left: usize) -> Result<Option<usize>, Refusal> {
        let (taken, rest) = input.split_at(left.min(input.len()));
        let needed = self.body.len() + taken.len();
        if needed > self.body.capacity() {
            let most = match self.expected {
                Expected::Whole(left) => self.body.len() + left,
                _ => limits::BODY,
            };
            // Memory follows the bytes that came, so that a declared length alone claims none.
            let doubled = (2 * self.body.capacity()).clamp(needed, most);
            let mut sizes = [doubled, needed].into_iter();
            let size = sizes.find(|&size| {
                self.reservation
                    .as_mut()
                    .is_none_or(|reservation| reservation.grow_to(size))
            });
            let outgrown = self.body.capacity();
            self.body
                .reserve_exact(size.ok_or(OUT_OF_MEMORY)? - self.body.len());
            if let Some(reservation) = self.reservation.as_ref().filter(|_| outgrown > 0) {
                reservation.note_outgrown(outgrown);
            }
        }
        self.body.extend_from_slice(taken);
        *input = rest;
        self.overhead = 0;
        Ok(Some(left - taken.len()).filter(|&left| left > 0))
    }

    /// Takes one byte of chunk framing, and returns what must follow it.
    fn frame(&mut self, byte: u8) -> Result<Expected, Refusal> {
        use Expected::{
            AfterSize, Chunk, ChunkCr, ChunkLf, Done, Extension, LastLf, Size, SizeLf, TrailerLf,
            TrailerName, TrailerStart, TrailerValue,
        };
        self.overhead += 1;
        if self.overhead > limits::HEAD {
            return Err(Refusal(431, "the trailers are larger than 16 KiB"));
        }
        if self.overhead > limits::CHUNK_LINE
            && matches!(self.expected, Size(_) | AfterSize(_) | Extension(_))
        {
            return Err(Refusal(400, "a chunk's size line is longer than 1 KiB"));
        }
        if let (Size(size), Some(digit)) = (self.expected, char::from(byte).to_digit(16)) {
            let size = size.unwrap_or(0) * 16 + digit as usize;
            return if self.body.len() + size > limits::BODY {
                Err(BODY_TOO_LARGE)
            } else {
                Ok(Size(Some(size)))
            };
        }
        let text = headers::is_value(&[byte]);
        let token = headers::is_token(&[byte]);
        Ok(match (self.expected, byte) {
            (Size(Some(size)) | AfterSize(size), b' ' | b'\t') => AfterSize(size),
            (Size(Some(size)) | AfterSize(size), b';') => Extension(size),
            (Size(Some(size)) | AfterSize(size) | Extension(size), b'\r') => SizeLf(size),
            (Extension(size), _) if text => Extension(size),
            (SizeLf(0) | TrailerLf, b'\n') => TrailerStart,
            (SizeLf(size), b'\n') => Chunk(size),
            (ChunkCr, b'\r') => ChunkLf,
            (ChunkLf, b'\n') => Size(None),
            (TrailerStart, b'\r') => LastLf,
            (TrailerStart | TrailerName, _) if token => TrailerName,
            (TrailerName, b':') => TrailerValue,
            (TrailerValue, b'\r') => TrailerLf,
            (TrailerValue, _) if text => TrailerValue,
            (LastLf, b'\n') => Done,
            _ => return Err(MALFORMED),
        })
    }
}
