//! What was run, and where, in words.

use ioduel_results::{Cell, Facts, Program, Results, Scenario, Unit, format, naming};
use serde_json::Value;

pub fn title(results: &Results) -> String {
    format!(
        "ioduel: {}, {}",
        results.plan.scenario.name, results.plan.started
    )
}

/// What was measured, for someone who has never heard of ioduel.
pub fn method(results: &Results) -> String {
    let measured = || results.cells().filter(|entry| entry.is_measured());
    let what = match format::distinct(measured().map(|entry| entry.label())).len() {
        0 => return "No server was measured.".to_owned(),
        1 => "One HTTP server was measured under load.".to_owned(),
        count if measured().all(|entry| !entry.cell.is_external()) => format!(
            "{count} HTTP servers that share one handler, and differ in how they wait for I/O, took turns under the same load."
        ),
        count => format!("{count} HTTP servers took turns under the same load."),
    };
    match format::distinct(measured().filter_map(|entry| entry.cell.tls.as_ref()))[..] {
        [agreed] => format!("{what} Where they spoke TLS, it was {agreed}."),
        _ => what,
    }
}

/// `At full load: its workload.`, for each column whose table's title lacks some of that workload.
pub fn workloads(results: &Results) -> Vec<String> {
    let tables = results.analysis.answer.tables.iter();
    let columns = tables
        .filter(|table| table.axis.is_none())
        .flat_map(|table| {
            let points = table.columns.iter().map(|column| results.point(column.id));
            points.filter(|point| point.workload.title() != table.workload)
        });
    format::distinct(columns.map(|point| {
        let name = format::capitalised(&naming::series(point));
        format!("{name}: {}.", point.workload.title())
    }))
}

/// `LABEL: what it is.`, for each entry that `is_wanted`.
pub fn entries(results: &Results, is_wanted: impl Fn(&Cell) -> bool) -> Vec<String> {
    let cells = results.cells().map(|entry| entry.cell);
    let mut cells: Vec<_> = cells
        .filter(|cell| cell.unavailable.is_none() && is_wanted(cell))
        .collect();
    let mut seen = std::collections::BTreeSet::new();
    cells.retain(|cell| seen.insert(&cell.label));
    let line = |cell: &Cell| format!("{}: {}.", cell.label, entry(results, cell));
    cells.into_iter().map(line).collect()
}

/// Whether a reader could not tell from the entry's label what it is.
pub fn needs_description(cell: &Cell) -> bool {
    match &cell.program {
        Program::Model { model, .. } => cell.is_control() || *model != cell.label,
        Program::External { .. } => false,
    }
}

/// What an entry is, with the options that set it apart from the run's others.
pub fn entry(results: &Results, cell: &Cell) -> String {
    let Program::Model { model, build } = &cell.program else {
        return "an external server".to_owned();
    };
    let what = match cell.program.model_name().unwrap_or_default() {
        "tokio-local" => "tokio on epoll, with a thread per core",
        "tokio" | "smol" => "work-stealing runtime on epoll",
        "tokio-uring" => "tokio's runtime for io_uring",
        "glommio" => "thread-per-core runtime that waits with io_uring",
        "monoio" | "compio" => "thread-per-core runtime on io_uring",
        "monoio-epoll" | "compio-epoll" => "thread-per-core runtime on epoll",
        "uring" => "hand-written loop on io_uring",
        call if cell.is_hand_written() => &format!("hand-written loop on {call}"),
        "threads" => "a blocking thread for each connection",
        "prefork" => "a blocking process for each connection",
        _ => cell
            .traits
            .as_ref()
            .and_then(|traits| traits.mechanism.as_deref())
            .unwrap_or(model),
    };
    // Where one entry chooses how it accepts, reads or writes, the others' defaults are choices too.
    let asked = results
        .cells()
        .flat_map(|entry| entry.cell.program.options());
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
        .filter(|name| !cell.label.starts_with(name) && !cell.is_hand_written());
    let what = name.map_or(what.to_owned(), |name| format!("{name}, {what}"));
    let build = build.as_ref().map(|_| "another build".to_owned());
    [what]
        .into_iter()
        .chain(options)
        .chain(build)
        .collect::<Vec<_>>()
        .join(", ")
}

