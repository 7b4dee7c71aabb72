//! A profile as a flame graph that can be zoomed and searched.

use ioduel_results::{CellView, Profile, Unit, format};
use maud::{Markup, html};

use crate::profile;

/// One box of the graph: a function, as called along one path.
#[derive(Debug, PartialEq)]
struct Frame<'a> {
    name: &'a str,
    depth: usize,
    /// The number of samples to its left.
    start: u64,
    samples: u64,
}

/// Every frame, each before those that it calls. None is left out for being narrow, since a search
/// must count a function that is scattered in many small pieces.
fn frames(profile: &Profile) -> Vec<Frame<'_>> {
    let stacks = profile.stacks.iter();
    let stacks = stacks.map(|(stack, &samples)| (stack.split(';').collect::<Vec<_>>(), samples));
    let mut stacks = stacks.into_iter().collect::<Vec<_>>();
    stacks.sort();
    let mut frames: Vec<Frame<'_>> = Vec::new();
    // The indexes in `frames` of the latest stack's frames, outermost first.
    let mut path: Vec<usize> = Vec::new();
    let mut start = 0u64;
    for (names, samples) in stacks {
        let common = path.iter().zip(&names);
        let common = common.take_while(|&(&index, &name)| frames[index].name == name);
        path.truncate(common.count());
        for (depth, name) in names.into_iter().enumerate().skip(path.len()) {
            path.push(frames.len());
            frames.push(Frame {
                name,
                depth,
                start,
                samples: 0,
            });
        }
        let end = start.saturating_add(samples);
        for &index in &path {
            frames[index].samples = end - frames[index].start;
        }
        start = end;
    }
    frames
}

pub fn draw(entry: CellView<'_>, profile: &Profile) -> Markup {
    let frames = frames(profile);
    let total = frames
        .iter()
        .map(|frame| frame.start + frame.samples)
        .max()
        .unwrap_or(0);
    let rows = frames
        .iter()
        .map(|frame| frame.depth + 1)
        .max()
        .unwrap_or(0);
    let micros = profile::micros(entry, 100.0);
    let whole = micros.map_or_else(String::new, |micros| {
        format!(
            " The whole profile is {} per request.",
            format::value(micros, Unit::Micros)
        )
    });
    let note = format!(
        "Each box is a function, as wide as its time, below the one that called it. The kernel's \
         are blue. Click a box to enlarge it, and a top box to go back.{whole}"
    );
    html! {
        p.note { (note) }
        div.flame data-samples=(total) data-micros=[micros] {
            div.readout.scripted {
                input type="search" placeholder="Search, as in tcp_|ip_" aria-label="Search the functions";
                output.found {}
                output.pointed {}
            }
            div.frames style={ "--from:0;--span:" (total) ";--rows:" (rows) } {
                @for Frame { name, depth, start, samples } in frames {
                    @let kernel = name.strip_suffix("_[k]");
                    i.kernel[kernel.is_some()] style={ "--d:" (depth) ";--x:" (start) ";--n:" (samples) } {
                        (kernel.unwrap_or(name))
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stacks_share_the_frames_that_they_have_in_common() {
        // As text, `a::b` sorts between `a` and `a;c`.
        let profile = Profile::from_folded("m;a 1\nm;a::b 2\nm;a;c 4\n");
        let frames = frames(&profile).into_iter();
        let frames = frames.map(|frame| (frame.name, frame.depth, frame.start, frame.samples));
        let expected = [
            ("m", 0, 0, 7),
            ("a", 1, 0, 5),
            ("c", 2, 1, 4),
            ("a::b", 1, 5, 2),
        ];
        assert_eq!(frames.into_iter().collect::<Vec<_>>(), expected);
    }
}
