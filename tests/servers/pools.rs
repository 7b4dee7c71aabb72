//! Pools, timeouts and retries of calls to an upstream.

use std::io::Write;
use std::net::{Shutdown, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::check::{Check, TRANSFER, check};
use crate::client::{Client, HELLO, get};
use crate::daemon::unused_address;
use crate::model::Model;
use crate::observe::{self, recovers};
use crate::programs;
use crate::replies::is_error;
use crate::support::{self, Server, wait_until};
use crate::upstream::{Upstream, ok, proxy};

pub const CHECKS: &[Check] = &[
    check!(no_client_gets_anothers_bytes_while_the_upstream_restarts, per: Loop, options: TRANSFER),
    check!(a_silent_upstream_is_a_504, per: Loop, options: TRANSFER),
    check!(an_upstream_that_never_accepts_is_a_504, per: Model, options: &["direct"]),
    check!(a_close_in_the_pool_goes_unnoticed, per: Model, options: TRANSFER),
    check!(only_an_idempotent_request_is_sent_again_and_only_once, per: Loop),
    check!(a_client_may_leave_in_mid_call, per: Model, options: TRANSFER),
    check!(a_signal_finishes_the_calls_in_progress, per: Loop),
    check!(requests_behind_a_slow_call_keep_their_order, per: Loop, options: TRANSFER),
    check!(calls_are_made_at_once_up_to_the_limit, per: Loop),
    check!(calls_queue_in_order_and_time_out_there, per: Loop, only: |model| model.name != "prefork"),
    check!(the_other_address_of_a_name_is_tried, per: Model, options: &["direct", "trigger"], needs: &["unshare"]),
    check!(it_sleeps_while_it_waits_for_the_upstream, per: Model, options: TRANSFER),
];

const POST: &[u8] = b"POST /proxy/pay HTTP/1.1\r\nHost: a\r\nContent-Length: 0\r\n\r\n";

fn no_client_gets_anothers_bytes_while_the_upstream_restarts(model: &Model) {
    let address = unused_address().to_string();
    let start_upstream =
        || Server::spawn(programs::command("epoll").args(["--listen", &address, "--workers", "1"]));
    let flags = ["--upstream", &address, "--upstream-connections", "3"];
    let (server, mut upstream) = (model.start(&flags), start_upstream());
    let (served, failed, stop) = (
        AtomicUsize::new(0),
        AtomicUsize::new(0),
        AtomicBool::new(false),
    );
    let echo_own_bytes = |number: usize| {
        let mut client = Client::connect(&server);
        for turn in (0..).take_while(|_| !stop.load(Relaxed)) {
            let body = format!("{number}:{turn};").repeat(1 + turn % 7 * 300);
            let head = format!(
                "POST /proxy/echo HTTP/1.1\r\nHost: a\r\nContent-Length: {}\r\n\r\n",
                body.len()
            );
            let reply = client.send((head + &body).as_bytes()).reply();
            if reply.status == 502 {
                failed.fetch_add(1, Relaxed);
                thread::sleep(Duration::from_millis(2));
            } else {
                reply.is(body.as_bytes());
                served.fetch_add(1, Relaxed);
            }
        }
    };
    thread::scope(|scope| {
        struct Stop<'a>(&'a AtomicBool);
        impl Drop for Stop<'_> {
            fn drop(&mut self) {
                self.0.store(true, Relaxed);
            }
        }
        let _stop = Stop(&stop);
        (0..8).for_each(|number| drop(scope.spawn(move || echo_own_bytes(number))));
        let grows = |count: &AtomicUsize, by| {
            let goal = count.load(Relaxed) + by;
            wait_until("calls go on", || count.load(Relaxed) >= goal);
        };
        for _ in 0..3 {
            grows(&served, 100);
            upstream.signal(Signal::KILL);
            upstream.wait();
            grows(&failed, 10);
            upstream = start_upstream();
        }
        grows(&served, 100);
    });
}

