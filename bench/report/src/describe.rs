//! What was run, and where, in words.

use ioduel_results::{Cell, Contention, Facts, Family, Program, Results, Side, Unit, Workload};
use serde_json::Value;

use crate::format::{self, printable};

pub fn title(results: &Results) -> String {
    format!("ioduel: {}, {}", results.scenario.name, results.started)
}

pub fn heading(workload: &Workload) -> String {
    if workload.part.is_empty() {
        workload.title.clone()
    } else {
        format!("{}: {}", workload.part, workload.title)
    }
}

pub fn cell_title(results: &Results, cell: &Cell) -> String {
    let workload = results
        .points
        .iter()
        .find(|workload| workload.point == cell.point);
    printable(&format!(
        "{}: {}",
        cell.model,
        workload.map_or("", |workload| &workload.title)
    ))
}

/// What was measured, for someone who has never heard of ioduel.
pub fn method(results: &Results) -> String {
    let labels = format::distinct(results.cells.iter().map(|cell| &cell.model));
    let all_ours = results
        .cells
        .iter()
        .all(|cell| cell.family != Family::External);
    let what = match labels.len() {
        0 => return "No server was measured.".to_owned(),
        1 => "One HTTP server was measured under load.".to_owned(),
        count if all_ours => format!(
            "{count} HTTP servers that share one handler, and differ in how they wait for I/O, took turns under the same load."
        ),
        count => format!("{count} HTTP servers took turns under the same load."),
    };
    let tls = tls(results);
    format!("{what}{tls} A range in brackets holds the true figure with 95% confidence.")
}

/// A sentence to follow another, if all who spoke TLS negotiated the same.
pub fn tls(results: &Results) -> String {
    match format::distinct(results.cells.iter().filter_map(|cell| cell.tls.as_ref()))[..] {
        [agreed] => format!(" Where the servers spoke TLS, it was {agreed}."),
        _ => String::new(),
    }
}

/// Each label with what it stands for, in the order of their first appearance.
pub fn entries(results: &Results) -> Vec<String> {
    let labels = format::distinct(results.shown_cells().map(|(_, cell)| &cell.model));
    let first = |label: &String| results.cells.iter().find(|cell| cell.model == *label);
    labels
        .into_iter()
        .filter_map(first)
        .map(|cell| labelled(results, cell))
        .collect()
}

/// `LABEL: what it is`
pub fn labelled(results: &Results, cell: &Cell) -> String {
    format!("{}: {}", cell.model, entry(results, cell))
}

/// What an entry is, with the options that set it apart from the run's others.
pub fn entry(results: &Results, cell: &Cell) -> String {
    let Program::Model { model, build } = &cell.program else {
        return "an external server".to_owned();
    };
    let what = match cell.program.model_name().unwrap_or_default() {
        "tokio" => "Rust's usual async runtime, on epoll",
        "tokio-local" => "tokio with a thread per core, on epoll",
        "smol" => "small async runtime, on epoll",
        "tokio-uring" => "tokio's runtime for io_uring",
        "glommio" => "thread-per-core runtime; waits with io_uring",
        "monoio" | "compio" => "thread-per-core runtime, on io_uring",
        "monoio-epoll" | "compio-epoll" => "thread-per-core runtime, on epoll",
        "uring" => "hand-written loop on io_uring, no runtime",
        call if cell.is_hand_written() => &format!("hand-written loop on {call}, no runtime"),
        "threads" => "a blocking thread for each connection",
        "prefork" => "a blocking process for each connection",
        _ => cell
            .traits
            .as_ref()
            .and_then(|traits| traits.mechanism.as_deref())
            .unwrap_or(model),
    };
    // Where one entry chooses how it accepts, reads or writes, the others' defaults are choices too.
    let asked = results.cells.iter().flat_map(|cell| cell.program.options());
    let shared = asked
        .map(|(key, _)| key)
        .filter(|key| ["accept", "files", "reads", "writes", "commit"].contains(key));
    let defaults = shared.filter_map(|key| Some((key, cell.setting(key)?)));
    let defaults = defaults.filter(|(key, _)| cell.program.options().all(|(own, _)| own != *key));
    let options = format::distinct(
        cell.program
            .options()
            .chain(defaults)
            .map(|choice| option(cell, choice)),
    );
    let name = cell
        .program
        .model_name()
        .filter(|name| !cell.model.starts_with(name) && !cell.is_hand_written());
    let what = name.map_or(what.to_owned(), |name| format!("{name}, {what}"));
    let build = build.as_ref().map(|_| "another build".to_owned());
    [what]
        .into_iter()
        .chain(options)
        .chain(build)
        .collect::<Vec<_>>()
        .join("; ")
}

/// What an option's value means. One that this release does not know is shown as it was written.
fn option(cell: &Cell, (key, value): (&str, &str)) -> String {
    let on_ring = cell.uses_ring();
    let words = match (key, value) {
        ("trigger", "level") => "level-triggered",
        ("trigger", "edge") => "edge-triggered",
        ("accept", "reuseport") => "a listener per worker",
        ("accept", "herd") => "a connection wakes every worker",
        ("accept", "exclusive") => "a connection wakes one worker",
        ("accept", "lock") => "accepts under a lock",
        ("defer-accept", "on") => "accepts only once data has come",
        ("multishot", "off") => "submits each accept and receive anew",
        ("buffers", "off") => "a receive buffer for each connection",
        ("direct", "off") => "ordinary descriptors",
        ("sqpoll", "on") => "a kernel thread polls for submissions",
        ("taskrun", "coop") => "completions run at the next system call",
        ("taskrun", "interrupt") => "completions interrupt the worker",
        ("files", "offload") if on_ring => "reads files through the ring",
        ("files", "offload") => "reads files on a thread pool",
        ("files", "inline") => "reads files on the worker",
        ("files", "cached") => "keeps files open",
        ("files", "sendfile") => "sends files with sendfile",
        ("files", "splice") => "sends files with splice",
        ("reads", "offload") if on_ring => "reads through the ring",
        ("reads", "offload") => "reads on a thread pool",
        ("reads", "inline") => "reads on the worker",
        ("writes", "offload") if on_ring => "writes through the ring",
        ("writes", "offload") => "writes on a thread pool",
        ("writes", "inline") => "writes on the worker",
        ("commit", "group") => "one sync for all who wait",
        ("commit", "each") => "a sync for each record",
        ("tuning", "stock") => "the runtime's own defaults",
        _ => return format!("{key}={value}"),
    };
    words.to_owned()
}

