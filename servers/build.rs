//! Records which runtime versions were linked, so that results can name a `[patch]`ed one.

use std::path::Path;

fn main() {
    let manifest = std::env::var("CARGO_MANIFEST_DIR").expect("cargo sets this");
    let out = std::env::var("OUT_DIR").expect("cargo sets this");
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
    let versions: Vec<String> = packages.filter_map(describe).collect();
    println!("cargo::rustc-env=IODUEL_CRATES={}", versions.join(", "));
}

fn describe(package: &str) -> Option<String> {
    let field = |key: &str| {
        package.lines().find_map(|line| {
            line.strip_prefix(key)?
                .strip_prefix(" = \"")?
                .strip_suffix('"')
        })
    };
    let names = [
        "tokio",
        "tokio-uring",
        "glommio",
        "monoio",
        "compio",
        "compio-driver",
        "compio-runtime",
        "smol",
        "async-io",
        "async-executor",
        "io-uring",
    ];
    let name = field("name")?;
    let origin = match field("source") {
        None => " (patched)".to_owned(),
        Some(source) => source
            .split_once('#')
            .map_or(String::new(), |(_, commit)| format!(" (git {commit:.10})")),
    };
    // A runtime's other crates are named only when they are not as released.
    let beneath =
        ["mio", "polling"].contains(&name) || names.iter().any(|runtime| name.starts_with(runtime));
    let named = names.contains(&name) || beneath && !origin.is_empty();
    named.then_some(format!("{name} {}{origin}", field("version")?))
}
