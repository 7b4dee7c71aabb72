//! No credential that a run was given appears in anything that it writes or prints.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::stored::RUN;
use crate::{Ran, ioduel, support, trials};

trials![
    the_servers_get_the_credentials_and_no_output_has_them,
    a_failure_or_a_mistake_does_not_echo_a_credential,
    a_repeat_names_the_values_to_supply_and_then_sends_them,
    an_older_file_loses_its_credentials_when_it_is_opened,
    results_are_read_from_a_pipe,
    no_built_in_scenario_is_taken_to_hold_a_credential,
];

/// Every credential in these tests holds this.
const MARK: &str = "zq7";
const BRIEF: &str = "-c 1 -n 5 --rounds 1 --warmup 0";
/// Starts only if it is given the password, and then serves ioduel's routes.
const SERVER: &[u8] = br#"echo "connecting with $DB_PASSWORD $*" >&2
[ "$(echo "$DB_PASSWORD" | tr a-z A-Z)" = 'ZQ7 DATABASE' ] || exit 9
exec "$IODUEL" serve epoll --listen "$HOST:$PORT""#;

#[track_caller]
fn assert_clean(what: &str, text: &str) {
    // A histogram's base64, or the page's chart library, may hold the mark alone by chance.
    for leak in ["-", " ", "%"].map(|next| format!("{MARK}{next}")) {
        let context = text
            .find(&leak)
            .map(|at| &text[text.floor_char_boundary(at.saturating_sub(80))..at]);
        assert_eq!(context, None, "a credential follows this in {what}");
    }
}

/// Checks both streams, every file of the run, and every format of its report.
#[track_caller]
fn assert_nothing_leaks(ran: &Ran) {
    assert_clean("stdout", &ran.stdout);
    assert_clean("stderr", &ran.stderr);
    for file in fs::read_dir(ran.path().parent().unwrap()).unwrap() {
        let path = file.unwrap().path();
        assert_clean(&path.to_string_lossy(), &fs::read_to_string(&path).unwrap());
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
        let report = ioduel(
            &format!("report run.json --format {format}"),
            &[("run.json", results)],
        )
        .exits(0);
        assert_clean(format, &report.stdout);
    }
}

