//! Running a stored experiment again.

use serde_json::{Value, json};

use crate::stored::RUN;
use crate::{each, ioduel, trials};

trials![
    a_run_from_another_machine_is_repeated_and_set_beside_its_original,
    a_strangers_commands_and_paths_are_shown_and_need_trust,
    a_reports_scenario_runs_again_as_it_is,
];

fn stored(edit: impl Fn(&mut Value)) -> String {
    let mut run = serde_json::from_slice(RUN).unwrap();
    edit(&mut run);
    run.to_string()
}

fn a_run_from_another_machine_is_repeated_and_set_beside_its_original() {
    let run = stored(|run| {
        (run["scenario"]["server-cpus"], run["scenario"]["load-cpus"]) =
            (json!("900"), json!("901"));
        run["scenario"]["idle"] = json!(["0"]);
        run["command"] = json!([
            "ioduel",
            "compare",
            "--launcher",
            "false {host}",
            "--server-host",
            "localhost"
        ]);
    });
    let ran = ioduel(
        "compare theirs.json --rounds 2 -d 20ms --warmup 0",
        &[("theirs.json", run.as_bytes())],
    )
    .exits(0)
    .says("--server-cpus is left out")
    .says("The new run against the old");
    let results = ran.results();
    assert_eq!(
        each(&results["cells"], "/point/path"),
        json!(["/work/5", "/work/5"])
    );
    assert_eq!(results["seed"], 884_259_555);
}

fn a_strangers_commands_and_paths_are_shown_and_need_trust() {
    let cases = [
        (
            "external",
            json!(["a=touch ran\u{1b}[2K"]),
            r"a=touch ran\u{1b}[2K",
        ),
        ("models", json!(["epoll@./theirs"]), "epoll@./theirs"),
        ("body", json!("@notes.txt"), "@notes.txt"),
        ("root", json!("."), "root = \".\""),
        (
            "part",
            json!([{ "name": "a", "request": [{ "path": "/echo", "body": "@notes.txt" }] }]),
            "@notes.txt",
        ),
    ];
    for (key, value, shown) in cases {
        let run = stored(|run| run["scenario"][key] = value.clone());
        let ran = ioduel("compare theirs.json", &[("theirs.json", run.as_bytes())])
            .exits(2)
            .says(shown)
            .says("--trust");
        assert_eq!(std::fs::read_dir(ran.folder.path()).unwrap().count(), 1);
    }
    let run = stored(|run| run["scenario"]["body"] = json!("@notes.txt"));
    let files = [("theirs.json", run.as_bytes()), ("notes.txt", b"12345")];
    let results = ioduel(
        "compare theirs.json --trust --path /echo --idle 0 --rounds 1 -n 10",
        &files,
    )
    .exits(0)
    .results();
    assert_eq!(results["cells"][0]["rounds"][0]["body_bytes"], 50);

    let run = stored(|run| run["scenario"]["launcher"] = json!("false {host}"));
    ioduel(
        "compare theirs.json --trust",
        &[("theirs.json", run.as_bytes())],
    )
    .exits(2)
    .says("unknown key `launcher`");
}

fn a_reports_scenario_runs_again_as_it_is() {
    let scenario = include_bytes!("../fixtures/scenario-1.toml");
    let first = ioduel(
        "compare shop.toml --store-inputs -n 20 -c 2 --margin 2.5% --seed 18446744073709551615",
        &[("shop.toml", scenario)],
    )
    .exits(0);
    let toml = ioduel(
        &format!("report {} --format toml", first.path().display()),
        &[],
    )
    .exits(0)
    .stdout;
    let (again, first) = (
        ioduel("compare again.toml", &[("again.toml", toml.as_bytes())])
            .exits(0)
            .results(),
        first.results(),
    );
    assert_eq!(again["scenario"], first["scenario"]);
    assert_eq!(
        each(&again["cells"], "/rounds/0/body_bytes"),
        each(&first["cells"], "/rounds/0/body_bytes")
    );
}
