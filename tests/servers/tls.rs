//! What is particular to TLS. The routes' and the faults' checks run through it too.

use std::io::{ErrorKind, Read, Write};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, thread};

use rustls::{ALL_VERSIONS, ClientConfig, HandshakeKind, version};

use crate::check::{Check, TRANSFER, check};
use crate::client::{Client, HELLO, echo, get};
use crate::model::Model;
use crate::programs;
use crate::root::LARGE;
use crate::support::{self, Server, wait_until};
use crate::tools::{reports, run};
use crate::upstream::{ok, proxy};
use crate::{certificates, observe, secure};

pub const CHECKS: &[Check] = &[
    check!(tls_may_be_split_at_any_byte_or_come_all_at_once, per: Model, options: TRANSFER),
    check!(both_versions_resume_and_keys_may_be_updated, per: Loop),
    check!(plain_http_and_broken_records_get_a_prompt_close, per: Loop),
    check!(a_stalled_handshake_ends_at_the_header_timeout, per: Loop, options: &["direct"]),
    check!(a_slow_reader_of_a_large_reply_costs_bounded_memory, per: Loop, options: TRANSFER),
    check!(close_notify_comes_before_the_end, per: Model, ability: Some("files"), options: TRANSFER),
    check!(the_proxy_speaks_tls_to_its_client_only, per: Loop, ability: Some("calls")),
    check!(other_peoples_clients_get_no_error, per: Loop, ability: Some("files"), needs: &["curl", "wrk", "h2load", "openssl"]),
    check!(keys_and_certificates_are_read_as_people_keep_them, per: Nothing, needs: &["curl", "openssl"]),
    check!(a_cpu_without_the_instructions_is_told_so, per: Nothing, only: is_debug_x86),
];

/// The client's side is driven by hand, and its bytes go out in pieces of this size.
fn tls_may_be_split_at_any_byte_or_come_all_at_once(model: &Model) {
    let server = model.start(&["--tls"]);
    for (piece, versions) in [1, 7, usize::MAX]
        .into_iter()
        .flat_map(|piece| ALL_VERSIONS.chunks(1).map(move |one| (piece, one)))
    {
        let (client, mut tls) = (
            Client::plain(&server),
            secure::begin(&secure::config(versions)),
        );
        let (mut socket, mut reply) = (&client.stream().socket, Vec::new());
        // It waits for the handshake, and then leaves with the client's last message.
        tls.writer()
            .write_all(&[echo(&LARGE[..300]), get("/plaintext")].concat())
            .unwrap();
        while !reply.ends_with(HELLO) {
            let mut wire = Vec::new();
            while tls.write_tls(&mut wire).unwrap() > 0 {}
            wire.chunks(piece)
                .for_each(|bytes| socket.write_all(bytes).unwrap());
            assert_ne!(tls.read_tls(&mut socket).unwrap(), 0);
            tls.process_new_packets().unwrap();
            let _ = tls.reader().read_to_end(&mut reply);
        }
        assert!(reply.windows(300).any(|part| part == &LARGE[..300]));
    }
}

fn client(server: &Server, config: &Arc<ClientConfig>) -> Client {
    Client::over(Client::dial(server), Some(secure::begin(config)))
}

fn both_versions_resume_and_keys_may_be_updated(model: &Model) {
    let server = model.start(&["--tls", "--workers", "3"]);
    for version in [&version::TLS13, &version::TLS12] {
        let config = secure::config(&[version]);
        for kind in [
            HandshakeKind::Full,
            HandshakeKind::Resumed,
            HandshakeKind::Resumed,
        ] {
            let mut client = client(&server, &config);
            for _ in 0..3 {
                client.hello();
                let mut tls = client.stream().tls.as_ref().unwrap().lock().unwrap();
                let agreed = (
                    tls.handshake_kind(),
                    tls.protocol_version(),
                    tls.alpn_protocol(),
                );
                assert_eq!(
                    agreed,
                    (Some(kind), Some(version.version), Some(&b"http/1.1"[..]))
                );
                assert_eq!(
                    tls.refresh_traffic_keys().is_ok(),
                    version == &version::TLS13
                );
            }
        }
    }
}

