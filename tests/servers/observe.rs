//! A server as the kernel sees it, through /proc.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::client::{Client, echo, get};
use crate::support::{Server, wait_until};

/// A file of a process or thread; empty once that has gone.
pub fn read(directory: &Path, name: &str) -> String {
    fs::read_to_string(directory.join(name)).unwrap_or_default()
}

/// The first word after `name` on the line that starts with it.
pub fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let rest = text.lines().find_map(|line| line.strip_prefix(name))?;
    rest.split_whitespace().next()
}

fn entries(directory: PathBuf) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

pub fn directory(pid: u32) -> PathBuf {
    format!("/proc/{pid}").into()
}

/// The server's process, then its children.
pub fn processes(server: &Server) -> Vec<u32> {
    let pid = server.pid();
    let children = read(&directory(pid), &format!("task/{pid}/children"));
    let children = children.split_whitespace().map(|pid| pid.parse().unwrap());
    [pid].into_iter().chain(children).collect()
}

pub fn threads(server: &Server) -> Vec<PathBuf> {
    let of = |pid| entries(directory(pid).join("task"));
    processes(server).into_iter().flat_map(of).collect()
}

pub fn thread_cpu(thread: &Path) -> Duration {
    let nanoseconds = field(&read(thread, "schedstat"), "").map(|n| n.parse().unwrap());
    Duration::from_nanos(nanoseconds.unwrap_or(0))
}

/// The processor time of the threads that are alive.
pub fn cpu(server: &Server) -> Duration {
    threads(server).iter().map(|path| thread_cpu(path)).sum()
}

/// Resident bytes, apart from the program's own file.
pub fn memory(server: &Server) -> u64 {
    bytes(server, "status", "RssAnon:")
}

/// As [`memory`], but a page that forked processes share counts once.
pub fn proportional_memory(server: &Server) -> u64 {
    bytes(server, "smaps_rollup", "Pss_Anon:")
}

/// A size from one of a process's files, summed over the processes.
fn bytes(server: &Server, file: &str, name: &str) -> u64 {
    let of = |pid| {
        let text = read(&directory(pid), file);
        let kib = field(&text, name).expect("the server is alive");
        kib.parse::<u64>().unwrap() << 10
    };
    processes(server).into_iter().map(of).sum()
}

pub struct Descriptor {
    pub pid: u32,
    pub number: i32,
    pub target: String,
}

impl Descriptor {
    pub fn info(&self) -> String {
        read(&directory(self.pid), &format!("fdinfo/{}", self.number))
    }
}

/// The descriptors whose target, such as `socket:[7]`, contains `kind`.
pub fn descriptors(server: &Server, kind: &str) -> Vec<Descriptor> {
    let of = |pid| {
        entries(directory(pid).join("fd")).filter_map(move |path| {
            Some(Descriptor {
                pid,
                number: path.file_name()?.to_str()?.parse().unwrap(),
                target: fs::read_link(&path).ok()?.display().to_string(),
            })
        })
    };
    let all = processes(server).into_iter().flat_map(of);
    all.filter(|open| open.target.contains(kind)).collect()
}

/// The fdinfo of each ring. The kernel leaves out the details while a ring is busy, and a ring
/// that only probes for a feature soon closes.
pub fn rings(server: &Server) -> Vec<String> {
    let mut rings = Vec::new();
    wait_until("the rings can be inspected", || {
        rings = descriptors(server, "io_uring")
            .iter()
            .map(Descriptor::info)
            .collect();
        rings.iter().all(|info: &String| info.contains("UserBufs:"))
    });
    rings
}

/// Files held in a ring's own table rather than the process's.
pub fn direct_descriptors(server: &Server) -> usize {
    let held = |info: &String| {
        let table = info
            .lines()
            .skip_while(|line| !line.starts_with("UserFiles:"));
        let slots = table
            .skip(1)
            .take_while(|line| !line.starts_with("UserBufs:"));
        slots.filter(|line| !line.ends_with("<none>")).count()
    };
    rings(server).iter().map(held).sum()
}

/// Pipes are a pool where files are spliced, and a check of their own bounds them.
pub fn open_files(server: &Server) -> usize {
    let pooled = if server.stderr().contains("files=splice") {
        descriptors(server, "pipe:").len()
    } else {
        0
    };
    (descriptors(server, "").len() + direct_descriptors(server)).saturating_sub(pooled)
}

