//! Starts the workers, watches over them, and stops them.

use std::io::{self, Read, Write};
use std::net::TcpListener;
use std::os::unix::process::ExitStatusExt;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};
use std::{fmt, process, thread};

use anyhow::{Context, bail, ensure};
use ioduel_sys::cpus::CpuList;
use rustix::process::{Pid, Resource, Rlimit, Signal, WaitOptions};

use crate::model::Start;
use crate::server::{Ready, Server, Worker};
use crate::signals::Signals;
use crate::{ServeArgs, listen, ring_setup, watch};

/// How long replies in progress get after a signal.
const DRAIN: Duration = Duration::from_secs(4);

pub(crate) fn run(server: &'static Server, args: &ServeArgs) -> anyhow::Result<()> {
    let (Some(start), None) = (server.model.start, server.model.obstacle()) else {
        bail!(
            "{} is unavailable: {}",
            server.model.name,
            server.model.obstacle().unwrap_or_default()
        );
    };
    let limit = rustix::process::getrlimit(Resource::Nofile);
    let current = limit
        .maximum
        .unwrap_or(u64::MAX)
        .min(watch::MAX_DESCRIPTORS as u64);
    rustix::process::setrlimit(
        Resource::Nofile,
        Rlimit {
            current: Some(current),
            ..limit
        },
    )?;

    // Runtimes catch a task's panic and carry on, which would hide a broken server.
    let describe = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        describe(panic);
        die(format_args!("it panicked"));
    }));
    let signals = Signals::block(&[libc::SIGTERM, libc::SIGINT]);

    let listeners = listen::listeners(server, args.listen, args.backlog);
    let listeners = listeners.with_context(|| format!("cannot listen on {}", args.listen))?;
    let address = listeners[0].local_addr()?;
    let handles = listeners
        .iter()
        .map(TcpListener::try_clone)
        .collect::<io::Result<Vec<_>>>()?;
    let (sender, reports) = mpsc::channel();
    let workers = listeners.into_iter().zip(listen::accept_locks(server)?);
    let workers: Vec<_> = workers
        .map(|(listener, lock)| Worker {
            server,
            listener,
            lock,
            ready: Ready(sender.clone()),
        })
        .collect();

    let announce = |own_settings: &str| {
        let own = |key: &str| own_settings.contains(&format!("{key}="));
        let options = server
            .model
            .options
            .iter()
            .map(|choice| choice.0)
            .filter(|key| !own(key));
        let options: String = options
            .map(|key| format!(" {key}={}", server.options.get(key).unwrap_or_default()))
            .collect();
        say(format_args!(
            "settings: workers={}{options} {own_settings}",
            server.workers
        ));
        // A reader that has gone away is no reason to stop serving.
        let _ = writeln!(io::stdout(), "listening on http://{address}");
    };
    match start {
        Start::Processes(start) => {
            let children = fork_all(workers, start, &reports, &signals)?;
            announce("");
            return watch_children(&children, &handles);
        }
        #[cfg(feature = "tokio")]
        Start::Pool(start) => spawn(server, server.cpus.clone(), move || start(workers))?,
        Start::PerCore(run) | Start::Acceptors(run) => {
            let own_core =
                matches!(start, Start::PerCore(_)) && server.workers <= server.cpus.0.len();
            let narrow = own_core && args.cpus.is_some();
            for (index, worker) in workers.into_iter().enumerate() {
                let cpus = if narrow {
                    CpuList(vec![server.cpus.0[index]])
                } else {
                    server.cpus.clone()
                };
                spawn(server, cpus, move || run(worker))?;
            }
        }
    }
    announce(
        &reports
            .iter()
            .take(server.workers)
            .last()
            .unwrap_or_default(),
    );
    supervise(server, &signals, &handles);
    Ok(())
}

/// A line on stderr. Unlike `eprintln!`, it survives a closed pipe.
pub(crate) fn say(line: fmt::Arguments<'_>) {
    let _ = io::stderr().write_all(format!("{}\n", line.to_string().trim_end()).as_bytes());
}

fn die(cause: fmt::Arguments<'_>) -> ! {
    say(format_args!("error: a worker died: {cause}"));
    process::exit(1)
}

