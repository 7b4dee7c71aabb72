//! Scenario files: the built-in ones, and those that users write.

use std::io::Write;

use rustix::process::Resource;
use serde_json::json;

use crate::{each, ioduel, items, support, trials};

trials![
    a_format_1_scenario_runs_and_reads_the_same_when_saved_on_windows,
    a_format_1_scenario_gets_a_table_for_each_of_its_questions,
    a_copy_of_the_default_scenario_keeps_its_parts,
    a_mistake_gets_its_line_and_a_remedy,
    #[slow]
    every_built_in_scenario_runs_from_its_printed_text,
    a_scenario_fits_itself_to_the_descriptor_limit_or_names_the_one_it_needs,
    a_question_about_more_cores_is_refused_before_the_run,
    a_large_mix_runs_under_a_short_title,
    a_body_from_a_pipe_reaches_every_point,
];

const SCENARIO: &str = include_str!("../fixtures/scenario-1.toml");

fn a_format_1_scenario_runs_and_reads_the_same_when_saved_on_windows() {
    let windows = format!("\u{feff}{}", SCENARIO.replace('\n', "\r\n"));
    let [clean, saved] = [SCENARIO, &windows].map(|text| {
        ioduel("compare shop.toml", &[("shop.toml", text.as_bytes())])
            .exits(0)
            .results()
    });
    assert_eq!(clean["scenario"], saved["scenario"]);
    assert_eq!(
        each(&clean["cells"], "/model"),
        json!(["epoll", "level", "epoll", "level"])
    );
    assert_eq!(
        each(&clean["cells"], "/point/connections"),
        json!([2, 2, 8, 8])
    );
    assert_eq!(
        each(&clean["cells"], "/rounds/0/statuses"),
        json!(vec![json!({ "200": 400 }); 4])
    );
    // One seed gives one mix: about 80% of 100 bytes, 10% of 7 and 10% of 2,048.
    assert_eq!(
        each(&clean["cells"], "/rounds/0/body_bytes"),
        each(&saved["cells"], "/rounds/0/body_bytes")
    );
    assert!(
        (70_000..160_000).contains(
            &clean["cells"][0]["rounds"][0]["body_bytes"]
                .as_u64()
                .unwrap()
        )
    );
    let groups = clean["cells"][0]["rounds"][0]["histograms"]["groups"]
        .as_object()
        .unwrap();
    assert_eq!(
        groups.keys().collect::<Vec<_>>(),
        ["browse", "order", "pictures"]
    );
}

