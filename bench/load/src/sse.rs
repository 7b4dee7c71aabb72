//! Finds the events in a stream of server-sent events, however its bytes are split.

use crate::publishing::BLANK;

/// Enough of a line for its field's name and a stamp.
const KEPT: usize = "data: ".len() + BLANK.len();

pub struct Scanner {
    /// The start of the current line.
    line: Start,
    /// That of the current event's first `data` line, less the field's name.
    data: Option<Start>,
    /// The last byte was a CR, so an LF now ends no line.
    after_cr: bool,
}

#[derive(Clone, Copy)]
struct Start([u8; KEPT], usize);

impl Start {
    const EMPTY: Self = Self([0; KEPT], 0);

    #[inline]
    fn extend(&mut self, bytes: &[u8]) {
        let count = bytes.len().min(KEPT - self.1);
        self.0[self.1..][..count].copy_from_slice(&bytes[..count]);
        self.1 += count;
    }

    #[inline]
    fn bytes(&self) -> &[u8] {
        &self.0[..self.1]
    }
}

impl Scanner {
    pub const NEW: Self = Self {
        line: Start::EMPTY,
        data: None,
        after_cr: false,
    };

    /// Calls `event` with the start of each whole event's data.
    #[inline]
    pub fn feed(&mut self, mut input: &[u8], mut event: impl FnMut(&[u8])) {
        while !input.is_empty() {
            if std::mem::take(&mut self.after_cr) && input[0] == b'\n' {
                input = &input[1..];
                continue;
            }
            let Some(end) = memchr::memchr2(b'\n', b'\r', input) else {
                return self.line.extend(input);
            };
            self.line.extend(&input[..end]);
            (self.after_cr, input) = (input[end] == b'\r', &input[end + 1..]);
            match self.line.bytes() {
                [] => self.data.take().iter().for_each(|data| event(data.bytes())),
                [b'd', b'a', b't', b'a', b':', value @ ..] if self.data.is_none() => {
                    let data = self.data.insert(Start::EMPTY);
                    data.extend(value.strip_prefix(b" ").unwrap_or(value));
                }
                _ => {}
            }
            self.line.1 = 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_are_found_at_any_split_and_with_any_line_end() {
        let long = "x".repeat(200);
        let stream = format!(
            ": hi\n\nid: 1\ndata: a\ndata: b\n\ndata:c\r\n\r\nevent: e\rdata: {long}\r\rdata: cut\n"
        );
        for piece in 1..stream.len() {
            let (mut scanner, mut events) = (Scanner::NEW, Vec::new());
            for bytes in stream.as_bytes().chunks(piece) {
                scanner.feed(bytes, |data| {
                    events.push(String::from_utf8_lossy(data).into_owned())
                });
            }
            assert_eq!(events, ["a", "c", &long[..BLANK.len()]]);
        }
    }
}
