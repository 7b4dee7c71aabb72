//! A profile as a flame graph.

use ioduel_results::Profile;

/// A flame graph, as SVG.
pub fn flame_graph(profile: &Profile, title: &str) -> Option<Vec<u8>> {
    let lines: Vec<_> = profile
        .stacks
        .iter()
        .map(|(stack, count)| format!("{stack} {count}"))
        .collect();
    let (mut options, mut svg) = (inferno::flamegraph::Options::default(), Vec::new());
    (options.title, options.deterministic, options.min_width) = (title.to_owned(), true, 0.1);
    options.colors = "java".parse().ok()?;
    inferno::flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), &mut svg)
        .ok()?;
    Some(svg)
}