fn a_silent_upstream_is_a_504(model: &Model) {
    let (server, upstream, mut client) = proxy(model, &["--upstream-timeout", "2s"]);
    recovers(&server, || {
        let (mut link, start) = (upstream.pooled(&mut client), Instant::now());
        client.send(&get("/proxy/slow"));
        link.request();
        // Until the close, this could be a whole reply.
        link.send(b"HTTP/1.1 200 OK\r\n\r\nlate");
        is_error(client.reply(), 504, "--upstream-timeout");
        assert!(start.elapsed() >= Duration::from_secs(2));
        link.is_closed();
    });
    upstream.pooled(&mut client);
}

fn an_upstream_that_never_accepts_is_a_504(model: &Model) {
    let (server, upstream, mut client) = proxy(model, &["--upstream-timeout", "200ms"]);
    // With its queue full, the kernel drops every SYN.
    rustix::net::listen(&upstream.listener, 0).unwrap();
    let _queued = TcpStream::connect(upstream.address).unwrap();
    recovers(&server, || {
        is_error(client.get("/proxy/a"), 504, "--upstream-timeout");
        // Some runtimes cannot cancel a connect. The next SYN is refused, which ends it.
        drop(upstream);
    });
}

fn a_close_in_the_pool_goes_unnoticed(model: &Model) {
    let (server, upstream, mut client) = proxy(model, &[]);
    for is_reset in [false, true] {
        let before = observe::open_files(&server);
        let link = upstream.pooled(&mut client);
        if is_reset {
            rustix::net::connect_unspec(&link.stream().socket).unwrap()
        } else {
            link.stream().shutdown(Shutdown::Write).unwrap()
        }
        if model.family != "blocking" {
            wait_until("it is seen", || observe::open_files(&server) <= before);
        }
        client.send(POST);
        let mut link = upstream.accept();
        assert!(link.request().starts_with("POST /pay "));
        link.send(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 4\r\n\r\npaid");
        client.reply().is(b"paid");
        link.is_closed();
        wait_until("it is closed", || observe::open_files(&server) <= before);
    }
}

fn only_an_idempotent_request_is_sent_again_and_only_once(model: &Model) {
    let (_server, upstream, mut client) = proxy(model, &[]);
    let hang_up = |mut link: Client| {
        let request = link.request();
        link.close();
        request
    };
    let link = upstream.pooled(&mut client);
    client.send(&get("/proxy/again"));
    let (first, mut link) = (hang_up(link), upstream.accept());
    assert_eq!(link.request(), first);
    link.send(&ok(b"second try"));
    client.reply().is(b"second try");

    client.send(&get("/proxy/twice"));
    assert_eq!(hang_up(link), hang_up(upstream.accept()));
    is_error(client.reply(), 502, "without a reply");

    let link = upstream.pooled(&mut client);
    client.send(POST);
    hang_up(link);
    is_error(client.reply(), 502, "without a reply");
    assert!(upstream.has_no_caller());
}

fn a_client_may_leave_in_mid_call(model: &Model) {
    let (server, upstream, _client) = proxy(model, &[]);
    observe::survives(&server, || {
        for answers in [true, false].repeat(5) {
            let mut client = Client::connect(&server);
            client.send(&get("/proxy/a"));
            let mut link = upstream.accept();
            link.request();
            drop(client);
            if answers {
                let _ = link
                    .stream()
                    .write_all(b"HTTP/1.0 200 OK\r\nContent-Length: 1\r\n\r\na");
                link.is_closed();
            }
        }
    });
}

fn a_signal_finishes_the_calls_in_progress(model: &Model) {
    let (mut server, upstream, mut client) = proxy(model, &[]);
    client.send(&get("/proxy/a"));
    let mut link = upstream.accept();
    link.request();
    server.signal(Signal::TERM);
    wait_until("newcomers are refused", || {
        TcpStream::connect(server.address).is_err()
    });
    link.send(&ok(b"in time"));
    client.reply().is(b"in time");
    client.close();
    assert_eq!(server.wait().code(), Some(0));
}

fn requests_behind_a_slow_call_keep_their_order(model: &Model) {
    let (server, upstream, mut client) = proxy(model, &[]);
    let paths = ["/plaintext", "/proxy/1", "/plaintext", "/proxy/2"];
    client.send(&paths.map(get).concat()).reply().is(HELLO);
    let mut link = upstream.accept();
    assert!(link.request().starts_with("GET /1 "));
    client.send(&get("/plaintext"));
    Client::connect(&server).hello();
    assert!(client.is_silent() && link.is_silent());
    link.send(&ok(b"1"));
    client.reply().is(b"1");
    client.reply().is(HELLO);
    assert!(link.request().starts_with("GET /2 "));
    link.send(&ok(b"2"));
    client.reply().is(b"2");
    client.reply().is(HELLO);
}

fn calls_are_made_at_once_up_to_the_limit(model: &Model) {
    let (server, upstream, mut client) = proxy(model, &["--upstream-connections", "3"]);
    client.send(&get("/api?calls=6&delay=250&bytes=3"));
    let mut links = [(); 3].map(|()| upstream.accept());
    for _ in 0..2 {
        for link in &mut links {
            assert!(link.request().starts_with("GET /sleep/250us "));
        }
        assert!(upstream.has_no_caller() && client.is_silent());
        links.iter_mut().for_each(|link| _ = link.send(&ok(b"")));
    }
    assert_eq!(client.reply().body.len(), 3);
    assert!(
        server
            .stderr()
            .contains("limit reached: upstream-connections=1")
    );
    client.send(&get("/api?calls=3"));
    for link in &mut links {
        link.request();
    }
    links[1].send(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n");
    is_error(client.reply(), 502, "status 404");
    is_error(client.get("/api?calls=65"), 400, "0 to 64");
}

fn calls_queue_in_order_and_time_out_there(model: &Model) {
    let flags = ["--upstream-connections", "1", "--upstream-timeout", "3s"];
    let (server, upstream, mut first) = proxy(model, &flags);
    let mut link = upstream.pooled(&mut first);
    let mut clients = [0, 1, 2, 3, 4].map(|number| {
        let mut client = Client::connect(&server);
        let both = [get("/plaintext"), get(&format!("/proxy/{number}"))];
        client.send(&both.concat()).reply().is(HELLO);
        // Only a server that has gone back to sleep has surely queued the call.
        observe::sleeps(&server);
        client
    });
    for (number, client) in clients[..3].iter_mut().enumerate() {
        assert!(link.request().starts_with(&format!("GET /{number} ")));
        link.send(&ok(b"served"));
        client.reply().is(b"served");
    }
    assert!(upstream.has_no_caller());
    for client in &mut clients[3..] {
        is_error(client.reply(), 504, "--upstream-timeout");
    }
}

/// The server gets a hosts file of its own, in which the name has two loopback addresses.
fn the_other_address_of_a_name_is_tried(model: &Model) {
    let upstream = Upstream::at(([127, 0, 0, 1], 0).into());
    let name = format!("twice:{}", upstream.listener.local_addr().unwrap().port());
    let plain = model.command(&["--upstream", &name]);
    let mut hosts = tempfile::NamedTempFile::new().unwrap();
    hosts
        .write_all(b"127.0.0.2 twice\n127.0.0.1 twice\n")
        .unwrap();
    let mut command = support::tethered(support::program("unshare").unwrap());
    let script = r#"mount --bind "$0" /etc/hosts && exec "$@""#;
    command
        .args(["--map-root-user", "--mount", "sh", "-c", script])
        .arg(hosts.path());
    support::wrap(command.env("RESOLV_MULTI", "on"), &plain);
    let server = Server::spawn(&mut command);
    upstream.pooled(&mut Client::connect(&server));
}

fn it_sleeps_while_it_waits_for_the_upstream(model: &Model) {
    let (server, upstream, mut client) = proxy(model, &["--upstream-timeout", "1h"]);
    let mut link = upstream.pooled(&mut client);
    client.send(&get("/proxy/a"));
    link.request();
    client.send(&get("/plaintext"));
    let (mut other, large) = (Client::connect(&server), 16 << 20);
    other.send(
        format!("PUT /proxy/b HTTP/1.1\r\nHost: a\r\nContent-Length: {large}\r\n\r\n").as_bytes(),
    );
    other.send(&vec![b'x'; large]);
    let _unread = upstream.accept();
    observe::rests(&server);
}
