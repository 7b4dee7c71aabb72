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

/// What an entry is, in one short line. Its options are in its label or its settings.
pub fn entry(cell: &Cell) -> String {
    let Program::Model { model, build } = &cell.program else {
        return "an outside server".to_owned();
    };
    let what = match cell.program.model_name().unwrap_or_default() {
        "tokio" => "Rust's usual async runtime, on epoll",
        "tokio-local" => "tokio with a thread per core, on epoll",
        "smol" => "small async runtime, on epoll",
        "tokio-uring" => "tokio's runtime for io_uring",
        "glommio" => "thread-per-core runtime; waits with io_uring",
        "monoio" | "compio" => "thread-per-core runtime, on io_uring",
        "monoio-epoll" | "compio-epoll" => "thread-per-core runtime, on epoll",
        "uring" => "hand-written loop on io_uring, with no runtime",
        call if is_hand_written(cell) => &format!("hand-written loop on {call}, with no runtime"),
        "threads" => "a blocking thread for each connection",
        "prefork" => "a blocking process for each connection",
        _ => cell
            .traits
            .as_ref()
            .and_then(|traits| traits.mechanism.as_deref())
            .unwrap_or(model),
    };
    format!(
        "{what}{}",
        if build.is_some() {
            "; another build"
        } else {
            ""
        }
    )
}

pub fn is_hand_written(cell: &Cell) -> bool {
    matches!(
        cell.program.model_name(),
        Some("epoll" | "uring" | "poll" | "select")
    )
}

pub fn fact<'a>(facts: &'a Facts, name: &str) -> Option<&'a str> {
    facts.get(name)?.as_deref()
}

/// Its name, with the numbers that tell apart the generations which a cloud sells under one name.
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