/// What an option's value means. One that this release does not know is shown as it was written.
fn option(cell: &Cell, (key, value): (&str, &str)) -> String {
    let uses_ring = cell.uses_ring();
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
        ("files", "offload") if uses_ring => "reads files with io_uring",
        ("files", "offload") => "reads files on a thread pool",
        ("files", "inline") => "reads files on the worker",
        ("files", "cached") => "keeps files open",
        ("files", "sendfile") => "sends files with sendfile",
        ("files", "splice") => "sends files with splice",
        ("reads", "offload") if uses_ring => "reads with io_uring",
        ("reads", "offload") => "reads on a thread pool",
        ("reads", "inline") => "reads on the worker",
        ("writes", "offload") if uses_ring => "writes with io_uring",
        ("writes", "offload") => "writes on a thread pool",
        ("writes", "inline") => "writes on the worker",
        ("commit", "group") => "one sync for all waiting records",
        ("commit", "each") => "a sync for each record",
        ("tuning", "stock") => "the runtime's own defaults",
        _ => return format!("{key}={value}"),
    };
    words.to_owned()
}

fn fact<'a>(facts: &'a Facts, name: &str) -> &'a str {
    facts
        .get(name)
        .and_then(Option::as_deref)
        .unwrap_or("unknown")
}

fn micros(nanos: f64) -> String {
    format::value(nanos / 1e3, Unit::Micros)
}

/// The machine, where each side ran, and the number of rounds.
pub fn machine(results: &Results) -> String {
    let environment = &results.measurements.environment;
    let server = |name| fact(&environment.facts, name);
    // These numbers tell apart the generations that a cloud sells under one name.
    let generation = (environment
        .fact("cpu_family")
        .zip(environment.fact("cpu_model")))
    .map(|(family, model)| format!(" (family {family}, model {model})"));
    let kind = if server("virtual_machine") == "true" {
        "vCPUs"
    } else {
        "CPUs"
    };
    let mut places = vec![format!("Servers on CPU {}", server("used_cpus"))];
    for host in &environment.load_hosts {
        let name = (!environment.is_loopback()).then(|| format!(" of {}", fact(host, "host")));
        places.push(format!(
            "load on CPU {}{}",
            fact(host, "used_cpus"),
            name.unwrap_or_default()
        ));
    }
    if let Some(cpus) = environment.fact("upstream_cpus") {
        let name = environment
            .fact("upstream_host")
            .map(|host| format!(" of {host}"));
        places.push(format!(
            "upstream on CPU {cpus}{}",
            name.unwrap_or_default()
        ));
    }
    let overhead = (results.measurements.machine).map(|machine| {
        format!(
            " An empty system call takes {}.",
            micros(machine.syscall_ns)
        )
    });
    let points = results.points().into_iter();
    let rounds =
        points.filter_map(|point| point.cells().map(|entry| entry.cell.rounds.len()).max());
    let rounds = match (rounds.clone().min().unwrap_or(0), rounds.max().unwrap_or(0)) {
        (fewest, most) if fewest < most => format!("{fewest} to {most} rounds"),
        (_, count) => format::counted(count as u64, "round"),
    };
    format!(
        "{}{}, {} {kind}, Linux {}. {}, {}.{} {rounds}.",
        environment.fact("cpu").unwrap_or("An unknown CPU"),
        generation.unwrap_or_default(),
        server("cpus"),
        server("kernel"),
        places.join(", "),
        server("network"),
        overhead.unwrap_or_default(),
    )
}

/// Sentences to follow [`machine`], with what else was measured of the machine before the run.
pub fn machine_details(results: &Results) -> String {
    let Some(machine) = results.measurements.machine else {
        return String::new();
    };
    let round_trip = (machine.core_to_core_ns)
        .map(|nanos| format!(" A round trip between two cores took {}.", micros(nanos)));
    format!(
        "{} Before the run, stalls took {} of the server's core.",
        round_trip.unwrap_or_default(),
        format::share(machine.stalled_share)
    )
}

/// The command that repeats the run: with its seed, and into a new folder.
pub fn command(results: &Results) -> String {
    let (mut words, mut given) = (
        vec!["ioduel".to_owned()],
        results.plan.command.iter().skip(1),
    );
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
    format!("{} --seed {}", words.join(" "), results.plan.seed)
}

/// The scenario as it was run, seed included: a file for `ioduel compare`.
pub fn scenario_toml(scenario: &Scenario, seed: u64) -> String {
    let mut scenario = scenario.clone();
    scenario.settings.insert("seed".to_owned(), seed.into());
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
