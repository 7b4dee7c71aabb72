//! `ioduel load https://…`, against our own servers and other people's.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::Arc;

use ioduel_results::Measurement;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::daemon::Daemon;
use crate::support::{self, Server};
use crate::{Case, cases, certificates, outcomes, run};

pub const CASES: &[Case] = cases![
    every_kind_of_load_works_over_tls,
    a_bad_certificate_is_named_before_the_run,
    the_wrong_scheme_is_named,
    nginx_and_h2o_give_no_error,
    a_body_that_tls_did_not_end_is_an_error,
    the_name_is_the_flags_or_the_host_headers_or_the_urls,
    openssl_s_server_is_loaded_or_its_refusal_is_explained,
    certificates_and_keys_are_read_however_they_were_joined,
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
            ("expired.pem", Some("expired.pem"), Some("has expired")),
            ("leaf.pem", Some("leaf.pem"), None),
            ("leaf.pem", Some("ca.pem"), Some("without its intermediate")),
            (
                "elsewhere.pem",
                Some("elsewhere.pem"),
                Some(": elsewhere.invalid"),
            ),
            ("version1.pem", Some("ca.pem"), Some("X.509 version 1")),
            (
                "unnamed.pem",
                Some("unnamed.pem"),
                Some("has no subjectAltName"),
            ),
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
        let outcome = run(engine, &url, "-n 4 -c 1 -k");
        assert_eq!(outcomes(&outcome.measurement()), "2 + 2 truncated");
        assert!(outcome.stderr.contains("without TLS's close_notify"));
        server.join().unwrap();
    });
}

fn the_name_is_the_flags_or_the_host_headers_or_the_urls(engine: &str) {
    with_certificates(|path| {
        let (certificate, key) = (path("elsewhere.pem"), path("pkcs8.key"));
        let http =
            format!("access_log off; ssl_certificate {certificate}; ssl_certificate_key {key};");
        // The length of the reply tells which name was sent.
        let nginx = Daemon::secure_nginx("/".as_ref(), &http, "return 200 $ssl_server_name;");
        let url = format!("https://{}/", nginx.address);
        let trusting = format!("--cacert {}", path("ca.pem"));
        for (flags, name) in [
            (
                format!("{trusting} -H Host:elsewhere.invalid"),
                "elsewhere.invalid",
            ),
            (
                format!("{trusting} -H host:elsewhere.invalid:8443"),
                "elsewhere.invalid",
            ),
            (
                format!("{trusting} -H Host:a --server-name elsewhere.invalid"),
                "elsewhere.invalid",
            ),
            ("-k --server-name b.test".to_owned(), "b.test"),
            ("-k".to_owned(), ""),
        ] {
            let tally = clean(engine, &url, &format!("-n 1 -c 1 {flags}")).tally;
            assert_eq!(tally.body_bytes, name.len() as u64, "{flags}");
        }
        let refusal = run(engine, &url, "-k --server-name a/b");
        assert!(refusal.code == Some(2) && refusal.stderr.contains("neither a host name"));
    });
}

fn openssl_s_server_is_loaded_or_its_refusal_is_explained(engine: &str) {
    with_certificates(|path| {
        for (certificate, flags, refusal) in [
            ("version1.pem", "", None),
            ("version1.pem", "-tls1_2", None),
            ("own.pem", "-groups P-256", None),
            ("own.pem", "-groups P-384", None),
            ("own.pem", "-groups P-521", Some("shares no cipher, group")),
            ("own.pem", "-Verify 1", Some("wants a client certificate")),
            ("own.pem", "-alpn h2", Some("no HTTP/2")),
        ] {
            let server = Daemon::openssl(&path(certificate), &path("pkcs8.key"), flags);
            // It serves one connection at a time.
            let load = "-k -n 3 -c 1 --requests-per-connection 1";
            let outcome = run(engine, &format!("https://{}/", server.address), load);
            let said = &outcome.stderr;
            assert_eq!(
                outcome.code,
                Some(refusal.is_some().into()),
                "{flags}: {said}"
            );
            match refusal {
                Some(words) => assert!(said.contains(words), "{flags}: {said}"),
                None => assert_eq!(outcomes(&outcome.measurement()), "3"),
            }
        }
    });
}

/// Both `serve --cert` and `load --cacert` read the files. The servers share one TLS layer.
fn certificates_and_keys_are_read_however_they_were_joined(engine: &str) {
    with_certificates(|path| {
        let [leaf, middle, root, key] = ["leaf.pem", "middle.pem", "ca.pem", "sec1.key"]
            .map(|name| fs::read_to_string(path(name)).unwrap());
        let parts = [&*key, &leaf, &middle, &root];
        let joined = path("joined.pem");
        for text in [
            [&*root, &middle, &leaf, &key].concat(),
            parts.map(str::trim_end).concat(),
            parts.map(|part| format!("\u{feff}{part}")).concat(),
            parts.concat().replace('\n', "\n    "),
            parts.concat().replace('\n', " "),
            parts.concat().replace('\n', "\r"),
            parts.concat().replace('\n', "\n\n"),
            parts.concat().replace("\n-----END", "\n\n-----END"),
        ] {
            fs::write(&joined, &text).unwrap();
            let server = Server::start("epoll", &["--cert", &joined, "--key", &joined]);
            let url = url(server.address.port(), "/plaintext");
            for trusted in [&joined, &path("ca.pem")] {
                clean(engine, &url, &format!("-n 1 -c 1 --cacert {trusted}"));
            }
        }

        let openssl = |line: &str| {
            let mut command = Command::new("openssl");
            command.args(line.split(' ')).current_dir(path(""));
            command.output().unwrap()
        };
        for (making, words) in [
            ("pkey -in pkcs8.key -aes256 -passout pass:abcd", "encrypted"),
            (
                "pkey -in pkcs8.key -aes256 -passout pass:abcd -traditional",
                "encrypted",
            ),
            (
                "pkey -in pkcs1.key -aes256 -passout pass:abcd -traditional",
                "encrypted",
            ),
            ("pkey -in pkcs8.key -outform DER", "converts DER"),
            (
                "ecparam -genkey -name secp521r1",
                "none of RSA from 2048 bits",
            ),
        ] {
            fs::write(&joined, openssl(making).stdout).unwrap();
            let flags = ["--cert", &path("own.pem"), "--key", &joined];
            let (status, said) = Server::try_spawn(&mut support::serve("epoll", &flags))
                .err()
                .unwrap();
            assert!(
                status.code() == Some(2) && said.contains(words),
                "{making}: {said}"
            );
        }

        let server = Server::start("epoll", &["--tls"]);
        for (group, name) in [("P-256", "prime256v1"), ("X25519", "X25519")] {
            let client = openssl(&format!(
                "s_client -groups {group} -connect {}",
                server.address
            ));
            let said = String::from_utf8_lossy(&client.stdout);
            assert!(client.status.success() && said.contains(name), "{said}");
        }
    });
}
