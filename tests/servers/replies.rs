//! What the proxy makes of an upstream's replies, good and bad.

use std::io::{Read, Write};
use std::net::Shutdown;

use rustix::net::sockopt::set_socket_recv_buffer_size;

use crate::check::{Check, TRANSFER, check};
use crate::client::{Client, Reply, get, post};
use crate::model::Model;
use crate::observe::{self, recovers};
use crate::root::LARGE;
use crate::upstream::{ok, proxy};

pub const CHECKS: &[Check] = &[
    check!(every_framing_gives_the_same_body, per: Loop, options: TRANSFER),
    check!(large_bodies_pass_both_ways, per: Model, options: TRANSFER),
    check!(some_replies_have_no_body_to_wait_for, per: Loop),
    check!(a_broken_reply_is_a_502_with_its_reason, per: Loop, options: TRANSFER),
    check!(a_second_reply_reaches_no_one, per: Loop, options: TRANSFER),
    check!(a_reply_before_the_body_is_read_is_no_deadlock, per: Loop, options: TRANSFER),
    check!(only_end_to_end_headers_are_passed_on, per: Nothing),
    check!(via_names_the_version_received_and_spaces_before_a_colon_are_removed, per: Nothing),
    check!(only_the_configured_upstream_is_called, per: Nothing),
];

#[track_caller]
pub fn is_error(reply: Reply, status: u16, reason: &str) {
    let body = String::from_utf8_lossy(&reply.body);
    assert!(reply.status == status && body.contains(reason), "{reply:?}");
}

fn every_framing_gives_the_same_body(model: &Model) {
    let (server, upstream, mut client) = proxy(model, &[]);
    let kept_alive = [
        "HTTP/1.1 200 OK\r\nContent-Length: 11\r\n\r\nhello world",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5;a=b\r\nhello\r\n6\r\n world\r\n0\r\nT: v\r\n\r\n",
        "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 200\r\nContent-Length: 11\r\n\r\nhello world",
        "HTTP/1.0 200 OK\r\nConnection: keep-alive\r\nContent-Length: 11\r\n\r\nhello world",
    ];
    let last = [
        "HTTP/1.1 200 OK\r\n\r\nhello world",
        "HTTP/1.0 200 OK\r\nContent-Length: 11\r\n\r\nhello world",
        "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 11\r\n\r\nhello world",
    ];
    recovers(&server, || {
        for (last, piece) in last.into_iter().flat_map(|last| [(last, 1), (last, 1000)]) {
            let mut link = upstream.pooled(&mut client);
            for reply in kept_alive.into_iter().chain([last]) {
                client.send(&get("/proxy/a"));
                link.request();
                for bytes in reply.as_bytes().chunks(piece) {
                    link.send(bytes);
                }
                if !reply.contains("Length") && !reply.contains("chunked") {
                    link.stream().shutdown(Shutdown::Write).unwrap();
                }
                client.reply().is(b"hello world");
            }
            link.is_closed();
        }
    });
}

fn large_bodies_pass_both_ways(model: &Model) {
    let (_server, upstream, mut client) = proxy(model, &["--upstream-timeout", "20s"]);
    let mut link = upstream.pooled(&mut client);
    for length in [2047, 4097, 65_536, 3_000_001, 0] {
        let body = &LARGE[..length];
        client.send(&post("/proxy/up?a=%20", body));
        let head = link.request();
        assert!(head.starts_with("POST /up?a=%20 HTTP/1.1\r\n"), "{head}");
        assert!(head.contains(&format!("\r\nContent-Length: {length}\r\n")));
        assert!(link.read(length) == body);
        link.send(&ok(body));
        client.reply().is(body);
    }
}

