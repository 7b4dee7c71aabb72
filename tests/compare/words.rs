//! Plain words on the command line, and the help and lists that teach them.

use serde_json::json;

use crate::{each, ioduel, trials};

trials![
    models_and_a_scenario_are_plain_words_in_any_order,
    a_lone_word_that_names_a_file_is_that_file,
    a_wrong_word_gets_the_command_to_type,
    short_help_fits_a_screen_and_long_help_has_every_flag,
    the_lists_fit_80_columns,
];

const BRIEFLY: &str = "-c 2 -n 20 --rounds 1 --warmup 0";

fn models_and_a_scenario_are_plain_words_in_any_order() {
    for words in [
        "poll b=epoll:trigger=level",
        "compare poll,b=epoll:trigger=level",
        "--models poll b=epoll:trigger=level",
    ] {
        let results = ioduel(&format!("{words} {BRIEFLY}"), &[])
            .exits(0)
            .results();
        assert_eq!(each(&results["cells"], "/model"), json!(["poll", "b"]));
    }
    for words in ["pipelining poll", "compare poll pipelining"] {
        let results = ioduel(&format!("{words} {BRIEFLY}"), &[])
            .exits(0)
            .results();
        assert_eq!(results["scenario"]["name"], "pipelining");
        assert_eq!(results["scenario"]["models"], json!(["poll"]));
    }
    ioduel("tls gateway", &[]).exits(2).says("a run takes one");
    ioduel("epoll:trigger=both", &[])
        .exits(2)
        .says("one of edge, level");
}

fn a_lone_word_that_names_a_file_is_that_file() {
    let file: &[u8] = b"format = 1\nmodels = ['poll']";
    for (words, models) in [
        ("epoll", json!(["poll"])),
        ("epoll select", json!(["epoll", "select"])),
    ] {
        let ran = ioduel(&format!("compare {words} {BRIEFLY}"), &[("epoll", file)]).exits(0);
        assert_eq!(each(&ran.results()["cells"], "/model"), models);
    }
}

fn a_wrong_word_gets_the_command_to_type() {
    for (typed, meant) in [
        ("tokoi monoio", "tokio monoio"),
        ("compare tokio monio -c 8", "compare tokio monoio -c 8"),
        ("epoll io_uring", "epoll uring"),
        ("gatway", "gateway"),
        ("TLS", "tls"),
        ("idle", "idle-connections"),
        ("serv tokio --listen :80", "serve tokio --listen :80"),
        ("compare modles", "models"),
    ] {
        let said = ioduel(typed, &[]).exits(2).stderr;
        assert!(said.contains(&format!("\n  ioduel {meant}\n")), "{said}");
    }
    let said = ioduel("xyzzy", &[]).exits(2).says("ioduel -h").stderr;
    assert!(!said.contains("did you mean"), "{said}");
    ioduel("missing.toml", &[]).exits(2).says("No such file");
}

#[track_caller]
fn assert_fits(text: &str, lines: usize) {
    let is_narrow = text.lines().all(|line| line.chars().count() <= 80);
    assert!(is_narrow && text.lines().count() <= lines, "{text}");
}

fn short_help_fits_a_screen_and_long_help_has_every_flag() {
    let overview = ioduel("-h", &[]).exits(0).stdout;
    assert_fits(&overview, 24);
    let commands = overview.lines().skip_while(|line| *line != "Commands:");
    let commands = commands.map_while(|line| line.split_whitespace().next());
    let commands: Vec<_> = commands.skip(1).filter(|name| *name != "help").collect();
    assert!(commands.len() >= 10, "{overview}");
    for command in commands {
        assert_fits(&ioduel(&format!("{command} -h"), &[]).exits(0).stdout, 24);
        assert_fits(&ioduel(&format!("{command} --help"), &[]).stdout, 400);
    }
    assert!(!ioduel("compare -h", &[]).stdout.contains("--launcher"));
    ioduel("compare --help", &[])
        .says("Hosts and CPUs:")
        .says("--launcher");
}

fn the_lists_fit_80_columns() {
    let models = ioduel("models", &[])
        .exits(0)
        .says("glommio rings per core");
    assert_fits(&models.stdout, 80);
    let epoll = ioduel("models epoll", &[]).says("trigger=edge|level");
    assert_fits(&epoll.stdout, 24);
    ioduel("models epol", &[]).exits(2).says("`epoll`?");
    let scenarios = ioduel("scenarios", &[])
        .exits(0)
        .says("gateway 110 s Which runtime");
    assert_fits(&scenarios.stdout, 80);
}
