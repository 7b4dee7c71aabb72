//! `cargo bench`: every model on every workload at three sizes, and the handler alone.

use std::hint::black_box;
use std::mem::MaybeUninit;
use std::process::ExitCode;
use std::time::Duration;

use criterion::{BenchmarkId, Criterion, SamplingMode, Throughput};
use ioduel_common::Routes;
use ioduel_common::protocol::{Context, Event, MemoryBudget, Output, Protocol};
use ioduel_load::{Flags, Generator, Request, Spec, Turn};
use ioduel_report::{self as report, Block, Table, format};
use ioduel_results::{Measurement, Unit};
use ioduel_servers::model::{MODELS, Model};
use ioduel_sys::cpus::CpuList;
use ioduel_sys::units::Count;
use ioduel_test_process::{self as support, Server};

/// Name, path, pipeline depth, and requests per connection.
const WORKLOADS: [(&str, &str, u64, Option<Count>); 6] = [
    ("keep-alive", "/plaintext", 1, None),
    ("pipelined", "/plaintext", 16, None),
    ("64KiB", "/bytes/65536", 1, None),
    ("connection-per-request", "/plaintext", 1, Some(Count(1))),
    ("file", "/files/page", 1, None),
    ("proxy", "/proxy/plaintext", 1, None),
];

fn main() -> ExitCode {
    if let Some(code) = support::run_as_ioduel_if_asked(|| ioduel::main(&ioduel::Routes)) {
        return code;
    }
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_millis(1400))
        .sample_size(10)
        .nresamples(5000)
        .configure_from_args();
    handler_alone(&mut criterion);

    let root = tempfile::tempdir().expect("a folder for the file");
    std::fs::write(root.path().join("page"), [b'x'; 3521]).expect("the file");
    let root = root.path().to_string_lossy();
    // On the load's CPU.
    let first = CpuList::of(None).expect("this thread's CPUs").0[0].to_string();
    let upstream = Server::start("epoll", &["--cpus", &first]);
    let shared = ["--root", &root, "--upstream", &upstream.address.to_string()];
    let (mut blocks, mut missing) = (Vec::new(), Vec::new());
    let available = |model: &&Model| {
        model
            .obstacle()
            .map(|reason| missing.push(format!("{} is unavailable: {reason}", model.name)))
            .is_none()
    };
    let models: Vec<_> = MODELS.iter().filter(available).collect();
    for (name, path, pipeline, requests_per_connection) in WORKLOADS {
        let mut group = criterion.benchmark_group(name);
        group
            .sampling_mode(SamplingMode::Flat)
            .throughput(Throughput::Elements(1));
        for connections in [1, 64, 1024] {
            let flags = Flags {
                connections: Some(Count(connections)),
                pipeline: Some(Count(pipeline)),
                requests_per_connection,
                ..Flags::default()
            };
            let mut rows = Vec::new();
            for model in &models {
                // Started on first use, so that a cell that is filtered out costs nothing.
                let mut cell = None;
                group.bench_function(BenchmarkId::new(model.name, connections), |bencher| {
                    let (_, generator) =
                        cell.get_or_insert_with(|| start(model, &flags, path, &shared));
                    bencher.iter_custom(|requests| {
                        let lap = generator
                            .turn(&Turn {
                                requests: Some(requests),
                                ..Turn::default()
                            })
                            .expect("a turn");
                        Duration::from_secs_f64(lap.seconds)
                    });
                });
                rows.extend(
                    cell.map(|(_server, mut generator)| row(model, generator.take().into())),
                );
            }
            if !rows.is_empty() {
                let table = Table::new(
                    [
                        "model", "rate", "p50", "p90", "p99", "p99.9", "max", "errors",
                    ],
                    rows,
                );
                blocks.extend([
                    Block::Heading(format!(
                        "{name}, {}",
                        format::counted(connections, "connection")
                    )),
                    Block::Table(table),
                ]);
            }
        }
        group.finish();
    }
    criterion.final_summary();
    if !blocks.is_empty() {
        let caveat = "These cells ran one after another, so the machine's drift is in every difference between them. \
                      Verdicts come from `ioduel compare`, which interleaves the models.";
        blocks.extend([Block::List(missing), Block::Paragraph(caveat.to_owned())]);
        print!("\n{}", report::text(&blocks));
    }
    ExitCode::SUCCESS
}

/// The server on the last CPU, and the load on the first.
fn start(model: &Model, flags: &Flags, path: &str, shared: &[&str]) -> (Server, Generator) {
    let cpus = CpuList::of(None).expect("this thread's CPUs").0;
    let workers = flags
        .connections
        .filter(|_| model.one_connection_per_worker())
        .map_or(1, |count| count.0);
    let (workers, cpu) = (workers.to_string(), cpus[cpus.len() - 1].to_string());
    let server = Server::start(
        model.name,
        &[&["--workers", &workers, "--cpus", &cpu], shared].concat(),
    );
    let mix = vec![Request::from_flags(flags, path).expect("a request")];
    let spec = Spec::new(flags, server.address, "localhost", mix).expect("a valid load");
    let source_block = Some(1 + (server.pid() % 254) as u8);
    let mut generator = Generator::new(Spec {
        cpus: vec![cpus[0]],
        source_block,
        spin: !path.starts_with("/proxy/"),
        ..spec
    })
    .expect("a generator");
    generator.connect().expect("the connections");
    (server, generator)
}

fn row(
    model: &Model,
    Measurement {
        rate,
        latency_us: latency,
        tally,
        ..
    }: Measurement,
) -> Vec<String> {
    let times = [
        latency.p50,
        latency.p90,
        latency.p99,
        latency.p99_9,
        latency.max,
    ]
    .map(|time| format::optional(time, Unit::Micros));
    let failed = tally.scheduled - tally.statuses.get("200").unwrap_or(&0);
    [model.name.to_owned(), format::value(rate, Unit::PerSecond)]
        .into_iter()
        .chain(times)
        .chain([failed.to_string()])
        .collect()
}

fn seconds(work: &mut impl FnMut()) -> f64 {
    let start = std::time::Instant::now();
    (0..20_000).for_each(|_| work());
    start.elapsed().as_secs_f64()
}

/// The whole handler beside its parser, on the generator's request and on a browser's.
fn handler_alone(criterion: &mut Criterion) {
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