fn some_replies_have_no_body_to_wait_for(model: &Model) {
    let (_server, upstream, mut client) = proxy(model, &[]);
    let mut link = upstream.pooled(&mut client);
    for (method, reply, length) in [
        (
            "HEAD",
            "200 OK\r\nContent-Length: 99999999",
            Some("99999999"),
        ),
        ("HEAD", "200 OK\r\nTransfer-Encoding: chunked", None),
        ("GET", "204 No Content", None),
        ("GET", "304 Not Modified\r\nContent-Length: 7", None),
        ("PURGE", "404 Not Found\r\nContent-Length: 0", Some("0")),
    ] {
        client.send(format!("{method} /proxy/a HTTP/1.1\r\nHost: a\r\n\r\n").as_bytes());
        assert!(link.request().starts_with(&format!("{method} /a ")));
        link.send(format!("HTTP/1.1 {reply}\r\n\r\n").as_bytes());
        let head = client.head();
        assert_eq!(head.status.to_string(), reply[..3]);
        assert_eq!(head.header("Content-Length"), length);
    }
    client.hello();
}

fn a_broken_reply_is_a_502_with_its_reason(model: &Model) {
    let (server, upstream, mut client) = proxy(model, &["--upstream-timeout", "20s"]);
    let endless = [
        b"HTTP/1.1 200 OK\r\n\r\n".to_vec(),
        vec![b'x'; (16 << 20) + 1],
    ]
    .concat();
    let long_head = format!("HTTP/1.1 200 OK\r\nA: {}\r\n\r\n", "a".repeat(20_000));
    let replies: [(&[u8], _); 10] = [
        (b"", "without a reply"),
        (b"SSH-2.0-OpenSSH\r\n", "not HTTP"),
        (b"HTTP/1.1 200 OK\r\nContent-Le", "before the end"),
        (
            b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nshort",
            "before the end",
        ),
        (
            b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nxyz\r\n",
            "malformed",
        ),
        (
            b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
            "conflict",
        ),
        (b"HTTP/1.1 101 Switching Protocols\r\n\r\n", "101"),
        (
            b"HTTP/1.1 200 OK\r\nContent-Length: 16777217\r\n\r\n",
            "16 MiB",
        ),
        (&endless, "16 MiB"),
        (long_head.as_bytes(), "16 KiB"),
    ];
    recovers(&server, || {
        for (reply, reason) in replies {
            client.send(&get("/proxy/a"));
            let mut link = upstream.accept();
            link.request();
            // The server may hang up before it has read all of it.
            let _ = link.stream().write_all(reply);
            let _ = link.stream().shutdown(Shutdown::Write);
            is_error(client.reply(), 502, reason);
        }
        // A reset is no end of a body that lasts until the close.
        for start in ["", "HTTP/1.1 200 OK\r\n\r\npart"] {
            client.send(&get("/proxy/a"));
            let mut link = upstream.accept();
            link.request();
            link.send(start.as_bytes());
            drop(link);
            is_error(client.reply(), 502, "reset");
        }
        drop(upstream);
        is_error(client.get("/proxy/a"), 502, "refused");
        is_error(client.get("/api?calls=3"), 502, "refused");
    });
    client.hello();
}

fn a_second_reply_reaches_no_one(model: &Model) {
    let (_server, upstream, mut client) = proxy(model, &[]);
    let mut link = upstream.pooled(&mut client);
    client.send(&get("/proxy/a"));
    link.request();
    link.send(&[ok(b"yours"), ok(b"stray")].concat());
    client.reply().is(b"yours");
    link.is_closed();

    let mut link = upstream.pooled(&mut client);
    link.send(&ok(b"stray"));
    // A blocking model looks when it next needs the connection.
    if model.family != "blocking" {
        link.is_closed();
    }
    upstream.pooled(&mut client);
    link.is_closed();
}