fn plain_http_and_broken_records_get_a_prompt_close(model: &Model) {
    let mut server = model.start(&["--tls"]);
    observe::recovers(&server, || {
        let answer = Client::plain(&server).send(&get("/plaintext")).rest();
        assert!(answer.starts_with(&[0x15, 0x03]), "no alert: {answer:?}");

        let mut client = Client::connect(&server);
        client.hello();
        let forged = [&[0x17, 3, 3, 0, 32][..], &[7; 32]].concat();
        (&client.stream().socket).write_all(&forged).unwrap();
        let error = client.0.read(&mut [0]).unwrap_err();
        assert!(error.to_string().contains("BadRecordMac"), "{error}");
    });
    server.signal(rustix::process::Signal::TERM);
    server.wait();
    assert!(server.stderr().contains("tls=2"), "{}", server.stderr());

    let plain = model.start(&[]);
    let error = client(&plain, &secure::config(ALL_VERSIONS))
        .stream()
        .handshake();
    assert_eq!(error.unwrap_err().kind(), ErrorKind::InvalidData);
}

fn a_stalled_handshake_ends_at_the_header_timeout(model: &Model) {
    let server = model.start(&[
        "--tls",
        "--header-timeout",
        "1500ms",
        "--idle-timeout",
        "1h",
    ]);
    let mut hello = Vec::new();
    secure::begin(&secure::config(ALL_VERSIONS))
        .write_tls(&mut hello)
        .unwrap();
    let mut served = Client::connect(&server);
    served.stream().handshake().unwrap();
    observe::recovers(&server, || {
        let start = Instant::now();
        let mut stalled = [0, 20, hello.len()].map(|sent| {
            let mut client = Client::plain(&server);
            client.send(&hello[..sent]);
            client
        });
        stalled.iter_mut().for_each(|client| drop(client.rest()));
        assert!(start.elapsed() >= Duration::from_millis(1400));
    });
    served.hello();
}

fn a_slow_reader_of_a_large_reply_costs_bounded_memory(model: &Model) {
    let server = model.start(&["--tls"]);
    let mut client = Client::connect(&server);
    let block = client.get("/bytes/1048576").body;
    let before = observe::memory(&server);
    assert_eq!(
        client.send(&get("/bytes/67108864")).head().length(),
        64 << 20
    );
    for number in 0..64 {
        assert!(client.read(1 << 20) == block);
        if number < 4 {
            thread::sleep(Duration::from_millis(50));
            let grown = observe::memory(&server).saturating_sub(before);
            assert!(grown < 8 << 20, "grew by {grown} bytes");
        }
    }
}

/// [`Client::ends`] fails on an end that has none.
fn close_notify_comes_before_the_end(model: &Model) {
    let server = model.start(&["--tls"]);
    for (request, status) in [
        ("GET /plaintext HTTP/1.0\r\n\r\n", 200),
        (
            "GET /bytes/300000 HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n",
            200,
        ),
        ("GET /files/1000003 HTTP/1.0\r\n\r\n", 200),
        ("bad\x01request\r\n\r\n", 400),
    ] {
        let mut client = Client::connect(&server);
        assert_eq!(client.send(request.as_bytes()).reply().status, status);
        client.ends();
    }
}

fn the_proxy_speaks_tls_to_its_client_only(model: &Model) {
    let (_server, upstream, mut client) = proxy(model, &["--tls"]);
    let mut link = upstream.pooled(&mut client);
    client.send(&[get("/proxy/large"), get("/plaintext")].concat());
    link.request();
    link.send(&ok(&LARGE[..200_000]));
    client.reply().is(&LARGE[..200_000]);
    client.reply().is(HELLO);
}

const CURL: &str = "curl -q --silent --show-error --fail --noproxy * --max-time 20";

