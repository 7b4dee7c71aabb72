//! `/files`: the right bytes, and only from under the root.

use std::fs::{self, File};
use std::thread;
use std::time::Duration;

use rustix::process::Resource;

use crate::check::{ALL, Check, check};
use crate::client::{Client, get};
use crate::model::Model;
use crate::root::{self, LARGE, SIZES, SMALL};
use crate::support::{self, Server, wait_until};
use crate::trace::Traced;
use crate::{observe, programs};

const READING: &[&str] = &["files", "trigger", "direct", "tuning"];

pub const CHECKS: &[Check] = &[
    check!(files_of_every_size_arrive_intact, per: Model, alone: true, options: ALL),
    check!(a_file_is_opened_anew_for_each_request, per: Nothing, options: &["files"], only: |model| !is(model, "cached")),
    check!(a_cached_file_stays_open_and_its_changes_show, per: Option, options: &["files"], only: |model| is(model, "cached"), needs: &["strace"]),
    check!(the_cache_holds_a_bounded_number_of_files, per: Option, options: &["files"], only: |model| model.spec() == "epoll:files=cached"),
    check!(a_file_goes_to_its_socket_inside_the_kernel, per: Option, options: &["files"],
        only: |model| is(model, "sendfile") || is(model, "splice"), needs: &["strace"]),
    check!(pipes_are_pooled_and_none_passes_on_a_leavers_bytes, per: Option, options: &["files"], only: |model| is(model, "splice")),
    check!(pipes_have_one_size_for_every_user, per: Option, options: &["files"], only: |model| is(model, "splice")),
    check!(nothing_outside_the_root_is_served, per: Nothing, options: &["files"]),
    check!(devices_are_not_served, per: Nothing, options: &["files"]),
    check!(without_a_root_no_file_is_served, per: Nothing),
    check!(a_large_file_reaches_a_slow_reader_in_bounded_memory, per: Loop, options: READING),
    check!(a_file_that_shrinks_aborts_its_connection, per: Loop, options: READING),
];

fn files_of_every_size_arrive_intact(model: &Model) {
    let server = model.start(&[]);
    observe::recovers(&server, || {
        let mut client = Client::connect(&server);
        for &size in SIZES {
            client.get(&format!("/files/{size}")).is(&LARGE[..size]);
        }
        for name in ["folder/inner", "two%20words", "%C3%a9", "small?query"] {
            client.get(&format!("/files/{name}")).is(SMALL);
        }
    });
}

fn a_file_is_opened_anew_for_each_request(model: &Model) {
    let server = model.start(&[]);
    let mut client = Client::connect(&server);
    let (file, path) = root::scratch_file();
    for contents in ["one", "two", "three"] {
        fs::write(&file, contents).unwrap();
        client.get(&path).is(contents.as_bytes());
    }
    drop(file);
    assert_eq!(client.get(&path).status, 404);
}

fn is(model: &Model, files: &str) -> bool {
    model.option("files") == Some(files)
}

fn a_cached_file_stays_open_and_its_changes_show(model: &Model) {
    let traced = Traced::start(model, "openat2");
    let mut client = Client::connect(&traced.server);
    wait_until("ten requests open no file", || {
        let before = traced.calls().len();
        (0..10).for_each(|_| client.get("/files/small").is(SMALL));
        before > 0 && traced.calls().len() == before
    });
    let (file, path) = root::scratch_file();
    for contents in ["one", "three", ""] {
        fs::write(&file, contents).unwrap();
        client.get(&path).is(contents.as_bytes());
    }
    let (other, _) = root::scratch_file();
    fs::write(&other, "replaced").unwrap();
    other.persist(file.path()).unwrap();
    // This is the promise, and no guess at how long something takes.
    thread::sleep(Duration::from_secs(1));
    client.get(&path).is(b"replaced");
    drop(file);
    thread::sleep(Duration::from_secs(1));
    assert_eq!(client.get(&path).status, 404);
}

fn the_cache_holds_a_bounded_number_of_files(model: &Model) {
    let mut command = model.command(&[]);
    support::limit(&mut command, Resource::Nofile, 100);
    let server = Server::spawn(&mut command);
    let files = [(); 150].map(|()| root::scratch_file());
    let mut client = Client::connect(&server);
    client.hello();
    let before = observe::open_files(&server);
    files.iter().for_each(|(_, path)| client.get(path).is(b""));
    assert!(observe::open_files(&server) <= before + 26);
    wait_until("they are closed", || observe::open_files(&server) <= before);
}

fn a_file_goes_to_its_socket_inside_the_kernel(model: &Model) {
    let traced = Traced::start(model, "sendfile,splice,read,pread64,preadv2");
    let mut client = Client::connect(&traced.server);
    client.get("/files/1000003").is(&LARGE[..1_000_003]);
    let on_file = |call: &String| call.contains("/1000003>");
    let calls: Vec<_> = traced.calls().into_iter().filter(on_file).collect();
    let name = model.option("files").unwrap();
    assert!(calls.iter().all(|call| call.starts_with(name)), "{calls:?}");
    if model.uses_io_uring() {
        assert!(calls.is_empty() && !observe::threads_named(&traced.server, "iou-wrk").is_empty());
    } else {
        wait_until("the call is traced", || traced.calls().iter().any(on_file));
    }
}

