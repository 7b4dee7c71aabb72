//! `ioduel load https://…`, against our own servers and other people's.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::Arc;

use ioduel_results::Measurement;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::daemon::Daemon;
use crate::support::Server;
use crate::{Case, cases, certificates, outcomes, run};

pub const CASES: &[Case] = cases![
    every_kind_of_load_works_over_tls,
    a_bad_certificate_is_named_before_the_run,
    the_wrong_scheme_is_named,
    nginx_and_h2o_give_no_error,
    a_body_that_tls_did_not_end_is_an_error,
];

pub const NEEDS: &[&str] = &["openssl", "nginx", "h2o"];

fn with_certificates(test: impl FnOnce(&dyn Fn(&str) -> String)) {
    let folder = certificates::make();
    test(&|name| folder.path().join(name).display().to_string());
}

fn url(port: u16, path: &str) -> String {
    format!("https://localhost:{port}{path}")
}

#[track_caller]
fn clean(engine: &str, url: &str, flags: &str) -> Measurement {
    let result = run(engine, url, flags).measurement();
    assert_eq!(
        outcomes(&result),
        result.tally.scheduled.to_string(),
        "{flags}"
    );
    result
}

fn every_kind_of_load_works_over_tls(engine: &str) {
    let server = Server::start("epoll", &["--tls", "--workers", "1"]);
    let load = |path, flags: &str| clean(engine, &server.url(path), &format!("-k {flags}")).tally;
    let kept = load("/plaintext", "-n 500 -c 4 --pipeline 8 --idle 3 --use-idle");
    assert_eq!(
        (kept.body_bytes, kept.connects, kept.idle_open),
        (6500, 0, Some(3))
    );
    assert_eq!(
        load("/bytes/3000000", "-n 4 -c 2 -R 100").body_bytes,
        12_000_000
    );
    let folder = tempfile::tempdir().unwrap();
    let body = folder.path().join("body");
    fs::write(&body, vec![b'x'; 9_000_000]).unwrap();
    let echoed = load(
        "/echo",
        &format!("-n 2 -c 1 --timeout 20s --body @{}", body.display()),
    );
    assert_eq!(echoed.body_bytes, 18_000_000);

    let full = load("/plaintext", "-n 60 -c 12 --requests-per-connection 1");
    assert_eq!((full.histograms.handshake.len(), full.resumed), (60, 0));
    let resumed = load(
        "/plaintext",
        "-n 60 -c 12 --requests-per-connection 1 --tls-resume",
    );
    assert_eq!(
        (resumed.histograms.handshake.len(), resumed.resumed),
        (60, 48)
    );
    assert_eq!(
        load("/", "-n 20 -c 2 --connect-only")
            .histograms
            .handshake
            .len(),
        20
    );
}

fn a_bad_certificate_is_named_before_the_run(engine: &str) {
    with_certificates(|path| {
        for (certificate, root, words) in [
            ("chain.pem", Some("ca.pem"), None),
            ("own.pem", Some("own.pem"), None),
            ("elsewhere.pem", Some("ca.pem"), Some("is for another name")),
            ("chain.pem", Some("rsa.pem"), Some("unknown issuer")),
            ("own.pem", Some("ca.pem"), Some("unknown issuer")),
            ("chain.pem", None, Some("--cacert")),
            ("expired.pem", Some("ca.pem"), Some("has expired")),
        ] {
            let server = Server::start(
                "epoll",
                &["--cert", &path(certificate), "--key", &path("pkcs8.key")],
            );
            let trust = root.map_or(String::new(), |root| format!("--cacert {}", path(root)));
            let url = url(server.address.port(), "/plaintext");
            let outcome = run(engine, &url, format!("-n 3 -c 1 {trust}").trim());
            assert_eq!(
                outcome.code,
                Some(i32::from(words.is_some())),
                "{}",
                outcome.stderr
            );
            assert!(
                outcome.stderr.contains(words.unwrap_or("")),
                "{}",
                outcome.stderr
            );
            clean(engine, &url, "-n 3 -c 1 --insecure");
        }
        let server = Server::start(
            "epoll",
            &["--cert", &path("own.pem"), "--key", &path("pkcs8.key")],
        );
        let by_address = run(
            engine,
            &server.url("/"),
            &format!("-n 1 --cacert {}", path("own.pem")),
        );
        assert!(
            by_address.stderr.contains("is for another name"),
            "{}",
            by_address.stderr
        );
        let no_root = run(
            engine,
            &server.url("/"),
            &format!("--cacert {}", path("pkcs8.key")),
        );
        assert!(no_root.code == Some(2) && no_root.stderr.contains("no certificate"));
    });
}

