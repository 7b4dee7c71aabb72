//! The workflow in `docs/guides/gate.md`, whose commands are run on a small project with a slow pull request.

use std::fs;

use crate::{support, trials};

trials![
    #[slow]
    the_workflow_fails_a_slow_pull_request_and_writes_the_summary
];

const PAGE: &str = include_str!("../../docs/guides/gate.md");
const MANIFEST: &str = "[package]\nname = \"server\"\nedition = \"2024\"\n[workspace]\n[profile.release]\nopt-level = 0";
const SERVER: &str = r#"
use std::io::{BufRead, BufReader, Write};
fn main() {
    let port: u16 = std::env::args().nth(2).unwrap().parse().unwrap();
    for stream in std::net::TcpListener::bind(("127.0.0.1", port)).unwrap().incoming().flatten() {
        std::thread::spawn(move || {
            for _ in BufReader::new(&stream).lines().map_while(Result::ok).filter(String::is_empty) {
                (0..STEPS).for_each(|step: u32| _ = std::hint::black_box(step));
                let _ = (&stream).write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi");
            }
        });
    }
}"#;

/// The script of the step with this name.
fn script(name: &str) -> &'static str {
    let (_, step) = PAGE.split_once(&format!("- name: {name}\n")).unwrap();
    let (_, script) = step.split_once("run: |\n").unwrap();
    script
        .split("      - ")
        .next()
        .unwrap()
        .split("```")
        .next()
        .unwrap()
}

fn the_workflow_fails_a_slow_pull_request_and_writes_the_summary() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    fs::create_dir_all(path("head/src")).unwrap();
    fs::write(path("head/Cargo.toml"), MANIFEST).unwrap();
    for steps in ["0", "200_000"] {
        fs::write(path("head/src/main.rs"), SERVER.replace("STEPS", steps)).unwrap();
        let commit =
            "git init -q && git add . && git -c user.name=a -c user.email=a@a.test commit -qm a";
        let mut shell = support::tethered("sh");
        assert!(
            shell
                .args(["-c", commit])
                .current_dir(path("head"))
                .status()
                .unwrap()
                .success()
        );
    }
    let run = |name: &str| {
        // The step that installs ioduel is run by `.ci/install-check`. Here its runs are cut short.
        let shortened = r#"ioduel() { "$PROGRAM" "$@" --rounds 6 -d 100ms --warmup 0; }"#;
        let mut shell = support::tethered("bash");
        shell.args(["-ec", &format!("{shortened}\n{}", script(name))]);
        shell
            .env("PROGRAM", support::ioduel_path())
            .env("GITHUB_STEP_SUMMARY", path("summary"));
        shell
            .env_remove("CARGO_TARGET_DIR")
            .current_dir(&folder)
            .output()
            .unwrap()
    };
    let built = run("Build both sides");
    assert!(built.status.success(), "{built:?}");
    let compared = run("Compare them");
    assert_eq!(compared.status.code(), Some(3), "{compared:?}");
    let summary = fs::read_to_string(path("summary")).unwrap();
    for part in ["REGRESSION", "| head", "<details>"] {
        assert!(summary.contains(part), "no {part} in:\n{summary}");
    }
}
