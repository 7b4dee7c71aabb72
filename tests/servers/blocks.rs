//! `/blocks` and `Io::read_at`, with the page cache and without.

use std::io::{IoSliceMut, Write};
use std::process::Command;

use rustix::fs::{Advice, fadvise};
use rustix::io::{ReadWriteFlags, preadv2};
use seccompiler::SeccompAction;
use tempfile::NamedTempFile;

use crate::check::{Check, check};
use crate::client::{Client, get};
use crate::model::Model;
use crate::observe;
use crate::replies::is_error;
use crate::root::LARGE;
use crate::support::{self, Server, wait_until};
use crate::trace::Traced;

const READING: &[&str] = &["reads"];

pub const CHECKS: &[Check] = &[
    check!(random_blocks_come_in_order_until_the_file_shrinks, per: Model, options: &["reads", "sqpoll", "tuning"]),
    check!(a_handler_reads_at_offsets, per: Model),
    check!(clients_that_leave_in_mid_read_leave_nothing_behind, per: Model, options: READING),
    check!(the_model_reads_with_its_own_means, per: Model, options: READING, needs: &["strace"]),
    check!(only_a_read_that_would_block_goes_to_a_thread, per: Model,
        only: |model| model.option("phases").is_some()),
    check!(aio_is_refused_where_it_cannot_work, per: Option, options: READING, only: uses_aio),
    check!(a_read_that_aio_refuses_is_an_error, per: Option, options: READING, only: uses_aio, needs: &["strace"]),
    check!(a_failed_read_is_an_error, per: Model, only: |model| !model.uses_io_uring(), needs: &["strace"]),
    check!(replies_that_are_never_read_hold_bounded_memory, per: Loop),
    check!(bad_reads_are_refused, per: Nothing),
];

/// It ends in the middle of a sector.
const SIZE: usize = (20 << 20) + 100;

/// A data file with the start of [`LARGE`], in the build's folder, which is likelier than the
/// temporary one to be on a disk.
pub struct Data(NamedTempFile);

impl Data {
    pub fn new() -> Data {
        let mut file = NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR"))
            .or_else(|_| NamedTempFile::new())
            .unwrap();
        file.write_all(&LARGE[..SIZE]).unwrap();
        Data(file)
    }

    pub fn flags(&self, page_cache: &'static str) -> [&str; 4] {
        [
            "--data",
            self.0.path().to_str().unwrap(),
            "--page-cache",
            page_cache,
        ]
    }
}

fn uses_aio(model: &Model) -> bool {
    model.option("reads") == Some("aio")
}

fn blocks(size: usize, offsets: &[usize]) -> String {
    let list = offsets.iter().map(usize::to_string).collect::<Vec<_>>();
    format!("/blocks?size={size}&at={}", list.join(","))
}

fn random_blocks_come_in_order_until_the_file_shrinks(model: &Model) {
    for (page_cache, unit) in [("on", 1), ("off", 4096)] {
        if page_cache == "on" && uses_aio(model) {
            continue;
        }
        let data = Data::new();
        let server = model.start(&data.flags(page_cache));
        let mut client = Client::connect(&server);
        for (count, size) in [
            (1, unit),
            (256, 4096),
            (7, 3 * unit),
            (3, 1 << 20),
            (40, 4096),
        ] {
            let scattered =
                |index: usize| (index + count) * 2_654_435_761 % ((SIZE - size) / unit) * unit;
            let offsets = (0..count).map(scattered).collect::<Vec<_>>();
            let expected = offsets
                .iter()
                .map(|&offset| &LARGE[offset..][..size])
                .collect::<Vec<_>>();
            client.get(&blocks(size, &offsets)).is(&expected.concat());
        }
        client.get("/blocks?size=8192&count=33").is(b"270336\n");
        for last in [SIZE - 100, 1 << 30, usize::MAX] {
            is_error(client.get(&blocks(4096, &[0, last])), 416, "past the end");
        }
        data.0.as_file().set_len(8192).unwrap();
        is_error(client.get(&blocks(8192, &[0, 4096])), 416, "past the end");
        client.get(&blocks(4096, &[4096])).is(&LARGE[4096..8192]);
    }
}

fn a_handler_reads_at_offsets(model: &Model) {
    let data = Data::new();
    let server = Server::spawn(&mut model.specimen(&data.flags("off")));
    let expected = [&LARGE[8192..12_288], &LARGE[..8192]].concat();
    Client::connect(&server).get("/specimen/read").is(&expected);
}

fn clients_that_leave_in_mid_read_leave_nothing_behind(model: &Model) {
    let data = Data::new();
    let server = model.start(&[&data.flags("off")[..], &["--read-memory", "32MiB"]].concat());
    for _ in 0..20 {
        Client::connect(&server).send(&get("/blocks?size=65536&count=16"));
    }
    // This needs all of the memory, so it is served only once the others have given theirs back.
    let mut client = Client::connect(&server);
    wait_until("the memory is free", || {
        let reply = client.get(&blocks(16 << 20, &[4096]));
        reply.status == 200 && reply.body == LARGE[4096..][..16 << 20]
    });
    observe::rests(&server);
}

fn the_model_reads_with_its_own_means(model: &Model) {
    let data = Data::new();
    let traced = Traced::with(model, &data.flags("off"), "pread64,preadv2,io_submit", &[]);
    Client::connect(&traced.server)
        .get("/blocks?size=4096&count=5")
        .is(b"20480\n");
    if uses_aio(model) {
        // One call submits all five.
        let submitted = |call: &String| call.starts_with("io_submit") && call.ends_with("= 5");
        wait_until("strace has logged the reads", || {
            traced.calls().iter().any(submitted)
        });
        return assert!(observe::threads_named(&traced.server, "disk").is_empty());
    }
    let reads = || {
        traced
            .calls()
            .iter()
            .filter(|call| call.contains(data.flags("off")[1]))
            .count()
    };
    let on_ring = model.uses_io_uring() && model.option("reads") != Some("inline");
    wait_until("strace has logged the reads", || on_ring || reads() >= 5);
    assert_eq!(reads(), if on_ring { 0 } else { 5 });
}

