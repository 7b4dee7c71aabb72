//! Starts a model's workers, watches over them, and stops them.

#[cfg(target_env = "gnu")]
mod allocator;
mod processes;
mod signals;
mod threads;

use std::net::{SocketAddr, TcpListener};
use std::process::ExitCode;
use std::sync::atomic::Ordering;
use std::sync::mpsc;
use std::{fmt, io};

use anyhow::Context;
use ioduel_common::Handler;
use ioduel_sys::console::{self, say};
use ioduel_sys::cpus::CpuList;
use rustix::process::{Resource, Rlimit};

use self::signals::Signals;
use crate::announcement::{Announcement, Settings};
use crate::args::ServeArgs;
use crate::context::WorkerContext;
use crate::listen;
use crate::log::{self, LogFile};
use crate::model::{Model, Start};
use crate::model_info::Ability;
use crate::options::{Files, Options};
use crate::server::Server;
use crate::worker::Worker;

/// Serves `handler` on `model` until SIGTERM or SIGINT. It takes over the process's signals, so
/// call it before starting any thread.
///
/// The exit code is 0 after a signal, 2 for a bad flag, and 1 for any other failure.
pub fn run(
    args: &ServeArgs,
    model: &Model,
    options: Options,
    handler: &'static dyn Handler,
) -> ExitCode {
    let fail = |code: u8, line: fmt::Arguments<'_>| {
        say(line);
        ExitCode::from(code)
    };
    if (args.tls || args.cert.is_some())
        && let Err(error) = ioduel_tls::check_available()
    {
        return fail(1, format_args!("error: {error:#}"));
    }
    let server = match Server::new(args, model.info(), options, handler) {
        Ok(server) => server,
        Err(error) => return fail(2, format_args!("error: {error:#}")),
    };
    let start = match model.usable_start() {
        Ok(start) => start,
        Err(reason) => {
            let model = model.name.to_owned();
            return fail(
                1,
                format_args!("{}", Announcement::Unavailable { model, reason }),
            );
        }
    };
    let logs = raise_descriptor_limit()
        .map_err(Into::into)
        .and_then(|()| open_logs(server, args));
    let logs = match logs {
        Ok(logs) => logs,
        Err(error) => return fail(2, format_args!("error: {error:#}")),
    };
    if let Err(error) = serve(server, args, start, model.uses_ring(), logs) {
        return fail(1, format_args!("error: {error:#}"));
    }
    server.counters.report();
    ExitCode::SUCCESS
}

fn serve(
    server: &'static Server,
    args: &ServeArgs,
    start: Start,
    uses_ring: bool,
    logs: Vec<LogFile>,
) -> anyhow::Result<()> {
    let mut logs = logs.into_iter();
    #[cfg(target_env = "gnu")]
    allocator::configure(server, args, start);
    // A write past `ulimit -f` is to fail, and not to end the process.
    Signals::block(&[libc::SIGXFSZ]);
    // Runtimes catch a task's panic and carry on, which would hide a broken server.
    let describe = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        describe(panic);
        threads::die(format_args!("it panicked"));
    }));
    let signals = Signals::block(&[libc::SIGTERM, libc::SIGINT]);

    let listeners = listen::listeners(server, args.listen, args.backlog);
    let listeners = listeners.with_context(|| format!("cannot listen on {}", args.listen))?;
    let address = listeners[0].local_addr()?;
    let handles = listeners.iter().map(TcpListener::try_clone);
    let handles = handles.collect::<io::Result<Vec<_>>>()?;
    let (sender, reports) = mpsc::channel();
    let workers: Vec<_> = (listeners.into_iter().zip(listen::accept_locks(server)?))
        .enumerate()
        .map(|(index, (listener, accept_lock))| Worker {
            server,
            context: WorkerContext::new(server, index, logs.next()),
            listener,
            accept_lock,
            ready: sender.clone(),
            index,
        })
        .collect();
    let contexts: Vec<_> = workers.iter().map(|worker| worker.context).collect();

    match start {
        Start::Processes(run) => {
            let children = processes::fork_all(workers, run, &reports, &signals)?;
            announce(server, Settings::default(), address);
            return processes::supervise(&children, &handles);
        }
        Start::Pool(run) => {
            threads::spawn(server, uses_ring, server.cpus.clone(), move || run(workers))?;
        }
        Start::PerCore(run) | Start::Acceptors(run) => {
            let own_core = matches!(start, Start::PerCore(_))
                && args.cpus.is_some()
                && server.workers <= server.cpus.0.len();
            for worker in workers {
                let cpus = if own_core {
                    CpuList(vec![server.cpus.0[worker.index]])
                } else {
                    server.cpus.clone()
                };
                threads::spawn(server, uses_ring, cpus, move || run(worker))?;
            }
        }
    }
    let reported = reports.iter().take(server.workers).last();
    announce(server, reported.unwrap_or_default(), address);
    threads::supervise(server, &contexts, &signals, &handles);
    Ok(())
}

fn open_logs(server: &Server, args: &ServeArgs) -> anyhow::Result<Vec<LogFile>> {
    let Some(folder) = args.log_dir.as_deref().filter(|_| server.can(Ability::Log)) else {
        return Ok(Vec::new());
    };
    let created = log::create_files(folder, server.workers);
    let (files, held) =
        created.with_context(|| format!("cannot write to --log-dir {}", folder.display()))?;
    let room = args.log_limit.0.saturating_sub(held);
    server.counters.log_room.store(room, Ordering::Relaxed);
    Ok(files)
}

fn raise_descriptor_limit() -> io::Result<()> {
    let limit = rustix::process::getrlimit(Resource::Nofile);
    let current = limit.maximum;
    Ok(rustix::process::setrlimit(
        Resource::Nofile,
        Rlimit { current, ..limit },
    )?)
}

fn announce(server: &Server, reported: Settings, address: SocketAddr) {
    let workers = Settings::default().with("workers", server.workers);
    let asked =
        (server.options.pairs()).fold(workers, |asked, (key, value)| asked.with(key, value));
    let mut settings = asked.and(reported);
    if let Some(files) = server.files.filter(|&files| {
        server
            .options
            .get::<Files>()
            .is_some_and(|asked| asked != files)
    }) {
        settings = settings.with_option(files);
    }
    say(format_args!("{}", Announcement::Settings(settings)));
    let tls = server.tls.is_some();
    // A reader that has gone away is no reason to stop serving.
    let _ = console::print(format!("{}\n", Announcement::Listening { address, tls }));
}
