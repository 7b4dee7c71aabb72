//! `compare --mirror`: models that answer with copies of an external's replies.

use std::fs;

use libtest_mimic::Trial;

use crate::mock;
use crate::run::{BRIEF, Run, assert_sound, cell, cells, has, trials};

pub fn all() -> Vec<Trial> {
    trials![
        a_services_own_work_is_split_from_its_io_at_two_loads,
        a_mix_with_bodies_is_mirrored_through_tls,
        replies_that_vary_are_mirrored_and_no_cookie_is_kept,
        #[slow]
        what_cannot_be_mirrored_is_refused,
        a_difference_from_an_external_is_not_credited_to_the_runtime,
    ]
}

const ROUTES: &str = r#"--external 'mine=exec "$IODUEL" serve poll --listen $HOST:$PORT ${CERT:+--cert $CERT --key $KEY}'"#;

fn a_services_own_work_is_split_from_its_io_at_two_loads() {
    let run = Run::new();
    let flags = format!(
        "{BRIEF} --models tokio,epoll --path /orders {} --mirror work",
        mock::external("work")
    );
    run.expect(0, &mut run.compare(&flags));
    let results = run.results();
    assert_eq!(
        results
            .points()
            .iter()
            .map(|point| point.workload.open_loop)
            .collect::<Vec<_>>(),
        [false, true]
    );
    for point in results.points() {
        let mirror = point.analysis.mirror.as_ref().unwrap();
        assert_eq!(
            [&mirror.of, &mirror.floor, &mirror.best],
            ["work", "tokio", "epoll"]
        );
        // The mirrors are given the service's work, which is no part of their figures.
        let added = point.cell("tokio").unwrap().cell.rounds[0].added_work_us;
        assert!(added > Some(20.0), "{added:?}");
        assert!(mirror.io_share.unwrap().value < 0.9);
        assert!(mirror.saving.unwrap().bounds().is_some());
    }
    for cell in results.cells().map(|entry| entry.cell) {
        assert_sound(cell);
        assert_eq!(
            cell.replies[0].checksum,
            cells(&results)[2].replies[0].checksum
        );
    }
    has(&run.table(), "work, with its I/O on epoll");
    has(&run.table(), "The share of its CPU that socket I/O takes");
}

fn a_mix_with_bodies_is_mirrored_through_tls() {
    let run = Run::new();
    let scenario =
        "format = 1\ntls = true\nrate = 500\nmirror = 'mine'\ncheck = 'body'\nrequest = [
        { name = 'a', path = '/echo', body = 'one' },
        { name = 'b', path = '/echo', body = 'two', header = ['X-Kind: b'] },
        { name = 'c', path = '/api?bytes=70000' },
        { name = 'd', path = '/json', method = 'HEAD' },
    ]";
    fs::write(run.path("mix.toml"), scenario).unwrap();
    run.expect(
        0,
        &mut run.compare(&format!("mix.toml {BRIEF} --models tokio {ROUTES}")),
    );
    let results = run.results();
    cells(&results).into_iter().for_each(assert_sound);
    let bodies = |label| {
        cell(&results, label)
            .replies
            .iter()
            .map(|reply| (reply.length, reply.checksum))
            .collect::<Vec<_>>()
    };
    assert_eq!(bodies("tokio"), bodies("mine"));
    assert!(
        results.analysis.points[0]
            .mirror
            .as_ref()
            .unwrap()
            .io_share
            .is_some()
    );
}

fn replies_that_vary_are_mirrored_and_no_cookie_is_kept() {
    let run = Run::new();
    fs::create_dir(run.path("tmp")).unwrap();
    let flags = format!(
        "{BRIEF} -R 500 --models tokio {} --mirror chunks",
        mock::external("chunks")
    );
    run.expect(0, run.compare(&flags).env("TMPDIR", run.path("tmp")));
    let results = run.results();
    let lengths = cell(&results, "tokio").replies[0]
        .sample
        .as_ref()
        .unwrap()
        .lengths;
    assert_eq!((lengths.shortest, lengths.longest), (100, 106));
    assert!(
        results.analysis.points[0]
            .mirror
            .as_ref()
            .unwrap()
            .io_share
            .is_some()
    );
    for name in ["out/results.json", "out/report.html", "stdout", "stderr"] {
        assert!(
            !run.read(name).is_empty() && !run.read(name).contains("oatmeal"),
            "{name}"
        );
    }
    assert_eq!(fs::read_dir(run.path("tmp")).unwrap().count(), 0);
}

fn what_cannot_be_mirrored_is_refused() {
    for (flags, code, words) in [
        ("--mirror tokio", 2, "takes the label of an external"),
        (
            "--mirror mine --models poll --baseline mine",
            2,
            "add tokio to --models",
        ),
        ("--mirror mine --subscribers 2", 2, "--subscribers"),
        ("--mirror mine many.toml", 2, "at most 256 requests"),
        (
            "--mirror mine --models tokio --bytes 1GiB",
            1,
            "larger than the limit of 16MiB",
        ),
    ] {
        let run = Run::new();
        let many = "format = 1\nfiles = [{ name = 'a', size = 1, count = 257 }]\nrequest = [{ files = 'a' }]";
        fs::write(run.path("many.toml"), many).unwrap();
        run.expect(code, &mut run.compare(&format!("{BRIEF} {ROUTES} {flags}")));
        has(&run.read("stderr"), words);
    }
}

fn a_difference_from_an_external_is_not_credited_to_the_runtime() {
    let run = Run::new();
    run.expect(
        0,
        &mut run.compare(&format!("{BRIEF} --models tokio --path /json {ROUTES}")),
    );
    has(&run.table(), "--mirror separates the two");
}
