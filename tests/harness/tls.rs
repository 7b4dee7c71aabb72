//! `compare --tls`: the run's certificate, and entries that negotiate differently.

use std::path::Path;

use ioduel_analysis::agreement;
use libtest_mimic::Trial;

use crate::run::{BRIEF, Run, assert_sound, cell, cells, entry, has, trial, trials};
use crate::{certificates, support};

pub fn all() -> Vec<Trial> {
    let mut trials = trials![
        the_runs_key_is_its_users_alone_and_is_gone_afterwards,
        a_part_with_tls_knows_its_twin_in_plain_text,
    ];
    let other = trial(
        "another_version_of_tls_gets_no_verdict",
        another_version_gets_no_verdict,
    );
    trials.push(support::needs(other, &["nginx", "openssl"]));
    trials
}

fn the_runs_key_is_its_users_alone_and_is_gone_afterwards() {
    let run = Run::new();
    let theirs = r#"stat -c "%a %n" "${KEY%/*}" "$KEY" > seen; exec "$IODUEL" serve poll --listen $HOST:$PORT --cert "$CERT" --key "$KEY""#;
    let flags = format!(
        "{BRIEF} --detail --tls --tls-resume --requests-per-connection 2 --path /json --models epoll --external 'theirs={theirs}'"
    );
    run.expect(0, &mut run.compare(&flags));
    let (results, seen) = (run.results(), run.read("seen"));
    for (line, mode) in seen.lines().zip(["700 ", "600 "]) {
        assert!(
            !Path::new(line.strip_prefix(mode).unwrap()).exists(),
            "{seen}"
        );
    }
    for cell in cells(&results) {
        assert_sound(cell);
        let tally = &cell.rounds[0].measurement.tally;
        assert!(2 * tally.resumed > tally.histograms.handshake.len());
        let agreed = "TLS 1.3 with X25519, TLS13_AES_128_GCM_SHA256 and an ECDSA P-256 key";
        assert_eq!(cell.tls.as_ref().unwrap().to_string(), agreed);
        has(&run.table(), agreed);
    }
}

fn a_part_with_tls_knows_its_twin_in_plain_text() {
    let run = Run::new();
    let scenario = "format = 1\n[[part]]\nname = 'plain'\n[[part]]\nname = 'secure'\ntls = true";
    std::fs::write(run.path("both.toml"), scenario).unwrap();
    run.expect(
        0,
        &mut run.compare(&format!("both.toml {BRIEF} --detail --models epoll,poll")),
    );
    let results = run.results();
    assert_eq!(
        results.plan.points[1].plain.as_ref(),
        Some(&results.plan.points[0].key)
    );
    assert_eq!(
        cells(&results)
            .iter()
            .filter(|cell| cell.tls.is_some())
            .count(),
        2
    );
    has(&run.table(), "== secure: /plaintext, TLS, 4 connections");
}

fn another_version_gets_no_verdict() {
    let (run, nginx) = (Run::new(), support::program("nginx").unwrap());
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|module| format!("{module}_temp_path tmp;"))
        .concat();
    run.script("old.sh", &format!(
        r#"echo "daemon off; master_process off; pid pid; error_log stderr crit; events {{}} http {{ {temporary}
            access_log off; ssl_protocols TLSv1.2; ssl_certificate $CERT; ssl_certificate_key $KEY;
            server {{ listen $HOST:$PORT ssl; return 200 'Hello, World!'; }} }}" > config
        exec {nginx:?} -p . -c config"#
    ));
    // One with a certificate of its own is not believed.
    let folder = certificates::make();
    let own = format!(
        r#"exec "$IODUEL" serve poll --listen $HOST:$PORT --cert {0}/own.pem --key {0}/pkcs8.key"#,
        folder.path().display()
    );
    let flags = format!(
        "{BRIEF} --tls --path /plaintext --models epoll --external old=./old.sh --external 'own={own}'"
    );
    run.expect(1, &mut run.compare(&flags));
    let results = run.results();
    let how = agreement::difference(entry(&results, "epoll"), entry(&results, "old"));
    has(&how.unwrap().to_string(), "old speaks TLS 1.2");
    has(
        cell(&results, "own").failure.as_ref().unwrap(),
        "unknown issuer",
    );
}