fn only_a_read_that_would_block_goes_to_a_thread(model: &Model) {
    let data = Data::new();
    let server = model.start(&data.flags("on"));
    let (mut client, file) = (Client::connect(&server), data.0.as_file());
    let mut takes_a_thread = || {
        client
            .get(&blocks(8192, &[1 << 20]))
            .is(&LARGE[1 << 20..][..8192]);
        !observe::threads_named(&server, "disk").is_empty()
    };
    // tmpfs and overlayfs cannot tell whether a read would block.
    let can_tell = preadv2(
        file,
        &mut [IoSliceMut::new(&mut [0])],
        0,
        ReadWriteFlags::NOWAIT,
    )
    .is_ok();
    if can_tell {
        assert!(!takes_a_thread());
        file.sync_all().unwrap();
    }
    // A RAM disk fills the cache within the attempt, so there a read never blocks.
    let evict = || fadvise(file, 0, None, Advice::DontNeed).unwrap();
    wait_until("an uncached read is served", || {
        evict();
        let attempt = preadv2(
            file,
            &mut [IoSliceMut::new(&mut [0])],
            0,
            ReadWriteFlags::NOWAIT,
        );
        evict();
        takes_a_thread() || attempt.is_ok()
    });
}

fn aio_is_refused_where_it_cannot_work(model: &Model) {
    let refusal = |command: &mut Command| Server::try_spawn(command).err().expect("no fallback").1;
    let data = Data::new();
    let words = refusal(&mut model.command(&data.flags("on")));
    assert!(words.contains("give --page-cache off"), "{words}");
    for (errno, remedy) in [
        (libc::ENOSYS, "reads=offload"),
        (libc::EAGAIN, "fs.aio-max-nr"),
    ] {
        let mut command = model.command(&data.flags("off"));
        support::filter(
            &mut command,
            &[libc::SYS_io_setup],
            SeccompAction::Errno(errno as u32),
        );
        let words = refusal(&mut command);
        assert!(
            words.contains("Linux AIO") && words.contains(remedy),
            "{words}"
        );
    }
    if let Ok(in_memory) = NamedTempFile::new_in("/dev/shm") {
        let words = refusal(&mut model.command(&Data(in_memory).flags("off")));
        assert!(words.contains("a file on a disk"), "{words}");
    }
}

fn a_read_that_aio_refuses_is_an_error(model: &Model) {
    let data = Data::new();
    let failing = ["--inject=io_submit:error=EIO:when=1"];
    let traced = Traced::with(model, &data.flags("off"), "io_submit", &failing);
    let mut client = Client::connect(&traced.server);
    is_error(
        client.get("/blocks?size=4096&count=4"),
        500,
        "Input/output error",
    );
    client.get(&blocks(4096, &[4096])).is(&LARGE[4096..8192]);
}

fn a_failed_read_is_an_error(model: &Model) {
    let data = Data::new();
    let failing = [
        "--inject=pread64,preadv2:error=EIO",
        "--trace-path",
        data.flags("on")[1],
    ];
    let traced = Traced::with(model, &data.flags("on"), "pread64,preadv2", &failing);
    let mut client = Client::connect(&traced.server);
    is_error(
        client.get("/blocks?size=10&count=4"),
        500,
        "Input/output error",
    );
    client.hello();
}

fn replies_that_are_never_read_hold_bounded_memory(model: &Model) {
    let data = Data::new();
    let server = model.start(&[&data.flags("on")[..], &["--read-memory", "40MiB"]].concat());
    let (large, mut hoarder) = (blocks(16 << 20, &[0]), Client::connect(&server));
    assert_eq!(hoarder.send(&get(&large)).head().status, 200);
    let mut client = Client::connect(&server);
    is_error(client.get(&large), 503, "--read-memory");
    client.get(&blocks(5, &[1])).is(&LARGE[1..6]);
    drop(hoarder);
    wait_until("the memory is free", || client.get(&large).status == 200);
    assert!(server.stderr().contains("limit reached: read-memory=1"));
}

fn bad_reads_are_refused(model: &Model) {
    let data = Data::new();
    let (direct, without) = (model.start(&data.flags("off")), model.start(&[]));
    is_error(
        Client::connect(&without).get("/blocks?size=1&at=0"),
        404,
        "--data",
    );
    let mut client = Client::connect(&direct);
    for (query, status, words) in [
        ("size=100&at=0", 400, "multiples"),
        ("size=4096&at=0,100", 400, "multiples"),
        ("size=4096", 400, "either"),
        ("size=4096&at=0&count=1", 400, "either"),
        ("size=4096&at=0,,4096", 400, "either"),
        ("size=0&count=1", 400, "from 1 byte"),
        ("size=4096&count=0", 400, "from 1 to 256"),
        ("size=4096&count=257", 400, "256"),
        ("size=8392704&at=0,0", 400, "16 MiB"),
        (&format!("size=4096&at=0{}", ",0".repeat(256)), 400, "256"),
    ] {
        is_error(client.get(&format!("/blocks?{query}")), status, words);
    }
    client
        .get("/blocks?at=4096%2C0&size=4096")
        .is(&[&LARGE[4096..8192], &LARGE[..4096]].concat());
    let folder = model.command(&["--data", "/"]).output().unwrap();
    assert!(
        folder.status.code() == Some(2)
            && String::from_utf8_lossy(&folder.stderr).contains("is not a file")
    );
}
