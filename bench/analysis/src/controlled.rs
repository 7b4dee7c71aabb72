//! Whether two entries differ in one thing, by the settings that were in effect.

use std::collections::BTreeSet;

use ioduel_results::{Cell, Program, Workload};

/// Whether `a` and `b` are entries of one model, or of a model and its twin, and differ in just one
/// of these: the model, the build, or an option that affects this workload.
pub fn differ_in_one_thing(workload: &Workload, a: &Cell, b: &Cell) -> bool {
    let (
        Program::Model {
            build: our_build, ..
        },
        Program::Model {
            build: their_build, ..
        },
    ) = (&a.program, &b.program)
    else {
        return false;
    };
    let leads_to = |from: &Cell, to: &Cell| {
        let twin = from
            .traits
            .as_ref()
            .and_then(|traits| traits.twin.as_deref());
        [from.program.model_name(), twin].contains(&to.program.model_name())
    };
    if !leads_to(a, b) && !leads_to(b, a) {
        return false;
    }
    let affects_workload = |key: &&str| match *key {
        "files" => workload.uses_files,
        "writes" | "commit" => workload.uses_log,
        "reads" => workload.reads_per_request.is_some(),
        _ => true,
    };
    // Two models may have different defaults for files and the log. Their other settings follow
    // from the model and from what was asked for.
    let asked = a
        .program
        .options()
        .chain(b.program.options())
        .map(|(key, _)| key);
    let keys: BTreeSet<_> = asked
        .chain(["files", "reads", "writes", "commit"])
        .filter(affects_workload)
        .collect();
    let options = keys
        .into_iter()
        .filter(|key| in_effect(a, key) != in_effect(b, key));
    let others = [
        a.program.model_name() != b.program.model_name(),
        our_build != their_build,
    ];
    options.count() + others.into_iter().filter(|&differs| differs).count() == 1
}

/// An option's value as the server announced it; failing that, as it was asked for.
fn in_effect<'a>(cell: &'a Cell, key: &str) -> Option<&'a str> {
    let asked = cell.program.options().find(|(name, _)| *name == key);
    // A model with no `writes` option writes on its worker.
    let implied = (key == "writes").then_some("inline");
    cell.setting(key)
        .or(asked.map(|(_, value)| value))
        .or(implied)
}
