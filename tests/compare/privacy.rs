//! No private input or reply appears in a run's files, in a report, or on standard output.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::stored::RUN;
use crate::{Ran, ioduel, ioduel_with, support, trials};

trials![
    a_marker_in_every_input_and_output_is_stored_nowhere,
    a_mistake_does_not_echo_a_credential,
    a_repeat_names_the_inputs_to_supply_and_then_sends_them,
    stored_inputs_repeat_alone_and_keep_their_placeholders,
    an_older_file_loses_its_private_text_when_it_is_opened,
    the_parameters_of_our_routes_and_standard_headers_are_stored,
    a_built_in_scenario_runs_no_program_from_a_strangers_folder,
    results_are_read_from_a_pipe,
];

/// Every private text in these tests holds this. No base64 can, by chance.
const MARK: &str = "zq7-";
const BRIEF: &str = "-c 1 -n 20 --rounds 1 --warmup 0";
/// Prints its arguments and its environment, and then serves ioduel's routes and the folder `$1`.
const SERVER: &[u8] = br#"echo "connecting with $*" >&2; env >&2
printf '%s\n' "$@" >> arguments
exec "$IODUEL" serve epoll --listen "$HOST:$PORT" --root "$1""#;

#[track_caller]
fn assert_clean(what: &str, text: &str) {
    let before = |at: usize| &text[text.floor_char_boundary(at.saturating_sub(80))..at];
    assert_eq!(text.find(MARK).map(before), None, "in {what}");
}

/// Checks standard output, every file of the run outside `logs/`, and every format of its report.
#[track_caller]
fn assert_nothing_leaks(ran: &Ran) {
    assert_clean("stdout", &ran.stdout);
    for file in fs::read_dir(ran.path().parent().unwrap()).unwrap() {
        let path = file.unwrap().path();
        if !path.ends_with("logs") {
            assert_clean(&path.to_string_lossy(), &fs::read_to_string(&path).unwrap());
        }
    }
    assert_reports_are_clean(&fs::read(ran.path()).unwrap());
}

#[track_caller]
fn assert_reports_are_clean(results: &[u8]) {
    for format in [
        "table --detail",
        "markdown",
        "comment",
        "csv",
        "html",
        "toml",
    ] {
        let line = format!("report run.json --format {format}");
        assert_clean(
            format,
            &ioduel(&line, &[("run.json", results)]).exits(0).stdout,
        );
    }
}

