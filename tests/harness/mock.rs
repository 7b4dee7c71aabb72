//! A server that shares no code with ioduel: this test program, run as `PROGRAM mock MODE`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{LazyLock, Once};
use std::time::{Duration, Instant, SystemTime};
use std::{env, process, thread};

use ioduel_results::Cell;
use rustix::time::{ClockId, clock_gettime};
use socket2::SockRef;

use crate::run::{MARK, Run};

/// The CPU time that mode `work` spends on each request.
pub const WORK: Duration = Duration::from_micros(200);
/// How long modes `crash` and `hang` serve.
const HEALTHY: Duration = Duration::from_millis(200);
/// What the mode `login` wants as a bearer token.
pub const TOKEN: &str = "a-token-for-the-mock";
const BODY: &str = "a reply from the mock\n";
/// Enough for every reply that is fetched before the load, and few of those under it.
const HONEST_REPLIES: u64 = 20;
/// How long modes `resets` and `starting` cannot serve, and mode `jit` is slow.
const START_UP: Duration = Duration::from_millis(700);

/// At the first connection.
static STARTED: LazyLock<Instant> = LazyLock::new(Instant::now);
static REPLIES: AtomicU64 = AtomicU64::new(0);
/// The requests whose work the mode `timer` has put off.
static PUT_OFF: AtomicU64 = AtomicU64::new(0);

/// The shell command that starts it.
pub fn command(mode: &str) -> String {
    format!("\"{}\" mock {mode}", env::current_exe().unwrap().display())
}

/// The flag for an entry named after its mode.
pub fn external(mode: &str) -> String {
    format!("--external '{mode}={}'", command(mode))
}

/// Compares the cell's counts with the server's own log of the bodies that it sent.
pub fn assert_counts_agree(run: &Run, cell: &Cell) {
    let (mut requests, mut bytes) = (0, 0);
    for round in &cell.rounds {
        requests += round.measurement.tally.requests + round.unscored_requests;
        bytes += round.measurement.tally.body_bytes + round.unscored_requests * BODY.len() as u64;
    }
    let sent = run.read("sent");
    assert_eq!(requests, sent.lines().count() as u64);
    assert_eq!(bytes, sent.len() as u64);
}

/// Returns only if this process is not meant to be the server.
pub fn serve_if_asked() {
    if env::args().nth(1).as_deref() != Some("mock") {
        return;
    }
    let mode = &env::args().nth(2).unwrap();
    let [host, port, folder] = ["HOST", "PORT", MARK].map(|name| env::var(name).unwrap());
    let port = if mode == "own-port" {
        0
    } else {
        port.parse().unwrap()
    };
    let listener = TcpListener::bind((host, port)).unwrap();
    println!("{}", listener.local_addr().unwrap());
    let mut options = File::options();
    let log = options.create(true).append(true).open(folder + "/sent");
    let log = &log.unwrap();
    thread::scope(|scope| {
        if mode == "spin" {
            scope.spawn(|| burn(Duration::MAX));
        }
        if mode == "timer" {
            scope.spawn(|| {
                loop {
                    thread::sleep(Duration::from_millis(130));
                    burn(WORK * PUT_OFF.swap(0, Ordering::Relaxed) as u32);
                }
            });
        }
        for stream in listener.incoming().flatten() {
            if mode == "resets" && STARTED.elapsed() < START_UP {
                let _ = SockRef::from(&stream).set_linger(Some(Duration::ZERO));
                continue;
            }
            scope.spawn(move || answer(&stream, mode, log));
        }
    });
}