fn the_servers_get_the_credentials_and_no_output_has_them() {
    let line = format!(
        r#"compare {BRIEF} --models epoll -H 'Authorization: Bearer zq7-header' -HCookie:id=zq7-cookie
           --sweep 'path=/echo?api_key=zq7-one,/echo?api_key=zq7-two' --body '{{"password":"zq7-body"}}'
           --external "mine=env DB_PASSWORD='zq7 database' sh server --token zq7-flag redis://me:zq7-url@db"
           --launcher 'env TOKEN=zq7-launcher ON={{host}}' --server-host localhost --remote-ioduel {}"#,
        support::ioduel_path()
    );
    let ran = ioduel(&line, &[("server", SERVER)]).exits(0);
    assert_nothing_leaks(&ran);
    let results = ran.results();
    assert_eq!(
        results["scenario"]["header"][0],
        "Authorization: Bearer {secret:AUTHORIZATION}"
    );
    assert_eq!(
        results["points"][1]["point"]["path"],
        "/echo?api_key={secret:API_KEY_2}"
    );
    let echo = &results["cells"][0]["replies"][0];
    assert_eq!(
        echo["checksum"],
        crc32fast::hash(br#"{"password":"zq7-body"}"#)
    );
}

fn a_failure_or_a_mistake_does_not_echo_a_credential() {
    let scenario = br#"format = 1
        models = ["epoll"]
        external = ["wrong=DB_PASSWORD=zq7-wrong sh server"]
        [[request]]
        path = "/echo"
        body = "@login.json"
        header = ["X-Api-Key: zq7-key"]"#;
    // The cut at 200 bytes falls within the token, and its second copy has no name.
    let login = format!(
        r#"{{"a":"zq7-0123456789","b":"{}","token":"zq7-0123456789"}}"#,
        "x".repeat(157)
    );
    let files = [
        ("run.toml", &scenario[..]),
        ("server", SERVER),
        ("login.json", login.as_bytes()),
    ];
    let ran = ioduel(&format!("compare run.toml {BRIEF}"), &files).exits(1);
    assert_nothing_leaks(&ran.says("connecting with [redacted]"));

    let unclosed = b"format = 1\nheader = [\"Authorization: Bearer zq7-file]\n";
    for line in [
        "compare run.toml",
        "compare -H 'Authorization Bearer zq7-header'",
        "compare -H Authorization: Bearer --connections 'password=zq7-flag'",
        "compare --path 'a?token=zq7-query'",
        "compare --launcher 'sshpass -p zq7-launcher ssh' --server-host localhost",
        "load http://me:zq7-url@127.0.0.1:99999/",
    ] {
        let ran = ioduel(line, &[("run.toml", unclosed)]).exits(2);
        assert_clean(line, &ran.stderr);
    }
}

fn a_repeat_names_the_values_to_supply_and_then_sends_them() {
    let line = format!(
        r#"compare {BRIEF} --path /echo --body token=zq7-body --external "mine=DB_PASSWORD='zq7 database' sh server""#
    );
    let first = ioduel(&line, &[("server", SERVER)]).exits(0);
    let stored = fs::read(first.path()).unwrap();
    let refusal = ioduel(
        "compare run.json --trust",
        &[("run.json", &stored), ("server", SERVER)],
    )
    .exits(2)
    .says("IODUEL_SECRET_DB_PASSWORD, for external")
    .says("IODUEL_SECRET_TOKEN, for body");

    let mut repeat = support::ioduel();
    repeat
        .args(["compare", "run.json", "--trust"])
        .current_dir(&refusal.folder);
    repeat
        .env("IODUEL_SECRET_DB_PASSWORD", "zq7 database")
        .env("IODUEL_SECRET_TOKEN", "zq7-another");
    let output = repeat.output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    let again = Ran {
        code: output.status.code().unwrap(),
        stdout,
        stderr,
        ..refusal
    }
    .exits(0);
    assert_nothing_leaks(&again);
    let results = again.results();
    assert_eq!(results["scenario"], json!(with_seed(first.results())));
    assert_eq!(
        results["cells"][0]["replies"][0]["checksum"],
        crc32fast::hash(b"token=zq7-another")
    );
}

/// A run's scenario as its repeat stores it.
fn with_seed(mut results: Value) -> Value {
    results["scenario"]["seed"] = results["seed"].clone();
    results["scenario"].take()
}

fn an_older_file_loses_its_credentials_when_it_is_opened() {
    let text = String::from_utf8(RUN.to_vec()).unwrap();
    let mut run: Value =
        serde_json::from_str(&text.replace("/work/5", "/work/5?key=zq7-query")).unwrap();
    run["scenario"]["path"] = json!("/work/5?key=zq7-query");
    run["scenario"]
        .as_object_mut()
        .unwrap()
        .shift_remove("work");
    run["scenario"]["header"] = json!(["Cookie: id=zq7-cookie"]);
    run["command"] = json!([
        "ioduel",
        "compare",
        "-H",
        "Cookie: id=zq7-cookie",
        "--launcher=sshpass -p zq7-launcher ssh {host}"
    ]);
    run["notes"] = json!(["It said: no session zq7-cookie, and zq7-launcher is wrong."]);
    run["cells"][0]["program"] =
        json!({ "external": { "command": "env DB_PASSWORD=zq7-database ./server" } });
    let run = run.to_string();
    assert_reports_are_clean(run.as_bytes());
    let files = [("run.json", run.as_bytes())];
    ioduel("report run.json --detail", &files).says("/work/5?key={secret:KEY}");
    assert_clean(
        "diff",
        &ioduel("diff run.json run.json", &files).exits(0).stdout,
    );
    let repeat = ioduel("compare run.json", &files)
        .exits(2)
        .says("IODUEL_SECRET_COOKIE");
    assert_clean("a repeat", &repeat.stderr);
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

fn no_built_in_scenario_is_taken_to_hold_a_credential() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../bench/scenarios");
    for file in fs::read_dir(folder).unwrap() {
        let text = fs::read_to_string(file.unwrap().path()).unwrap();
        let mut scenario: ioduel_results::Scenario = toml::from_str(&text).unwrap();
        let before = json!(scenario);
        ioduel_results::secrets::conceal_scenario(&mut scenario).unwrap();
        assert_eq!(json!(scenario), before);
    }
}