pub fn fact<'a>(facts: &'a Facts, name: &str) -> Option<&'a str> {
    facts.get(name)?.as_deref()
}

/// The CPU's name, with the numbers that tell apart the generations which a cloud sells under one
/// name.
pub fn cpu(facts: &Facts) -> String {
    let name = fact(facts, "cpu").unwrap_or("An unknown CPU");
    match fact(facts, "cpu_family").zip(fact(facts, "cpu_model")) {
        Some((family, model)) => format!("{name} (family {family}, model {model})"),
        None => name.to_owned(),
    }
}

pub fn machine(results: &Results) -> String {
    let known = |facts, name| fact(facts, name).unwrap_or("unknown");
    let facts = &results.environment.facts;
    let server = |name| known(facts, name);
    let loads = results
        .environment
        .load_hosts
        .iter()
        .map(|facts| match server("network") {
            "loopback" => format!("CPU {}", known(facts, "used_cpus")),
            _ => format!(
                "CPU {} of {}",
                known(facts, "used_cpus"),
                known(facts, "host")
            ),
        });
    let upstream = match (fact(facts, "upstream_cpus"), fact(facts, "upstream_host")) {
        (None, _) => String::new(),
        (Some(cpus), None) => format!("upstream on CPU {cpus}, "),
        (Some(cpus), Some(host)) => format!("upstream on CPU {cpus} of {host}, "),
    };
    let price = results.machine.map_or_else(String::new, |machine| {
        format!(
            " An empty system call takes {}.",
            format::value(machine.syscall_ns / 1e3, Unit::Micros)
        )
    });
    format!(
        "{}, {} {}CPUs, Linux {}. Servers on CPU {}, load on {}, {upstream}{}.{price}",
        cpu(facts),
        server("cpus"),
        if server("virtual_machine") == "true" {
            "virtual "
        } else {
            ""
        },
        server("kernel"),
        server("used_cpus"),
        format::list(&loads.collect::<Vec<_>>()),
        server("network"),
    )
}

/// What else was measured of the machine.
pub fn prices(results: &Results) -> Option<String> {
    let machine = results.machine?;
    let micros = |nanos: f64| format::value(nanos / 1e3, Unit::Micros);
    let cores = machine.core_to_core_ns.map_or_else(String::new, |nanos| {
        format!(", and a round trip between two cores {}", micros(nanos))
    });
    Some(format!(
        "Before the run, an empty system call took {}{cores}. Stalls, in which the machine runs nothing of ours, took {} of the server's core.",
        micros(machine.syscall_ns),
        format::share(machine.stalled_share)
    ))
}

/// As a clause: `other work took 45% of the load generator's CPUs`.
pub fn contention(contention: Contention) -> String {
    let named = |side| match side {
        Side::Server => "the server",
        Side::Load => "the load generator",
    };
    match contention {
        Contention::OtherWork { side, share } => format!(
            "other work took {} of {}'s CPU time",
            format::share(share),
            named(side)
        ),
        Contention::Hypervisor { side, share } => format!(
            "work outside this virtual machine took {} of {}'s CPU time",
            format::share(share),
            named(side)
        ),
        Contention::Quota { side, share } => format!(
            "a CPU quota stopped {} for {} of the time",
            named(side),
            format::share(share)
        ),
    }
}

/// The command that repeats the run: with its seed, and into a new folder.
pub fn command(results: &Results) -> String {
    let (mut words, mut given) = (vec!["ioduel".to_owned()], results.command.iter().skip(1));
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_=,.:/@%".contains(c);
    while let Some(word) = given.next() {
        match word.as_str() {
            "--out" | "--seed" => _ = given.next(),
            _ if word.starts_with("--out=") || word.starts_with("--seed=") => {}
            _ if !word.is_empty() && word.chars().all(plain) => words.push(word.clone()),
            _ => words.extend(shlex::try_quote(word).ok().map(String::from)),
        }
    }
    if words.len() == 1 {
        words.push("compare".to_owned());
    }
    format!("{} --seed {}", words.join(" "), results.seed)
}

/// The scenario as it was run, seed included: a file for `ioduel compare`.
pub fn scenario_toml(results: &Results) -> String {
    let mut scenario = results.scenario.clone();
    scenario
        .settings
        .insert("seed".to_owned(), results.seed.into());
    let mut value = serde_json::to_value(scenario).expect("a scenario's keys are strings");
    prune(&mut value);
    toml::to_string(&value).expect("TOML lacks nothing of JSON but null")
}

/// Leaves out what is not set.
fn prune(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|key, value| match key.as_str() {
                "part" if value.as_array().is_some_and(Vec::is_empty) => false,
                "name" if value == "" => false,
                _ => !value.is_null(),
            });
            fields.values_mut().for_each(prune);
        }
        Value::Array(items) => {
            items.retain(|item| !item.is_null());
            items.iter_mut().for_each(prune);
        }
        _ => {}
    }
}
