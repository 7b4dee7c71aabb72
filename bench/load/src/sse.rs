//! Finds the stamped events in a stream of server-sent events, however its bytes are split.
//!
//! An event without a stamp, such as a server's `ping`, is no delivery. A stamp may lie anywhere in an
//! event's data, since many servers wrap what was published in JSON.

use crate::publishing::EventStamp;

/// Enough of a line for a byte-order mark and `data:`.
const FIELD_BYTES: usize = 8;

/// An incremental parser of one subscriber's event stream, which keeps only the stamps.
#[derive(Default)]
pub struct EventScanner {
    /// The first bytes of the current line, and how many there are so far.
    field: [u8; FIELD_BYTES],
    field_length: usize,
    /// The end of an unfinished line, in which a stamp may have begun.
    tail: Vec<u8>,
    /// The first stamp in the current event's data.
    stamp: Option<EventStamp>,
    /// Whether the last byte was a CR, so that an LF now ends no line.
    after_cr: bool,
}

impl EventScanner {
    /// Calls `deliver` at the end of each event that has a stamp.
    #[inline]
    pub fn feed(&mut self, mut input: &[u8], mut deliver: impl FnMut(EventStamp)) {
        while !input.is_empty() {
            if std::mem::take(&mut self.after_cr) && input[0] == b'\n' {
                input = &input[1..];
                continue;
            }
            let Some(end) = memchr::memchr2(b'\n', b'\r', input) else {
                self.extend_line(input);
                self.tail
                    .extend(&input[input.len().saturating_sub(EventStamp::LENGTH)..]);
                self.tail
                    .drain(..self.tail.len().saturating_sub(EventStamp::LENGTH));
                return;
            };
            if end > 0 {
                self.extend_line(&input[..end]);
            } else if self.field_length == 0
                && let Some(stamp) = self.stamp.take()
            {
                deliver(stamp);
            }
            self.field_length = 0;
            self.tail.clear();
            (self.after_cr, input) = (input[end] == b'\r', &input[end + 1..]);
        }
    }

    #[inline]
    fn extend_line(&mut self, bytes: &[u8]) {
        let count = bytes.len().min(FIELD_BYTES - self.field_length);
        self.field[self.field_length..][..count].copy_from_slice(&bytes[..count]);
        self.field_length += count;
        let field = &self.field[..self.field_length];
        let is_data = field.starts_with(b"data:") || field == "\u{feff}data:".as_bytes();
        if self.stamp.is_some() || !is_data {
            return;
        }
        if !self.tail.is_empty() {
            let head = &bytes[..bytes.len().min(EventStamp::LENGTH)];
            self.stamp = EventStamp::find(&[&self.tail, head].concat());
        }
        self.stamp = self.stamp.or_else(|| EventStamp::find(bytes));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stamped_events_are_found_at_any_split_and_with_any_line_end() {
        let [a, b, c, d, no] =
            [1, 2, 3, 4, 9].map(|number| format!("0000000a.00000.{number:08}.00000000000000"));
        let long = "x.".repeat(100);
        let stream = format!(
            "\u{feff}data: {a}\n\n: {no}\n\nevent: ping\ndata: 1.2.3\n\nid: {no}\ndata:{b}\r\n\r\n\
             data: {{\ndata: \"text\": \"{c}\"}}\ndata: {no}\n\nevent: e\rdata: {long}{d}\r\rdata: {no}\n"
        );
        for piece in 1..stream.len() {
            let (mut scanner, mut numbers) = (EventScanner::default(), Vec::new());
            for bytes in stream.as_bytes().chunks(piece) {
                scanner.feed(bytes, |stamp| numbers.push(stamp.number));
            }
            assert_eq!(numbers, [1, 2, 3, 4], "in pieces of {piece}");
        }
    }
}