fn pipes_are_pooled_and_none_passes_on_a_leavers_bytes(model: &Model) {
    // Larger pipes would use up the user's allowance, which the other tests share.
    let server = model.start(&["--pipe-size", "64KiB"]);
    let pipes = || observe::descriptors(&server, "pipe:").len();
    let before = pipes();
    let start = |path| -> Vec<_> {
        let ask = |_| {
            let mut client = Client::connect(&server);
            client.send(&get(path)).head();
            client
        };
        (0..model.clients(40)).map(ask).collect()
    };
    observe::recovers(&server, || drop(start("/files/large")));
    for mut client in start("/files/1000003") {
        assert!(client.read(1_000_003) == LARGE[..1_000_003]);
    }
    let most = before + 2 * 16.max(observe::processes(&server).len());
    wait_until("only the spare pipes are left", || pipes() <= most);
}

fn pipes_have_one_size_for_every_user(model: &Model) {
    let cases = [
        (&[][..], false, 1 << 20),
        (&[], true, 1 << 20),
        (&["--pipe-size", "128KiB"], true, 128 << 10),
    ];
    for (flags, is_unprivileged, size) in cases {
        let mut command = model.command(flags);
        if is_unprivileged {
            crate::support::unprivileged(&mut command);
        }
        let server = Server::spawn(&mut command);
        let before = observe::descriptors(&server, "pipe:");
        let mut client = Client::connect(&server);
        client.get("/files/1000003").is(&LARGE[..1_000_003]);
        let mut pipes = observe::descriptors(&server, "pipe:").into_iter();
        let new = pipes
            .find(|pipe| before.iter().all(|old| old.target != pipe.target))
            .unwrap();
        let pipe =
            std::fs::File::open(observe::directory(new.pid).join(format!("fd/{}", new.number)));
        assert_eq!(rustix::pipe::fcntl_getpipe_size(pipe.unwrap()), Ok(size));
        assert!(!server.stderr().contains("limit reached"));
    }
}

fn refuses(server: &Server, names: &[&str]) {
    observe::survives(server, || {
        for name in names {
            let reply = Client::connect(server).get(&format!("/files/{name}"));
            assert!(matches!(reply.status, 400 | 404), "{name}: {reply:?}");
        }
    });
}

fn nothing_outside_the_root_is_served(model: &Model) {
    let secret = root::path().with_file_name("secret").display().to_string();
    let names = [
        "../secret",
        "folder/../../secret",
        "%2e%2E/secret",
        "..%2fsecret",
        "%252e%252e/secret",
        "%c0%ae%c0%ae/secret",
        "..%5csecret",
        "../root/small",
        &secret,
        &secret.replace('/', "%2F"),
        "relative-link",
        "absolute-link",
        "parent-link/secret",
        "loop",
        "small%00",
        "small%",
        "small%zz",
        "small/below",
        &"long".repeat(1100),
        "fifo",
        "socket",
        "folder",
        "folder/",
        ".",
        "",
    ];
    refuses(&model.start(&[]), &names);
}

fn devices_are_not_served(model: &Model) {
    let server = model.start(&["--root", "/dev"]);
    refuses(&server, &["zero", "null"]);
}

fn without_a_root_no_file_is_served(model: &Model) {
    let mut command = programs::serve(&model.spec(), &["--workers", "1"]);
    let server = Server::spawn(command.current_dir(root::path()));
    assert_eq!(Client::connect(&server).get("/files/small").status, 404);
}

fn a_large_file_reaches_a_slow_reader_in_bounded_memory(model: &Model) {
    let server = model.start(&[]);
    let mut client = Client::connect(&server);
    client.hello();
    let before = observe::memory(&server);
    client.send(&[get("/files/large"), get("/files/small")].concat());
    assert_eq!(client.head().length(), LARGE.len());
    for expected in LARGE.chunks(2_000_003) {
        thread::sleep(Duration::from_millis(10));
        Client::connect(&server).hello();
        assert!(client.read(expected.len()) == expected, "wrong bytes");
        let grown = observe::memory(&server).saturating_sub(before);
        assert!(grown < 24 << 20, "grew by {grown} bytes");
    }
    client.reply().is(SMALL);
}

fn a_file_that_shrinks_aborts_its_connection(model: &Model) {
    const SIZE: usize = 1 << 30;
    let server = model.start(&[]);
    let (file, path) = root::scratch_file();
    let resize = |size: usize| File::set_len(file.as_file(), size as u64).unwrap();
    observe::survives(&server, || {
        resize(SIZE);
        let mut client = Client::connect(&server);
        client.send(&[get(&path), get("/plaintext")].concat());
        assert_eq!(client.head().length(), SIZE);
        resize(100_001);
        let sent = client.rest();
        assert!(sent.len() < SIZE, "the reply was padded");
        assert!(sent == vec![0; sent.len()], "bytes from elsewhere");
    });
}
