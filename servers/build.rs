//! Records which runtimes were linked, and how, so that results can say what was measured.

use std::env;
use std::path::Path;

/// The crates that each feature links, among those whose versions are worth naming.
const RUNTIMES: [(&str, &[&str]); 6] = [
    ("TOKIO", &["tokio"]),
    ("TOKIO_URING", &["tokio", "tokio-uring"]),
    ("GLOMMIO", &["glommio"]),
    ("MONOIO", &["monoio"]),
    ("COMPIO", &["compio", "compio-driver", "compio-runtime"]),
    ("SMOL", &["smol", "async-io", "async-executor"]),
];

fn main() {
    let variable = |name| env::var(name).expect("cargo sets this");
    let (manifest, out) = (variable("CARGO_MANIFEST_DIR"), variable("OUT_DIR"));
    // The lock of whoever builds us lies above the target folder, unless that was moved.
    let folders = Path::new(&out)
        .ancestors()
        .chain(Path::new(&manifest).ancestors());
    let mut locks = folders.map(|folder| folder.join("Cargo.lock"));
    let lock = locks.find_map(|path| {
        let text = std::fs::read_to_string(&path)
            .ok()
            .filter(|text| text.contains("\"ioduel-servers\""))?;
        println!("cargo::rerun-if-changed={}", path.display());
        Some(text)
    });
    let packages = lock.as_deref().unwrap_or_default().split("[[package]]");

    let linked = RUNTIMES
        .iter()
        .filter(|(feature, _)| env::var_os(format!("CARGO_FEATURE_{feature}")).is_some());
    let mut names: Vec<_> = linked
        .flat_map(|(_, crates)| crates.iter().copied())
        .collect();
    names.push("io-uring");
    names.extend(packages.clone().flat_map(own_dependencies));
    let versions: Vec<_> = packages
        .filter_map(|package| describe(package, &names))
        .collect();
    println!("cargo::rustc-env=IODUEL_CRATES={}", versions.join(", "));

    let checks = env::var_os("CARGO_CFG_DEBUG_ASSERTIONS").map_or("", |_| " with debug assertions");
    let level = variable("OPT_LEVEL");
    println!("cargo::rustc-env=IODUEL_PROFILE=opt-level {level}{checks}");
}

fn field<'a>(package: &'a str, key: &str) -> Option<&'a str> {
    let value = |line: &'a str| {
        line.strip_prefix(key)?
            .strip_prefix(" = \"")?
            .strip_suffix('"')
    };
    package.lines().find_map(value)
}

/// If the package is a user's crate that is built on ioduel: what else it depends on.
fn own_dependencies(package: &str) -> Vec<&str> {
    let listed = package
        .lines()
        .filter_map(|line| line.strip_prefix(" \"")?.split([' ', '"']).next());
    let (ours, others): (Vec<_>, Vec<_>) = listed.partition(|name| name.starts_with("ioduel"));
    let is_users =
        !ours.is_empty() && field(package, "name").is_some_and(|name| !name.starts_with("ioduel"));
    if is_users { others } else { Vec::new() }
}

fn describe(package: &str, names: &[&str]) -> Option<String> {
    let name = field(package, "name")?;
    let origin = match field(package, "source") {
        None => " (patched)".to_owned(),
        Some(source) => source
            .split_once('#')
            .map_or(String::new(), |(_, commit)| format!(" (git {commit:.10})")),
    };
    // A runtime's other crates are named only when they are not as released.
    let beneath =
        ["mio", "polling"].contains(&name) || names.iter().any(|runtime| name.starts_with(runtime));
    let named = names.contains(&name) || beneath && !origin.is_empty();
    named.then_some(format!("{name} {}{origin}", field(package, "version")?))
}