fn the_wrong_scheme_is_named(engine: &str) {
    for (flags, scheme, words) in [
        (&["--tls"][..], "http", "use https://"),
        (&[], "https", "use http://"),
    ] {
        let server = Server::start("epoll", flags);
        let outcome = run(
            engine,
            &format!("{scheme}://{}/", server.address),
            "-n 3 -c 1 -k",
        );
        assert!(
            outcome.code == Some(1) && outcome.stderr.contains(words),
            "{}",
            outcome.stderr
        );
    }
}

fn nginx_and_h2o_give_no_error(engine: &str) {
    with_certificates(|path| {
        fs::write(path("page"), vec![b'x'; 100_000]).unwrap();
        let (root, certificate, key) = (path(""), path("rsa.pem"), path("pkcs1.key"));
        let nginx = |version| {
            // Only a client that sends the name gets the page.
            let http = format!(
                "access_log off; keepalive_requests 7; ssl_protocols {version}; \
                 ssl_certificate {certificate}; ssl_certificate_key {key};"
            );
            Daemon::secure_nginx(
                root.as_ref(),
                &http,
                "if ($ssl_server_name != localhost) { return 421; }",
            )
        };
        for server in [
            nginx("TLSv1.2"),
            nginx("TLSv1.3"),
            Daemon::secure_h2o(&root, &certificate, &key),
        ] {
            let url = url(server.address.port(), "/page");
            for flags in [
                "-c 3 --pipeline 2",
                "-c 2 --requests-per-connection 1 --tls-resume",
            ] {
                let tally = clean(
                    engine,
                    &url,
                    &format!("-n 40 --cacert {certificate} {flags}"),
                )
                .tally;
                assert_eq!((tally.statuses["200"], tally.body_bytes), (40, 4_000_000));
                assert_eq!(tally.resumed > 0, flags.contains("resume"));
            }
        }
    });
}

fn a_body_that_tls_did_not_end_is_an_error(engine: &str) {
    with_certificates(|path| {
        let chain = vec![CertificateDer::from_pem_file(path("own.pem")).unwrap()];
        let key = PrivateKeyDer::from_pem_file(path("pkcs8.key")).unwrap();
        let builder =
            rustls::ServerConfig::builder_with_provider(rustls_graviola::default_provider().into());
        let builder = builder
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth();
        let config = Arc::new(builder.with_single_cert(chain, key).unwrap());
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = url(listener.local_addr().unwrap().port(), "/");
        // The first connection is the generator's trial handshake. Then every other one is cut.
        let server = std::thread::spawn(move || {
            for (number, socket) in listener.incoming().take(5).enumerate() {
                let connection = rustls::ServerConnection::new(config.clone()).unwrap();
                let mut stream = rustls::StreamOwned::new(connection, socket.unwrap());
                if stream.read(&mut [0; 1000]).is_ok() {
                    stream
                        .write_all(b"HTTP/1.1 200 OK\r\n\r\nuntil the close")
                        .unwrap();
                    if number % 2 == 0 {
                        stream.conn.send_close_notify();
                    }
                    stream.flush().unwrap();
                }
            }
        });
        let result = run(engine, &url, "-n 4 -c 1 -k").measurement();
        assert_eq!(outcomes(&result), "2 + 2 truncated");
        server.join().unwrap();
    });
}