fn a_marker_in_every_input_and_output_is_stored_nowhere() {
    const NAMES: [&str; 6] = [
        "a",
        "cache_secret",
        "Public-Token",
        "count",
        "email",
        "sync",
    ];
    const BODIES: [&str; 5] = [
        r#"{"email":"MARK@example.com"}"#,
        "a=MARK&b=2",
        "<a>MARK</a>",
        "mutation($password: String!) { login(p: \"MARK\") }\n",
        "MARK {port} ü",
    ];
    for seed in 0..4 {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let [query, header, variable] = [(); 3].map(|()| *NAMES.choose(&mut random).unwrap());
        let body = BODIES
            .choose(&mut random)
            .unwrap()
            .replace("MARK", "zq7-body");
        let (path, header) = (
            format!("/echo?{query}=zq7-query&zq7-bare"),
            format!("{header}: zq7-header"),
        );
        let variable = variable.replace('-', "_");
        let externals = [
            format!(
                "one={variable}=zq7-variable sh server . zq7-argument http://localhost:{{port}}"
            ),
            "two=sh server .. zq7-argument".to_owned(),
            "dies=echo zq7-output; exit 9".to_owned(),
            "absent=echo zq7-output; exit 69".to_owned(),
        ];
        let echo = json!({"path": path, "body": body, "header": [header]});
        let mut scenario = json!({"format": 1, "external": externals});
        let mut words = vec!["--upstream=db=sh server . zq7-upstream".to_owned()];
        if seed % 2 == 0 {
            // The two servers have different roots, so they answer the second request differently.
            scenario["request"] =
                json!([echo, {"path": "/files/page"}, {"path": "/zq7-a-long-token-in-a-path"}]);
        } else {
            words.extend([
                "--detail".to_owned(),
                format!("-H{header}"),
                "--body".to_owned(),
                body.clone(),
            ]);
            words.extend([
                "--sweep".to_owned(),
                format!("path={path},/files/page?x=zq7-sweep"),
            ]);
            words.extend(
                externals
                    .iter()
                    .map(|external| format!("--external={external}")),
            );
        }
        if random.random_bool(0.5) {
            let launcher = "--launcher=env TOKEN=zq7-launcher ON={host}";
            let host = "--server-host=me:zq7-password@localhost";
            words.extend(
                [launcher, host, "--remote-ioduel", support::ioduel_path()].map(str::to_owned),
            );
        }
        let words = shlex::try_join(words.iter().map(String::as_str)).unwrap();
        let scenario = toml::to_string(&scenario).unwrap();
        let files = [
            ("run.toml", scenario.as_bytes()),
            ("server", SERVER),
            ("page", b"zq7-reply"),
        ];
        let line = format!("compare run.toml {BRIEF} {words}");
        let ran = ioduel_with(&line, &files, &[("CACHE_PASSWORD", "zq7-environment")]).exits(1);
        assert_nothing_leaks(&ran);

        // The servers got exactly what was given, and the user can see what went wrong.
        let checksum = &ran.results()["cells"][0]["replies"][0]["checksum"];
        assert_eq!(*checksum, crc32fast::hash(body.as_bytes()));
        let arguments = fs::read_to_string(ran.folder.path().join("arguments")).unwrap();
        assert!(
            arguments.contains("zq7-argument\nhttp://localhost:") && !arguments.contains("{port}")
        );
        let log = |name| fs::read_to_string(ran.path().with_file_name("logs").join(name)).unwrap();
        assert!(log("dies.log").contains("zq7-output") && ran.stderr.contains("zq7-output"));
        if seed % 2 == 0 {
            assert!(log("one.log").contains("zq7-reply") && ran.stderr.contains("zq7-reply"));
        }
    }
}

fn a_mistake_does_not_echo_a_credential() {
    let unclosed = b"format = 1\nheader = [\"Authorization: Bearer zq7-file]\n";
    for line in [
        "compare run.toml",
        "compare -H 'Authorization Bearer zq7-header'",
        "compare --path 'a?token=zq7-query'",
        "compare --launcher 'sshpass -p zq7-launcher ssh' --server-host localhost",
        "load http://me:zq7-url@127.0.0.1:99999/",
        "load http://127.0.0.1:1/ -H 'Authorization Bearer zq7-header'",
    ] {
        let ran = ioduel(line, &[("run.toml", unclosed)]).exits(2);
        assert_clean(line, &ran.stderr);
    }
}

fn a_repeat_names_the_inputs_to_supply_and_then_sends_them() {
    let line = format!(
        "compare {BRIEF} --path /echo --body zq7-body --external 'mine=sh server . zq7-first'"
    );
    let first = ioduel(&line, &[("server", SERVER)]).exits(0);
    let stored = fs::read(first.path()).unwrap();
    let files = [("run.json", &stored[..]), ("server", SERVER)];
    let body = ("IODUEL_SECRET_BODY", "zq7-another");
    let command = ("IODUEL_SECRET_MINE_COMMAND", "sh server . '{secret:KEY}'");
    let key = ("IODUEL_SECRET_KEY", "zq7-it's $HOME");
    ioduel("compare run.json", &files)
        .exits(2)
        .says("IODUEL_SECRET_BODY, for body")
        .says("IODUEL_SECRET_MINE_COMMAND, for external");
    ioduel_with("compare run.json", &files, &[body, command])
        .exits(2)
        .says(key.0);

    let again = ioduel_with("compare run.json", &files, &[body, command, key]).exits(0);
    assert_nothing_leaks(&again);
    let results = again.results();
    assert_eq!(results["scenario"], with_seed(first.results()));
    assert_eq!(
        results["cells"][0]["replies"][0]["checksum"],
        crc32fast::hash(body.1.as_bytes())
    );
    let arguments = fs::read_to_string(again.folder.path().join("arguments")).unwrap();
    assert_eq!(arguments.lines().nth(1), Some(key.1));
}

/// A run's scenario as its repeat stores it.
fn with_seed(mut results: Value) -> Value {
    results["scenario"]["seed"] = results["seed"].clone();
    results["scenario"].take()
}