fn a_reply_before_the_body_is_read_is_no_deadlock(model: &Model) {
    let (server, upstream, mut client) = proxy(model, &["--upstream-timeout", "20s"]);
    let (request, answer) = (
        post("/proxy/a", &vec![b'x'; 16 << 20]),
        vec![b'y'; 12 << 20],
    );
    recovers(&server, || {
        client.send(&request);
        let mut link = upstream.accept();
        link.request();
        link.send(&ok(&answer));
        client.reply().is(&answer);
        // Its request is unfinished, so that connection is never used again.
        drop(upstream.pooled(&mut client));
        // A send that is in flight could take the whole rest, if that were read as fast as it came.
        // So this reads only enough to let that send end.
        set_socket_recv_buffer_size(&link.stream().socket, 64 << 10).unwrap();
        let mut first = Vec::new();
        let _ = (&mut link.0).take(4 << 20).read_to_end(&mut first);
        observe::sleeps(&server);
        assert!(first.len() + link.rest().len() < 16 << 20);

        client.send(&request);
        let mut link = upstream.accept();
        link.request();
        link.send(b"HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\n\r\nno");
        drop(link);
        is_error(client.reply(), 413, "no");
    });
}

fn only_end_to_end_headers_are_passed_on(model: &Model) {
    let (_server, upstream, mut client) = proxy(model, &[]);
    let hop_by_hop = "Connection: X-Private, keep-alive\r\nx-private: 1\r\nKeep-Alive: timeout=5\r\n\
        Proxy-Connection: keep-alive\r\nTE: trailers\r\nTrailer: T\r\nUpgrade: h2c\r\n\
        Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n";
    let request = "PUT /proxy/a HTTP/1.1\r\nHost: a\r\nCookie: a=1\r\nCookie: b=2\r\n";
    client.send(format!("{request}{hop_by_hop}").as_bytes());
    let (mut link, host) = (upstream.accept(), upstream.address);
    assert_eq!(
        link.request(),
        format!(
            "PUT /a HTTP/1.1\r\nHost: {host}\r\nCookie: a=1\r\nCookie: b=2\r\nVia: 1.1 ioduel\r\n\
             Content-Length: 2\r\n\r\n"
        )
    );
    assert_eq!(link.read(2), b"hi");
    let kept = "Server: theirs\r\nSet-Cookie: a=1\r\nSet-Cookie: b=2\r\nContent-Type: a/b\r\n";
    link.send(format!("HTTP/1.1 200 OK\r\n{kept}Date: then\r\n{hop_by_hop}").as_bytes());
    let reply = client.reply();
    reply.is(b"hi");
    assert_eq!(
        reply.head,
        format!("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n{kept}\r\n")
    );
}

fn via_names_the_version_received_and_spaces_before_a_colon_are_removed(model: &Model) {
    let (_server, upstream, mut client) = proxy(model, &[]);
    client.send(b"GET /proxy/a HTTP/1.0\r\n\r\n");
    let mut link = upstream.accept();
    assert!(link.request().ends_with("\r\nVia: 1.0 ioduel\r\n\r\n"));
    link.send(b"HTTP/1.1 200 OK\r\nName : value\r\nContent-Length : 2\r\n\r\nhi");
    let reply = client.reply();
    reply.is(b"hi");
    assert_eq!(reply.header("Name"), Some("value"));
}

fn only_the_configured_upstream_is_called(model: &Model) {
    let (_server, upstream, mut client) = proxy(model, &[]);
    let (mut link, other) = (
        upstream.pooled(&mut client),
        crate::daemon::unused_address(),
    );
    let bystander = crate::upstream::Upstream::at(other);
    for (target, passed) in [
        (format!("http://{other}/proxy/a"), "/a".to_owned()),
        (format!("/proxy//{other}/a"), format!("//{other}/a")),
        (
            format!("/proxy/http://{other}/"),
            format!("/http://{other}/"),
        ),
        (
            "/proxy/a%0d%0aX:%20y".to_owned(),
            "/a%0d%0aX:%20y".to_owned(),
        ),
    ] {
        client.send(format!("GET {target} HTTP/1.1\r\nHost: {other}\r\n\r\n").as_bytes());
        let start = format!("GET {passed} HTTP/1.1\r\nHost: {}\r\n", upstream.address);
        assert!(link.request().starts_with(&start), "{target}");
        link.send(&ok(b"ours"));
        client.reply().is(b"ours");
    }
    assert!(bystander.has_no_caller());
    let server = model.start(&[]);
    for path in ["/proxy/a", "/api?calls=1"] {
        is_error(Client::connect(&server).get(path), 404, "--upstream");
    }
}
