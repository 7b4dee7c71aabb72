//! Collects a body that is chunked, or that did not arrive with its head.

use crate::head::{BODY_TOO_LARGE, Framing, Refusal};
use crate::upload_memory::Claim;
use crate::{headers, limits};

const MALFORMED: Refusal = Refusal(400, "the chunked body is malformed");
const OUT_OF_MEMORY: Refusal = Refusal(
    503,
    "unfinished request bodies have used up --upload-memory",
);

/// Never needs to see a byte twice, so any split of the input costs the same.
pub(crate) struct Collector {
    pub body: Vec<u8>,
    /// For a request, covers the capacity of `body`.
    pub claim: Option<Claim>,
    place: Place,
    /// Bytes of the current size line, or of all the trailers.
    overhead: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Whole(usize),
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
    pub fn new(framing: Framing, claim: Option<Claim>) -> Self {
        let place = match framing {
            Framing::Length(length) => Place::Whole(length),
            Framing::Chunked => Place::Size(None),
        };
        Self {
            body: Vec::new(),
            claim,
            place,
            overhead: 0,
        }
    }

    /// Takes what belongs to the body from the front of `input`. Returns whether it is complete.
    pub fn feed(&mut self, input: &mut &[u8]) -> Result<bool, Refusal> {
        while let Some((&byte, rest)) = input.split_first().filter(|_| self.place != Place::Done) {
            self.place = match self.place {
                Place::Whole(left) => self.copy(input, left)?.map_or(Place::Done, Place::Whole),
                Place::Chunk(left) => self.copy(input, left)?.map_or(Place::ChunkCr, Place::Chunk),
                _ => {
                    *input = rest;
                    self.frame(byte)?
                }
            };
        }
        Ok(self.place == Place::Done)
    }

    /// Returns how many bytes are still to come, if any.
    fn copy(&mut self, input: &mut &[u8], left: usize) -> Result<Option<usize>, Refusal> {
        let (taken, rest) = input.split_at(left.min(input.len()));
        let needed = self.body.len() + taken.len();
        if needed > self.body.capacity() {
            let most = match self.place {
                Place::Whole(left) => self.body.len() + left,
                _ => limits::BODY,
            };
            // Memory follows the bytes that came, so that a declared length alone claims none.
            let doubled = (2 * self.body.capacity()).clamp(needed, most);
            let mut sizes = [doubled, needed].into_iter();
            let size =
                sizes.find(|&size| self.claim.as_mut().is_none_or(|claim| claim.grow_to(size)));
            self.body
                .reserve_exact(size.ok_or(OUT_OF_MEMORY)? - self.body.len());
        }
        self.body.extend_from_slice(taken);
        *input = rest;
        self.overhead = 0;
        Ok(Some(left - taken.len()).filter(|&left| left > 0))
    }

    fn frame(&mut self, byte: u8) -> Result<Place, Refusal> {
        use Place::*;
        self.overhead += 1;
        if self.overhead > limits::HEAD {
            return Err(Refusal(431, "the trailers are larger than 16 KiB"));
        }
        if self.overhead > limits::CHUNK_LINE
            && matches!(self.place, Size(_) | AfterSize(_) | Extension(_))
        {
            return Err(Refusal(400, "a chunk's size line is longer than 1 KiB"));
        }
        if let (Size(size), Some(digit)) = (self.place, char::from(byte).to_digit(16)) {
            let size = size.unwrap_or(0) * 16 + digit as usize;
            return if self.body.len() + size > limits::BODY {
                Err(BODY_TOO_LARGE)
            } else {
                Ok(Size(Some(size)))
            };
        }
        let text = headers::is_value(&[byte]);
        let token = headers::is_token(&[byte]);
        Ok(match (self.place, byte) {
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