fn stored_inputs_repeat_alone_and_keep_their_placeholders() {
    let line = format!(
        "compare {BRIEF} --store-inputs --path /echo?a=b --body 'key={{secret:KEY}}' --external 'mine=sh server .'"
    );
    let key = [("IODUEL_SECRET_KEY", "zq7-key")];
    let first = ioduel_with(&line, &[("server", SERVER)], &key).exits(0);
    assert_nothing_leaks(&first);
    assert_eq!(first.results()["scenario"]["body"], "key={secret:KEY}");
    let stored = fs::read(first.path()).unwrap();
    let files = [("run.json", &stored[..]), ("server", SERVER)];
    ioduel_with("compare run.json", &files, &key)
        .exits(2)
        .says("mine=sh server .")
        .says("--trust");

    // The file's choice does not extend to what the person who repeats it adds.
    let again = ioduel_with(
        "compare run.json --trust -H 'Cookie: zq7-mine'",
        &files,
        &key,
    )
    .exits(0);
    assert_nothing_leaks(&again);
    let results = again.results();
    assert_eq!(results["points"][0]["point"]["path"], "/echo?a=b");
    assert_eq!(
        results["cells"][0]["replies"][0]["checksum"],
        crc32fast::hash(b"key=zq7-key")
    );
}

fn an_older_file_loses_its_private_text_when_it_is_opened() {
    let text = String::from_utf8(RUN.to_vec()).unwrap();
    let mut run: Value =
        serde_json::from_str(&text.replace("/work/5", "/work/5?x=zq7-query")).unwrap();
    run["scenario"]["path"] = json!("/work/5?x=zq7-query");
    run["scenario"]
        .as_object_mut()
        .unwrap()
        .shift_remove("work");
    run["scenario"]["header"] = json!(["Cookie: id=zq7-cookie"]);
    run["scenario"]["external"] = json!(["mine=./server zq7-argument"]);
    run["command"] = json!([
        "ioduel",
        "compare",
        "-H",
        "Cookie: id=zq7-cookie",
        "--launcher=sshpass -p zq7-launcher ssh {host}"
    ]);
    run["notes"] = json!(["It said: no session zq7-cookie."]);
    run["cells"][0]["program"] = json!({ "external": { "command": "./server zq7-argument" } });
    run["cells"][0]["replies"][0]["complaint"] = json!("zq7-reply");
    run["cells"][3]["failure"] = json!("its last words: zq7-output");
    let run = run.to_string();
    assert_reports_are_clean(run.as_bytes());
    let files = [("run.json", run.as_bytes())];
    ioduel("report run.json --detail", &files).says("/work/5?x={secret:X}");
    assert_clean(
        "diff",
        &ioduel("diff run.json run.json", &files).exits(0).stdout,
    );
}

fn the_parameters_of_our_routes_and_standard_headers_are_stored() {
    let line = format!(
        "compare epoll {BRIEF} --path /api?work=1&bytes=10 -H 'Accept: */*' -H 'Authorization: Bearer a'"
    );
    let scenario = ioduel(&line, &[]).exits(0).results()["scenario"].take();
    assert_eq!(scenario["path"], "/api?work=1&bytes=10");
    assert_eq!(
        scenario["header"],
        json!([
            "Accept: */*",
            "Authorization: Bearer {secret:AUTHORIZATION}"
        ])
    );
}

fn a_built_in_scenario_runs_no_program_from_a_strangers_folder() {
    for name in ["peers", "frameworks"] {
        ioduel(name, &[])
            .exits(2)
            .says("runs bench/peers/run from the current folder");
    }
}

fn results_are_read_from_a_pipe() {
    let mut report = support::ioduel();
    report.args(["report", "/dev/stdin"]);
    let mut report = report
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    report.stdin.take().unwrap().write_all(RUN).unwrap();
    let from_file = ioduel("report run.json", &[("run.json", RUN)]).exits(0);
    assert_eq!(
        report.wait_with_output().unwrap().stdout,
        from_file.stdout.as_bytes()
    );
    ioduel("report /dev/zero", &[])
        .exits(2)
        .says("not an ioduel results file");
}