fn answer(mut stream: &TcpStream, mode: &str, mut log: &File) -> io::Result<()> {
    static LATE_REQUESTS: AtomicU64 = AtomicU64::new(0);
    static FAULT_ONCE: Once = Once::new();
    stream.set_nodelay(true)?;
    let (mut is_logged_in, mut served) = (false, 0);
    for line in BufReader::new(stream).lines() {
        let line = line?;
        is_logged_in |= line == format!("Authorization: Bearer {TOKEN}");
        if mode == "drops" && line.starts_with("GET /events") {
            return drop_subscriber(stream);
        }
        if !line.is_empty() {
            continue;
        }
        // A few more replies first, so that the fault comes within a turn and not between two.
        let ailing =
            STARTED.elapsed() > HEALTHY && LATE_REQUESTS.fetch_add(1, Ordering::Relaxed) > 2;
        match mode {
            "work" => burn(WORK),
            "timer" => _ = PUT_OFF.fetch_add(1, Ordering::Relaxed),
            "http2" => return stream.write_all(b"\0\0\0\x04\0\0\0\0\0"),
            "jit" => burn(if is_cold() { 10 * WORK } else { WORK }),
            "crash" if ailing => FAULT_ONCE.call_once(|| {
                eprintln!("out of cheese");
                process::exit(7);
            }),
            "hang" if ailing => FAULT_ONCE.call_once(|| {
                eprintln!("waiting for a lock");
                thread::sleep(Duration::from_secs(3600));
            }),
            _ => {}
        }
        let refusal = match mode {
            "login" if !is_logged_in => Some("401"),
            "fails" => Some("500"),
            "upgrades" => Some("101"),
            _ => None,
        };
        if let Some(fault) = refusal.or_else(injected_fault) {
            match fault {
                "exit" => process::exit(7),
                "hang" => thread::sleep(Duration::from_secs(3600)),
                "garbage" => stream.write_all(b"no reply\r\n\r\n")?,
                status => write!(stream, "HTTP/1.1 {status} x\r\nContent-Length: 0\r\n\r\n")?,
            }
            continue;
        }
        // First, as the server may be ended as soon as its reply is out.
        log.write_all(BODY.as_bytes())?;
        stream.write_all(reply(mode, served).as_bytes())?;
        served += 1;
        if mode == "closes" {
            break;
        }
    }
    Ok(())
}

/// Begins an event stream, and ends it at the next request on any other connection.
fn drop_subscriber(mut stream: &TcpStream) -> io::Result<()> {
    let before = REPLIES.load(Ordering::Relaxed);
    stream.write_all(b"HTTP/1.1 200 x\r\nContent-Type: text/event-stream\r\n\r\n")?;
    while REPLIES.load(Ordering::Relaxed) == before {
        thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}

/// With `FAULT=KIND@N` in its environment, the kind of fault for the Nth request of this process.
fn injected_fault() -> Option<&'static str> {
    static FAULT: LazyLock<Option<String>> = LazyLock::new(|| env::var("FAULT").ok());
    static REQUESTS: AtomicU64 = AtomicU64::new(1);
    let (kind, number) = FAULT.as_ref()?.split_once('@')?;
    (number.parse() == Ok(REQUESTS.fetch_add(1, Ordering::Relaxed))).then_some(kind)
}

/// Only load warms it, as with a real compiler, however long the checks before the load take.
fn is_cold() -> bool {
    static LOADED: LazyLock<Instant> = LazyLock::new(Instant::now);
    REPLIES.load(Ordering::Relaxed) < HONEST_REPLIES || LOADED.elapsed() < START_UP
}

/// `served` counts the earlier replies on the connection.
fn reply(mode: &str, served: u64) -> String {
    let number = REPLIES.fetch_add(1, Ordering::Relaxed);
    let honest = number < HONEST_REPLIES;
    let body = match mode {
        "counter" => format!("{{\"number\":{number}}}"),
        "clock" => SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap()
            .as_secs()
            .to_string(),
        "pid" => format!("{:9}", process::id()),
        "took" => format!("{{\"took_ms\":{}}}", if number % 50 == 49 { 12 } else { 0 }),
        "empty" => String::new(),
        "sheds" if !honest && number.is_multiple_of(2) => String::new(),
        "busy" if served % 2 == 1 => BODY.to_uppercase(),
        "garbles" if !honest => BODY.to_uppercase(),
        "counts-then-sheds" if honest => format!("{number:40}"),
        "counts-then-sheds" => number.to_string(),
        "wide-counter" => format!("{number:40}"),
        _ => BODY.to_owned(),
    };
    if mode == "chunks" {
        let (body, cookie) = (
            "x".repeat(100 + number as usize % 7),
            "Set-Cookie: id=oatmeal",
        );
        return format!(
            "HTTP/1.1 200 x\r\n{cookie}\r\nTransfer-Encoding: chunked\r\n\r\n{:x}\r\n{body}\r\n0\r\n\r\n",
            body.len()
        );
    }
    let starting = mode == "starting" && STARTED.elapsed() < START_UP;
    let (status, header) = match mode {
        _ if starting => (503, ""),
        "moved" => (301, "Location: /elsewhere\r\n"),
        "closes" => (200, "Connection: close\r\n"),
        _ => (200, ""),
    };
    format!(
        "HTTP/1.1 {status} x\r\n{header}Content-Length: {}\r\n\r\n{body}",
        body.len()
    )
}

fn burn(time: Duration) {
    let now = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap();
    let start = now();
    while now() - start < time {}
}
