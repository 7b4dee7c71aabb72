//! The manual's commands, and the program's own help.

use std::path::{Path, PathBuf};

use crate::{ioduel, support, trials};

trials![
    #[slow]
    the_commands_in_the_manual_run,
    the_manuals_links_lead_somewhere,
    the_generated_pages_are_current,
    the_readme_shows_the_run_that_it_ships,
    help_completions_and_the_man_page_name_the_flags
];

fn top() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The manual's pages, each with its text.
fn pages() -> Vec<(PathBuf, String)> {
    let folders = ["", "docs", "docs/guides", "docs/reference"];
    let files = folders
        .into_iter()
        .flat_map(|folder| std::fs::read_dir(top().join(folder)).unwrap());
    files
        .map(|file| file.unwrap().path())
        .filter(|file| file.extension().is_some_and(|extension| extension == "md"))
        .map(|page| (page.clone(), std::fs::read_to_string(page).unwrap()))
        .collect()
}

/// Runs each page's `sh` blocks in one folder, in order, with the runs cut short.
/// A block marked otherwise needs other machines or programs, or does not end by itself.
fn the_commands_in_the_manual_run() {
    let top = top();
    let (mut commands, server) = (0, support::Server::start("epoll", &[]));
    for (page, text) in pages() {
        let folder = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink(top.join("docs"), folder.path().join("docs")).unwrap();
        for (language, body) in text
            .split("```")
            .skip(1)
            .step_by(2)
            .filter_map(|block| block.split_once('\n'))
        {
            // A TOML block that opens with its file's name is saved under it.
            if let Some(name) = body
                .strip_prefix("# ")
                .and_then(|body| body.lines().next())
                .filter(|name| language == "toml" && name.ends_with(".toml"))
            {
                std::fs::write(folder.path().join(name), body).unwrap();
            }
            for line in body
                .replace("\\\n", "")
                .lines()
                .filter(|line| language == "sh" && line.starts_with("ioduel"))
            {
                let script = format!(
                    "ioduel() {{ \"$PROGRAM\" \"$@\"; }}; {}",
                    shortened(line).replace("localhost:8080", &server.address.to_string())
                );
                let output = std::process::Command::new("sh")
                    .args(["-c", &script])
                    .env("PROGRAM", support::ioduel().get_program())
                    .current_dir(&folder)
                    .output()
                    .unwrap();
                let gated = line.contains("--fail-over") && output.status.code() == Some(4);
                assert!(
                    output.status.success() || gated,
                    "{}: {line}\n{}",
                    page.display(),
                    String::from_utf8_lossy(&output.stderr)
                );
                commands += 1;
            }
        }
    }
    assert!(commands >= 10, "only {commands} commands were found");
}

fn the_manuals_links_lead_somewhere() {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches(['#', ' ']).to_lowercase();
        words
            .replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "")
            .replace(' ', "-")
    };
    let mut links = 0;
    for (page, text) in pages() {
        for link in text
            .split("](")
            .skip(1)
            .filter(|link| !link.starts_with("https:"))
        {
            let link = link.split(')').next().unwrap();
            let (file, section) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            let has_section = || {
                let text = std::fs::read_to_string(&target).unwrap();
                text.lines()
                    .any(|line| line.starts_with('#') && anchor(line) == section)
            };
            assert!(
                target.exists() && (section.is_empty() || has_section()),
                "{}: {link}",
                page.display()
            );
            links += 1;
        }
    }
    assert!(links > 40, "only {links} links were found");
}

fn the_generated_pages_are_current() {
    for name in ["commands", "scenario-keys", "models"] {
        let file = format!("docs/reference/{name}.md");
        let made = support::ioduel()
            .args(["reference", name])
            .output()
            .unwrap();
        assert!(
            made.stdout == std::fs::read(top().join(&file)).unwrap(),
            "run `ioduel reference {name} > {file}`"
        );
    }
}

fn the_readme_shows_the_run_that_it_ships() {
    let read = |name| std::fs::read_to_string(top().join(name)).unwrap();
    let (readme, run) = (read("README.md"), read("docs/results.json"));
    let (_, answer) = readme.split_once("```text\n").unwrap();
    let (answer, _) = answer.split_once("```").unwrap();
    ioduel("report run.json", &[("run.json", run.as_bytes())])
        .exits(0)
        .says(&answer.split_whitespace().collect::<Vec<_>>().join(" "));
}

fn shortened(line: &str) -> String {
    let line = line.split(" #").next().unwrap().trim_end();
    let limits = [
        "--rounds 1",
        "-d 10ms",
        "--warmup 0",
        "--budget 1ms",
        "--idle 10",
    ];
    let fresh = limits
        .into_iter()
        .filter(|limit| !line.contains(&format!("{} ", limit.split(' ').next().unwrap())));
    if let Some(flags) = line.strip_prefix("ioduel load") {
        format!("ioduel load -n 100 {flags}")
    } else if ["ioduel compare", "ioduel tokio", "ioduel gateway"]
        .iter()
        .any(|start| line.starts_with(start))
    {
        format!("{line} {}", fresh.collect::<Vec<_>>().join(" "))
    } else {
        line.to_owned()
    }
}

fn help_completions_and_the_man_page_name_the_flags() {
    ioduel("--help", &[]).exits(0).says("Examples:");
    ioduel("compare --help", &[])
        .exits(0)
        .says("Examples:")
        .says("--fail-over")
        .says("Connections that carry requests [default: 256,");
    ioduel("load --help", &[]).says("Connections that carry requests [default: 64]");
    ioduel("completions bash", &[]).exits(0).says("--fail-over");
    ioduel("man", &[])
        .exits(0)
        .says(".TH ioduel")
        .says("fail\\-over");
    ioduel("--version", &[]).exits(0).says("glommio 0.9.0");
}