fn a_format_1_scenario_gets_a_table_for_each_of_its_questions() {
    let file = [(
        "mine.toml",
        &include_bytes!("../fixtures/scenario-1-answers.toml")[..],
    )];
    let ran = ioduel("mine.toml --rounds 1 -d 20ms --warmup 0", &file).exits(0);
    let stored = include_bytes!("../fixtures/results-1-answers.json");
    let stored: serde_json::Value = serde_json::from_slice(stored).unwrap();
    let shown = |results: &serde_json::Value| {
        let points = results["points"].as_array().unwrap().iter();
        let shown = points.filter(|point| point["probe"] != true);
        shown
            .map(|point| point["point"].clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(shown(&ran.results()), shown(&stored));
    assert_eq!(
        each(&ran.results()["answer"]["tables"], "/metric"),
        json!([
            "cpu_us_per_request",
            "cpu_us_per_request",
            "undisturbed.p99",
            "cpu_us_per_request",
            "p50"
        ])
    );
}

fn a_copy_of_the_default_scenario_keeps_its_parts() {
    let text = ioduel("scenarios default", &[]).exits(0).stdout;
    let line = "mine.toml --models epoll -c 4 --rounds 1 -d 20ms --warmup 0";
    let results = ioduel(line, &[("mine.toml", text.as_bytes())])
        .exits(0)
        .results();
    assert_eq!(
        each(&results["points"], "/point/of-peak"),
        json!([10.0, 25.0, 50.0, 70.0, null, null])
    );
}

fn a_mistake_gets_its_line_and_a_remedy() {
    let cases = [
        (
            "format = 1\n\nconections = 4",
            "line 3: unknown key `conections`; did you mean `connections`?",
        ),
        (
            "format = 1\nrequests_per_connection = 1",
            "did you mean `requests-per-connection`?",
        ),
        (
            "format = 1\n[[request]]\npath = '/'\nwieght = 2",
            "line 4: unknown key `wieght`; did you mean `weight`?",
        ),
        (
            "format = 1\n[[request]]\npath = '/'\nrounds = 2",
            "line 4: unknown key `rounds`; here it belongs to the [[table]] above",
        ),
        (
            "format = 1\n[request]\npath = '/'",
            "line 2: `request` is a list of tables",
        ),
        ("format = 1\nduration = 'soon'", "line 2: `duration`"),
        (
            "format = 1\nconnections = []",
            "line 2: `connections`: the list is empty",
        ),
        ("format = 1\nduration = 10s", "line 2"),
        (
            "format = 1\nslo = 'p99<2ms'",
            "line 2: `slo`: expected a percentile and a time",
        ),
        (
            "format = 1\n[[part]]\nseed = 1",
            "line 3: `seed`: it holds for the whole run",
        ),
        (
            "format = 1\n[[request]]\nfiles = 'pictures'",
            "no [[files]] table is named `pictures`",
        ),
        (
            "format = 1\n[[files]]\nname = '../up'\nsize = 1",
            "needs a name of its own",
        ),
        (
            "format = 1\n[[files]]\nname = 'a'\nsize = '1GiB'\ncount = 5",
            "at most 100,000 files and 4 GiB",
        ),
        (
            "format = 1\n[[answer]]\nbets = 'runtime'",
            "line 3: unknown key `bets`; did you mean `best`?",
        ),
        (
            "format = 1\npart = [{ name = 'one' }]\nanswer = [{ parts = ['on'] }]",
            "did you mean `one`?",
        ),
        ("connections = 4", "put `format = 1` on its first line"),
        ("format = 2", "upgrade ioduel"),
        ("format = '1'", "write `format = 1`"),
        (
            "format = 1\nrounds\u{a0}= 2",
            "line 2: it holds a no-break space",
        ),
        (
            "format = 1\nname = “shop”",
            "line 2: it holds a curly quote",
        ),
    ];
    for (text, message) in cases {
        ioduel("compare mine.toml", &[("mine.toml", text.as_bytes())])
            .exits(2)
            .says(message);
    }
}

fn every_built_in_scenario_runs_from_its_printed_text() {
    let listing = ioduel("scenarios", &[]).exits(0).stdout;
    let names: Vec<_> = listing
        .lines()
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !name.is_empty())
        .collect();
    assert!(names.len() >= 16, "{listing}");
    // These two need servers that are outside the default build.
    for name in names
        .into_iter()
        .filter(|name| !["peers", "frameworks"].contains(name))
    {
        let text = ioduel(&format!("scenarios {name}"), &[])
            .exits(0)
            .stdout
            .replace("needs-cores =", "# needs-cores =");
        let line = "compare copy.toml --models epoll -c 32 --idle 20 -n 30 --rounds 1 --warmup 0";
        let results = ioduel(line, &[("copy.toml", text.as_bytes())])
            .exits(0)
            .says("Charts and all tables")
            .results();
        assert_eq!(results["scenario"]["name"], name);
        // A probe runs for a time, and not for the 30 requests.
        let points = items(&results["points"])
            .iter()
            .zip(items(&results["cells"]));
        let mut measured = points.filter(|(point, _)| point["probe"] == false);
        assert!(
            measured.all(|(_, cell)| cell["rounds"][0]["scheduled"] == 30),
            "{name}"
        );
    }
}

fn a_scenario_fits_itself_to_the_descriptor_limit_or_names_the_one_it_needs() {
    let run = |words: &str| {
        let (out, mut command) = (tempfile::tempdir().unwrap(), support::ioduel());
        support::limit(&mut command, Resource::Nofile, 1024);
        let output = command
            .arg("compare")
            .args(words.split(' '))
            .arg("--out")
            .arg(out.path())
            .output()
            .unwrap();
        (
            output.status.code(),
            String::from_utf8(output.stderr).unwrap(),
        )
    };
    let (code, said) = run("idle-connections --models epoll --rounds 1 -d 20ms");
    assert!(
        code == Some(0) && said.contains("Idle connections were cut from 10000 to"),
        "{said}"
    );
    let (code, said) = run("connection-storm");
    assert!(
        code == Some(2) && said.contains("8000 connections need 16108 descriptors"),
        "{said}"
    );
}

fn a_question_about_more_cores_is_refused_before_the_run() {
    let text = "format = 1\nmodels = ['epoll']\nneeds-cores = 4096\nconnections = 4\nrequests = 50\nrounds = 1\n";
    let run = |more: &str| {
        ioduel(
            "compare cores.toml",
            &[("cores.toml", (text.to_owned() + more).as_bytes())],
        )
    };
    let refused = run("")
        .exits(2)
        .says("this machine cannot answer the question: it needs 4096 cores");
    assert!(!refused.folder.path().join("results").exists());
    // A point needs no more cores than it has workers, and the others are left out.
    let partly = run("workers = [1, 4096]\npart = [{ name = 'a' }, { name = 'b' }]")
        .exits(0)
        .says("Left out");
    assert_eq!(
        each(&partly.results()["points"], "/needs_cores"),
        json!([1, 1])
    );
}

fn a_large_mix_runs_under_a_short_title() {
    let mix = |request: fn(usize) -> String| {
        let requests: String = (0..20_000).map(request).collect();
        format!("format = 1\nrequest = [{requests}{{ path = '/sleep/1' }}]")
    };
    let line = "compare mix.toml --models epoll -c 4 -n 100 --rounds 1 --warmup 0";
    let unnamed = mix(|size| format!("{{ path = '/bytes/{size}' }},\n"));
    let results = ioduel(line, &[("mix.toml", unnamed.as_bytes())])
        .exits(0)
        .results();
    let point = &results["points"][0];
    assert_eq!(
        point["title"],
        "a mix of 20001 requests, 4 connections, closed loop"
    );
    assert_eq!(point["uses_timers"], true);
    assert_eq!(results["cells"][0]["rounds"][0]["requests"], 100);

    let named = mix(|name| format!("{{ path = '/', name = '{name}' }},\n"));
    ioduel(line, &[("mix.toml", named.as_bytes())])
        .exits(2)
        .says("a mix may have 200 names");
}

fn a_body_from_a_pipe_reaches_every_point() {
    let (out, (input, mut pipe)) = (tempfile::tempdir().unwrap(), std::io::pipe().unwrap());
    pipe.write_all(b"0123456789").unwrap();
    drop(pipe);
    let line = "compare --models epoll --path /echo#top --body @/dev/stdin --sweep pipeline=1,2 -c 2 -n 10 --rounds 1 --out";
    let mut command = support::ioduel();
    command.args(line.split(' ')).arg(out.path()).stdin(input);
    assert!(command.output().unwrap().status.success());
    let results = ioduel_analysis::open(out.path()).unwrap();
    let bytes = results
        .cells()
        .map(|entry| entry.cell.rounds[0].measurement.tally.body_bytes);
    assert_eq!(bytes.collect::<Vec<_>>(), [100, 100]);
    assert_eq!(results.plan.points[0].key["path"], "/echo");
}
