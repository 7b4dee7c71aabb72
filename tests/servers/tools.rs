//! Other people's clients.

use std::process::Command;

use crate::check::{Check, check};
use crate::daemon::Daemon;
use crate::model::Model;
use crate::root::{self, LARGE, SMALL};
use crate::support;

pub const CHECKS: &[Check] = &[
    check!(curl_gets_no_error, per: Nothing, ability: Some("files"), needs: &["curl"]),
    check!(ab_gets_no_error, per: Nothing, needs: &["ab"]),
    check!(wrk_gets_no_error, per: Nothing, needs: &["wrk"]),
    check!(httperf_gets_no_error, per: Nothing, ability: Some("files"), needs: &["httperf"]),
    check!(h2load_gets_no_error, per: Nothing, needs: &["h2load"]),
    check!(through_the_proxy_they_get_what_nginx_gives, per: Loop, ability: Some("calls"), needs: &["curl", "ab", "wrk", "nginx"]),
];

pub fn run(line: &str) -> Vec<u8> {
    let mut words = line.split(' ');
    let program = support::program(words.next().unwrap()).unwrap();
    let output = Command::new(program)
        .args(words)
        .current_dir(root::path())
        .output()
        .unwrap();
    assert!(output.status.success(), "{line}: {output:?}");
    output.stdout
}

/// Expects each of `phrases` in the tool's report, and returns that with its spacing evened.
pub fn reports(line: &str, phrases: &[&str]) -> String {
    let report = String::from_utf8(run(line)).unwrap();
    let report = report.split_whitespace().collect::<Vec<_>>().join(" ");
    for phrase in phrases {
        assert!(report.contains(phrase), "no {phrase:?} in: {report}");
    }
    report
}

fn curl_gets_no_error(model: &Model) {
    let server = model.start(&[]);
    let curl = "curl -q --silent --show-error --fail --noproxy * --max-time 20";
    let (file, echo) = (server.url("/files/1000003"), server.url("/echo"));
    for arguments in [
        file.clone(),
        format!("--http1.0 {file}"),
        format!("--data-binary @1000003 -H Expect:100-continue {echo}"),
        format!("--data-binary @1000003 -H Transfer-Encoding:chunked {echo}"),
    ] {
        let body = run(&format!("{curl} {arguments}"));
        assert!(body == LARGE[..1_000_003], "{arguments}");
    }
}

fn ab_gets_no_error(model: &Model) {
    let server = model.start(&[]);
    let url = server.url("/plaintext");
    let clean = "Complete requests: 200 Failed requests: 0";
    reports(
        &format!("ab -n 200 -c 8 {url}"),
        &[clean, "HTML transferred: 2600 bytes"],
    );
    reports(
        &format!("ab -k -n 200 -c 8 {url}"),
        &[clean, "Keep-Alive requests: 200"],
    );
}

fn wrk_gets_no_error(model: &Model) {
    let server = model.start(&[]);
    wrk_gets_no_error_from(&server.url("/sleep/2"));
}

pub fn wrk_gets_no_error_from(url: &str) {
    let line = format!("wrk -t 1 -c 8 -d 1s --timeout 20s {url}");
    let report = reports(&line, &["requests in"]);
    for trouble in ["Socket errors", "Non-2xx", " 0 requests in"] {
        assert!(!report.contains(trouble), "{report}");
    }
}

fn httperf_gets_no_error(model: &Model) {
    let server = model.start(&[]);
    let port = server.address.port();
    let load = "--num-conns 10 --num-calls 10 --burst-length 5 --timeout 20";
    let line = format!("httperf --server 127.0.0.1 --port {port} --uri /files/small {load}");
    reports(&line, &["2xx=100 ", "Errors: total 0 "]);
}

fn h2load_gets_no_error(model: &Model) {
    let server = model.start(&[]);
    let line = format!("h2load --h1 -n 400 -c 8 -m 4 -N 20 {}", server.url("/json"));
    reports(&line, &["400 succeeded, 0 failed, 0 errored", "400 2xx"]);
}

fn through_the_proxy_they_get_what_nginx_gives(model: &Model) {
    // It closes pooled connections often, and sends what it has compressed in chunks.
    let settings =
        "access_log off; keepalive_requests 20; gzip on; gzip_types *; gzip_proxied any;";
    let nginx = Daemon::nginx(root::path(), settings, "");
    let server = model.start(&["--upstream", &nginx.address.to_string()]);
    let curl = "curl -q --silent --show-error --noproxy * --max-time 20 --write-out %{http_code}";
    for path in ["/small", "/1000003", "/missing"] {
        for flag in ["--http1.1", "--http1.0", "--compressed", "-r3-9"] {
            let direct = run(&format!("{curl} {flag} http://{}{path}", nginx.address));
            let proxied = run(&format!("{curl} {flag} {}{path}", server.url("/proxy")));
            assert!(direct.len() > 3 && direct == proxied, "{flag} {path}");
        }
    }
    let url = server.url("/proxy/small");
    let bytes = format!("HTML transferred: {} bytes", 200 * SMALL.len());
    for flags in ["-n 200 -c 8", "-k -n 200 -c 8"] {
        let clean = ["Complete requests: 200 Failed requests: 0", &bytes];
        assert!(!reports(&format!("ab {flags} {url}"), &clean).contains("Non-2xx"));
    }
    wrk_gets_no_error_from(&url);
}
