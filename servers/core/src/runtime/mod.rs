//! The loop of every async runtime. It accepts and spawns through a front-end's [`Runtime`], and
//! awaits each task's operations on it.
#![expect(
    async_fn_in_trait,
    reason = "each runtime decides whether its futures are `Send`"
)]

mod execute;
mod traits;

use std::future::{pending, poll_fn};
use std::io;
use std::os::fd::OwnedFd;
use std::task::Poll;

pub use self::traits::{File, NoFile, Reader, Runtime, Writer};
use crate::announcement::Settings;
use crate::blocks::DataFile;
use crate::buffers::SMALL_READ;
use crate::context::WorkerContext;
use crate::listen;
use crate::model_info::Family;
use crate::op::BackgroundTask;
use crate::session::Session;
use crate::task::Task;
use crate::worker::Worker;

/// Serves one worker's connections on the runtime that this is awaited on. `settings` holds what
/// the front-end chose itself, for the results to record. It returns only if it cannot start.
pub async fn run_worker<R: Runtime>(worker: Worker, settings: Settings) -> io::Result<()> {
    run_workers::<R>(vec![worker], settings).await
}

/// As [`run_worker`], for a runtime whose own threads serve all the workers.
pub async fn run_workers<R: Runtime>(workers: Vec<Worker>, settings: Settings) -> io::Result<()> {
    for worker in workers {
        let (context, polls) = (
            worker.context,
            worker.server.model.family == Family::Readiness,
        );
        let wake_socket = context.scheduler.remote_wakes.open(|socket| {
            socket.set_nonblocking(polls)?;
            // It is a Unix socket, which takes the same calls, so a front-end needs no second type.
            R::adopt_wake_socket(OwnedFd::from(socket).into())
        })?;
        if wake_socket.is_some() {
            Runnable::<R>::spawn(context, Work::RelayWakes, wake_socket);
        }
        let data = match &context.blocks {
            Some(blocks) => Some(adopt_data_file::<R>(blocks.data).await?),
            None => None,
        };
        Runnable::<R>::spawn(context, Work::SpawnBackgroundTasks(data), None);
        worker.listener.set_nonblocking(polls)?;
        let listener = Box::new(R::listen(worker.listener, worker.server)?);
        Runnable::<R>::spawn(context, Work::Accept(listener), None);
        let _ = worker.ready.send(settings.clone());
    }
    pending().await
}

/// The worker's one handle to the data file, which lasts as long as the process.
async fn adopt_data_file<R: Runtime>(data: &DataFile) -> io::Result<&'static R::File> {
    let file = data.file.try_clone()?;
    let adopted = if data.is_direct {
        R::File::adopt_direct(file).await?
    } else {
        R::File::adopt(file)
    };
    Ok(Box::leak(Box::new(adopted)))
}

/// Something for [`Runtime::spawn`] to run. It is a type and not a future, so that a runtime whose
/// sockets are `Send` can see that its future is too.
pub struct Runnable<R: Runtime> {
    context: &'static WorkerContext,
    work: Work<R>,
    stream: Option<R::Stream>,
}

/// The kinds of task that a worker spawns on its runtime.
enum Work<R: Runtime> {
    Client,
    /// The task, which is taken out when it starts to run, and any data file.
    Background(Option<Box<dyn BackgroundTask>>, Option<&'static R::File>),
    Accept(Box<R::Listener>),
    /// Spawns the tasks that shared code has started, perhaps from other threads.
    SpawnBackgroundTasks(Option<&'static R::File>),
    /// Reads the wake socket, and wakes the tasks that other threads have notified.
    RelayWakes,
}

impl<R: Runtime> Runnable<R> {
    fn spawn(context: &'static WorkerContext, work: Work<R>, stream: Option<R::Stream>) {
        R::spawn(Self {
            context,
            work,
            stream,
        });
    }

    /// The future to spawn.
    #[expect(
        clippy::manual_async_fn,
        reason = "an `async fn` would store the stream twice in every task"
    )]
    pub fn run(mut self) -> impl Future<Output = ()> {
        async move {
            // The rare futures are boxed, so that they do not swell every connection's task.
            let (mut task, data) = match &mut self.work {
                Work::Client => (Task::Client(Session::new(self.context)), None),
                Work::Background(task, data) => {
                    (Task::Background(task.take().expect("it runs once")), *data)
                }
                Work::Accept(listener) => {
                    return Box::pin(accept::<R>(self.context, listener)).await;
                }
                Work::SpawnBackgroundTasks(data) => {
                    return spawn_background_tasks::<R>(self.context, *data).await;
                }
                Work::RelayWakes => {
                    let socket = self.stream.as_mut().expect("it has the wake socket");
                    return Box::pin(relay_wakes::<R>(self.context, socket)).await;
                }
            };
            execute::run::<R>(&mut task, &mut self.stream, data).await;
        }
    }
}

async fn accept<R: Runtime>(context: &'static WorkerContext, listener: &mut R::Listener) {
    loop {
        let pause = match R::accept(listener).await {
            Ok(stream) => {
                Runnable::<R>::spawn(context, Work::Client, Some(stream));
                continue;
            }
            Err(error) => listen::pause_after(context.server, &error),
        };
        if let Some(pause) = pause {
            R::sleep(pause).await;
        }
    }
}

fn spawn_background_tasks<R: Runtime>(
    context: &'static WorkerContext,
    data: Option<&'static R::File>,
) -> impl Future<Output = ()> {
    let mut spawned = context.scheduler.queue_spawned();
    poll_fn(move |task_context| {
        spawned.poll(task_context.waker());
        for task in context.scheduler.take_spawned() {
            Runnable::<R>::spawn(context, Work::Background(Some(task), data), None);
        }
        Poll::Pending
    })
}

async fn relay_wakes<R: Runtime>(context: &'static WorkerContext, socket: &mut R::Stream) {
    let (mut reader, _) = R::split(socket);
    loop {
        // Any smaller size would evict one of the thread's spare buffers.
        let read = reader.read(SMALL_READ).await;
        read.expect("the other end stays open");
        context.scheduler.remote_wakes.drain();
    }
}
