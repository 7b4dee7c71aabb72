//! The load generator's parser finds the same replies however the bytes are split, and
//! whether it reads their content or skips it.
#![no_main]

use ioduel_load::reply::{CompleteReply, Fault, Parser};

fn parse(
    stream: &[u8],
    piece: usize,
    is_head: bool,
    skip: bool,
) -> Vec<Result<CompleteReply, Fault>> {
    let (mut parser, mut replies) = (Parser::default(), Vec::new());
    for mut input in stream.chunks(piece) {
        while !input.is_empty() {
            let count = parser.skippable().min(input.len() as u64);
            let outcome = if skip && count > 0 {
                input = &input[count as usize..];
                Ok(parser.skip(count))
            } else {
                parser.feed(&mut input, is_head, |_| {})
            };
            replies.extend(outcome.transpose());
            if outcome.is_err() {
                return replies;
            }
        }
    }
    replies.extend(parser.end_of_stream().map(Ok));
    replies
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [choice, stream @ ..] = data else { return };
    let (is_head, skip, piece) = (
        choice & 1 != 0,
        choice & 2 != 0,
        usize::from(choice >> 2) + 1,
    );
    let whole = parse(stream, usize::MAX, is_head, false);
    assert_eq!(whole, parse(stream, piece, is_head, skip));
    let content: u64 = whole.iter().flatten().map(|reply| reply.length).sum();
    assert!(content <= stream.len() as u64);
});
