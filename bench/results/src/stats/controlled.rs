//! Whether two entries differ in one thing, by the settings that were in effect.

use std::collections::BTreeSet;

use crate::{Cell, Program};

/// `a` and `b` are entries of one model, or of a model and its twin.
pub fn differ_in_one_thing(a: &Cell, b: &Cell) -> bool {
    let (
        Program::Model {
            model: ours,
            build: our_build,
        },
        Program::Model {
            model: theirs,
            build: their_build,
        },
    ) = (&a.program, &b.program)
    else {
        return false;
    };
    // Only what either asked for: the other settings follow from the model and from those.
    let asked: BTreeSet<_> = pairs(ours, ':')
        .chain(pairs(theirs, ':'))
        .map(|(key, _)| key)
        .collect();
    let options = asked
        .into_iter()
        .filter(|key| in_effect(a, ours, key) != in_effect(b, theirs, key));
    let others = [
        a.program.model_name() != b.program.model_name(),
        our_build != their_build,
    ];
    options.count() + others.into_iter().filter(|&differs| differs).count() == 1
}

fn pairs(text: &str, separator: char) -> impl Iterator<Item = (&str, &str)> {
    text.split(separator)
        .filter_map(|word| word.split_once('='))
}

/// As the server reported it; failing that, as it was asked for.
fn in_effect<'a>(cell: &'a Cell, model: &'a str, key: &str) -> Option<&'a str> {
    let reported = pairs(cell.settings.as_deref().unwrap_or_default(), ' ');
    reported
        .chain(pairs(model, ':'))
        .find(|(name, _)| *name == key)
        .map(|(_, value)| value)
}