/// In milliseconds. It is reported and not asserted, as it depends on the machine.
pub static SLOWEST_RECOVERY: AtomicU64 = AtomicU64::new(0);

/// Runs `fault`, then expects the server to hold no more than before and to serve a newcomer.
pub fn recovers(server: &Server, fault: impl FnOnce()) {
    let before = open_files(server);
    fault();
    let start = Instant::now();
    Client::connect(server).hello();
    SLOWEST_RECOVERY.fetch_max(start.elapsed().as_millis() as u64, Ordering::Relaxed);
    wait_until("the descriptors are back where they were", || {
        open_files(server) <= before
    });
}

/// Repeats `fault` until memory stops growing. Pools fill up and stop; a leak grows every time.
/// Resident memory can stand still for one repetition of a leak, so mapped memory must stop too.
pub fn settles(server: &Server, mut fault: impl FnMut()) {
    const NOISE: u64 = 16 << 10;
    let mut history: Vec<[u64; 2]> = Vec::new();
    while history.len() < 40 {
        fault();
        let now = [memory(server), bytes(server, "status", "VmData:")];
        let stopped = |kind: usize| {
            let peak = history.iter().map(|earlier| earlier[kind]).max();
            peak.is_some_and(|peak| now[kind] <= peak + NOISE)
        };
        if (0..now.len()).all(stopped) {
            return;
        }
        history.push(now);
    }
    panic!("memory grew on every repetition: {history:?}");
}

/// Three clients. Each connects while those before it keep their workers busy for 20 ms, so that
/// workers which share a listener each get one.
pub fn spread(server: &Server) -> [Client; 3] {
    let mut clients = [(); 3].map(|()| {
        let mut client = Client::connect(server);
        client.send(&get("/work/20000"));
        client
    });
    for client in &mut clients {
        assert_eq!(client.reply().status, 200);
    }
    clients
}

pub fn survives(server: &Server, mut fault: impl FnMut()) {
    // Fills all of a ring's buffers, which would otherwise become resident one by one. Each request
    // just fits one: a connection that sends more is given a buffer of its own.
    if !rings(server).is_empty() {
        let body = vec![b'x'; 16_300];
        recovers(server, || {
            for mut client in spread(server) {
                (0..300).for_each(|_| client.send(&echo(&body)).reply().is(&body));
            }
        });
    }
    settles(server, || recovers(server, &mut fault));
}

/// Expects a server with nothing that it can do to be asleep.
#[track_caller]
pub fn rests(server: &Server) {
    // A ring's polling thread spins for a moment after every timer, which is its purpose.
    let cpu = |server| -> Duration {
        let own = threads(server)
            .into_iter()
            .filter(|thread| !read(thread, "comm").starts_with("iou-sqp"));
        own.map(|thread| thread_cpu(&thread)).sum()
    };
    wait_until("the server stops using the processor", || {
        let before = cpu(server);
        std::thread::sleep(Duration::from_millis(200));
        cpu(server).saturating_sub(before) < Duration::from_millis(10)
    });
}

/// Waits for a moment at which none of the server's threads is running or wants to.
pub fn sleeps(server: &Server) {
    let runs = |thread: &PathBuf| field(&read(thread, "status"), "State:") == Some("R");
    wait_until("the server sleeps", || !threads(server).iter().any(runs));
}

/// Runs `meanwhile` with all of the server's processes stopped.
pub fn while_stopped(server: &Server, meanwhile: impl FnOnce()) {
    let processes = processes(server);
    let signal = |signal| {
        for &pid in &processes {
            kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
        }
    };
    signal(Signal::STOP);
    wait_until("the server has stopped", || {
        let status = |&pid: &u32| read(&directory(pid), "status");
        processes
            .iter()
            .map(status)
            .all(|status| field(&status, "State:") == Some("T"))
    });
    meanwhile();
    signal(Signal::CONT);
}

pub fn threads_named(server: &Server, prefix: &str) -> Vec<PathBuf> {
    let named = |thread: &PathBuf| read(thread, "comm").starts_with(prefix);
    threads(server).into_iter().filter(named).collect()
}

/// Summed over the rings: `SqHead:` counts submissions, and `CqTail:` completions.
pub fn ring_counter(server: &Server, name: &str) -> u64 {
    let count = |ring: &String| field(ring, name).unwrap().parse::<u64>().unwrap();
    rings(server).iter().map(count).sum()
}