fn other_peoples_clients_get_no_error(model: &Model) {
    let server = model.start(&["--tls"]);
    let (file, echo) = (server.url("/files/1000003"), server.url("/echo"));
    for arguments in [
        file.clone(),
        format!("--tls-max 1.2 {file}"),
        format!("--data-binary @1000003 {echo}"),
    ] {
        assert!(
            run(&format!("{CURL} -k {arguments}")) == LARGE[..1_000_003],
            "{arguments}"
        );
    }
    crate::tools::wrk_gets_no_error_from(&server.url("/sleep/2"));
    let line = format!("h2load --h1 -n 100 -c 4 -m 4 -N 20 {}", server.url("/json"));
    reports(&line, &["100 succeeded, 0 failed, 0 errored", "100 2xx"]);

    let mut openssl = Command::new(support::program("openssl").unwrap());
    openssl.args([
        "s_client",
        "-quiet",
        "-connect",
        &server.address.to_string(),
    ]);
    let child = openssl
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn();
    let mut child = child.unwrap();
    child
        .stdin
        .as_mut()
        .unwrap()
        .write_all(b"GET /plaintext HTTP/1.0\r\n\r\n")
        .unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(
        output.status.success() && output.stdout.ends_with(HELLO),
        "{output:?}"
    );
    // Left to itself, rustls would choose the dearest of these.
    reports(
        &format!(
            "openssl s_client -groups X25519:P-256:P-384 -connect {}",
            server.address
        ),
        &["X25519"],
    );
}

fn keys_and_certificates_are_read_as_people_keep_them(model: &Model) {
    let folder = certificates::make();
    let path = |name: &str| folder.path().join(name).display().to_string();
    let read = |name: &str| fs::read_to_string(path(name)).unwrap();
    let both = format!(
        "\u{feff}Bag Attributes\n  name: é\n{}\nsubject=x\n{}thanks",
        read("chain.pem"),
        read("sec1.key")
    );
    fs::write(path("both.pem"), both.replace('\n', "\r\n")).unwrap();
    fs::write(path("marked.pem"), format!("\u{feff}{}", read("chain.pem"))).unwrap();
    let start = |certificate: &str, key: &str| {
        Server::try_spawn(&mut model.command(&["--cert", &path(certificate), "--key", &path(key)]))
    };
    for (certificate, key, root) in [
        ("chain.pem", "pkcs8.key", "ca.pem"),
        ("marked.pem", "pkcs8.key", "ca.pem"),
        ("both.pem", "both.pem", "ca.pem"),
        ("own.pem", "sec1.key", "own.pem"),
        ("rsa.pem", "pkcs1.key", "rsa.pem"),
    ] {
        let server = start(certificate, key).unwrap();
        let url = format!("https://localhost:{}/plaintext", server.address.port());
        assert_eq!(run(&format!("{CURL} --cacert {} {url}", path(root))), HELLO);
    }
    for (certificate, key, words) in [
        ("chain.pem", "ca.key", "does not match"),
        ("chain.pem", "pkcs1.key", "does not match"),
        ("chain.pem", "chain.pem", "no private key"),
        ("pkcs8.key", "pkcs8.key", "no certificate"),
        ("absent", "pkcs8.key", "cannot read --cert"),
    ] {
        let (status, said) = start(certificate, key).err().unwrap();
        assert!(status.code() == Some(2) && said.contains(words), "{said}");
    }
}

/// Only then can the cryptography be told to find an instruction missing.
fn is_debug_x86(model: &Model) -> bool {
    cfg!(all(debug_assertions, target_arch = "x86_64")) && !programs::is_foreign(&model.name)
}

fn a_cpu_without_the_instructions_is_told_so(model: &Model) {
    let start = |flags| {
        let mut command = model.command(flags);
        command.env("GRAVIOLA_CPU_DISABLE_adx", "1");
        command
    };
    let mut secure = start(&["--tls"]);
    let mut child = secure
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    wait_until("it gives up", || child.try_wait().unwrap().is_some());
    let refusal = child.wait_with_output().unwrap();
    let said = String::from_utf8_lossy(&refusal.stderr);
    assert!(
        refusal.status.code() == Some(1) && said.contains("needs a CPU with"),
        "{said}"
    );
    Client::connect(&Server::spawn(&mut start(&[]))).hello();
}
