//! The handler with no I/O, beside the parser that it is built on.

use std::hint::black_box;
use std::mem::MaybeUninit;

use criterion::{BenchmarkId, Criterion};
use ioduel_common::Routes;
use ioduel_common::protocol::{Context, Event, MemoryBudget, Output, Protocol};

fn seconds(work: &mut impl FnMut()) -> f64 {
    let start = std::time::Instant::now();
    (0..20_000).for_each(|_| work());
    start.elapsed().as_secs_f64()
}

/// The whole handler beside its parser, on the generator's request and on a browser's.
pub fn alone(criterion: &mut Criterion) {
    let minimal = "GET /plaintext HTTP/1.1\r\nHost: localhost\r\n\r\n";
    let browser = "GET /plaintext HTTP/1.1\r\nHost: localhost:8080\r\n\
        User-Agent: Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0\r\n\
        Accept: text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8\r\nAccept-Language: en-US,en;q=0.5\r\n\
        Accept-Encoding: gzip, deflate, br, zstd\r\nConnection: keep-alive\r\n\r\n";
    static UPLOADS: MemoryBudget = MemoryBudget::new(0);
    let context = Context {
        uploads: &UPLOADS,
        handler: &Routes,
        date: b"Thu, 01 Jan 2026 00:00:00 GMT",
        draining: false,
        has_events: true,
        is_secure: false,
    };
    let mut group = criterion.benchmark_group("handler");
    for (name, request) in [
        ("minimal", minimal.as_bytes()),
        ("browser", browser.as_bytes()),
    ] {
        let mut parse = || {
            let mut headers = [const { MaybeUninit::uninit() }; 100];
            let mut parser = httparse::Request::new(&mut []);
            black_box(&parser.parse_with_uninit_headers(black_box(request), &mut headers));
        };
        let (mut protocol, mut out) = (Protocol::default(), Output::default());
        let mut answer = || {
            black_box(&mut out).clear();
            let event = Event::Data(black_box(request));
            black_box(&protocol.advance(event, &mut out, black_box(&context)));
        };
        let mut chosen = false;
        group.bench_function(BenchmarkId::new("httparse-alone", name), |bencher| {
            bencher.iter(&mut parse)
        });
        group.bench_function(BenchmarkId::new("whole", name), |bencher| {
            chosen = true;
            bencher.iter(&mut answer);
        });
        // The machine's speed drifts between criterion's cells, so the ratio has turns of its own.
        if chosen {
            let mut ratios: Vec<_> = (0..201)
                .map(|_| seconds(&mut answer) / seconds(&mut parse))
                .collect();
            ratios.sort_by(f64::total_cmp);
            println!(
                "handler/{name}: {:.2}x httparse alone (median of 201 turns)\n",
                ratios[100]
            );
        }
    }
    group.finish();
}