fn spawn(
    server: &'static Server,
    cpus: CpuList,
    run: impl FnOnce() -> io::Result<()> + Send + 'static,
) -> anyhow::Result<()> {
    let uses_ring = server.model.uses_ring();
    let work = move || {
        cpus.pin(None)?;
        if uses_ring {
            ring_setup::pin_helpers(&server.cpus)?;
        }
        run()
    };
    let thread = thread::Builder::new()
        .name("worker".to_owned())
        .spawn(move || match work() {
            Err(error) if uses_ring && error.kind() == io::ErrorKind::OutOfMemory => {
                die(format_args!("{error}; {}", ring_setup::MEMLOCK_REMEDY))
            }
            Err(error) => die(format_args!("{error}")),
            Ok(()) => die(format_args!("its loop ended")),
        });
    thread.map(drop).context("cannot start a worker thread")
}

/// Sweeps for timeouts until a signal comes, then waits for the replies in progress.
fn supervise(server: &Server, signals: &Signals, listeners: &[TcpListener]) {
    while signals.wait(server.sweep_period()).is_none() {
        watch::sweep();
    }
    server.draining.store(true, Ordering::Relaxed);
    stop_listening(listeners);
    let deadline = Instant::now() + DRAIN;
    // A child hears twice when the whole group is signalled: once more from its parent.
    let is_child = listeners.is_empty();
    // The first wait lets a worker pick up what has already arrived. A second signal ends it all.
    while (signals.wait(Duration::from_millis(20)).is_none() || is_child)
        && Instant::now() < deadline
    {
        if !watch::sweep() && server.holds.load(Ordering::Relaxed) == 0 {
            break;
        }
    }
}

/// Refuses new connections, and fails every accept that is waiting, whatever it waits in.
fn stop_listening(listeners: &[TcpListener]) {
    for listener in listeners {
        let _ = rustix::net::shutdown(listener, rustix::net::Shutdown::Read);
    }
}

fn fork_all(
    workers: Vec<Worker>,
    start: fn(Worker) -> io::Result<()>,
    reports: &Receiver<String>,
    signals: &Signals,
) -> anyhow::Result<Vec<Pid>> {
    let (mut ready, mut announce) = io::pipe()?;
    let (parent, mut children) = (rustix::process::getpid(), Vec::new());
    for worker in workers {
        // SAFETY: no other thread has been started, as `serve` demands of its caller.
        match unsafe { libc::fork() } {
            -1 => {
                return Err(io::Error::last_os_error())
                    .context("cannot start a worker process; raise `ulimit -u`");
            }
            0 => {
                rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
                ensure!(
                    rustix::process::getppid() == Some(parent),
                    "the server ended while it was starting"
                );
                let server = worker.server;
                spawn(server, server.cpus.clone(), move || start(worker))?;
                reports.recv()?;
                announce.write_all(&[1])?;
                drop((ready, announce));
                supervise(server, signals, &[]);
                process::exit(0);
            }
            child => children.extend(Pid::from_raw(child)),
        }
    }
    drop(announce);
    ensure!(
        ready.read_to_end(&mut Vec::new())? == children.len(),
        "a worker process did not start"
    );
    Ok(children)
}

fn watch_children(children: &[Pid], listeners: &[TcpListener]) -> anyhow::Result<()> {
    let signals = Signals::block(&[libc::SIGTERM, libc::SIGINT, libc::SIGCHLD]);
    let told_to_stop =
        |patience| matches!(signals.wait(patience), Some(libc::SIGTERM | libc::SIGINT));
    // The first look is at once: a child may have died before SIGCHLD was blocked.
    let mut patience = Duration::ZERO;
    while !told_to_stop(std::mem::replace(&mut patience, Duration::from_secs(3600))) {
        if let Some((child, status)) = rustix::process::wait(WaitOptions::NOHANG)? {
            let status = process::ExitStatus::from_raw(status.as_raw());
            bail!(
                "a worker died: process {} ended with {status}",
                child.as_raw_pid()
            );
        }
    }
    stop_listening(listeners);
    for &child in children {
        rustix::process::kill_process(child, Signal::TERM)?;
    }
    // After a second signal, the children die with this process.
    while let Ok(exited) = rustix::process::wait(WaitOptions::NOHANG) {
        if exited.is_none() && told_to_stop(DRAIN) {
            break;
        }
    }
    Ok(())
}
