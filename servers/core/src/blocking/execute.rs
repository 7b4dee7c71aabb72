//! Executes one task's operations with blocking calls.

use std::fs::File;
use std::io;
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags};

use crate::buffers::{self, SendBuffer};
use crate::files::FileBuffer;
use crate::op::{Done, Expecting, HeldFile, Op};
use crate::task::Task;
use crate::{files, upstream};

/// A thread cannot wait for its socket and for a wake-up at once, so while it waits for either, it
/// looks at the other this often.
pub(super) const CHECK_PERIOD: Duration = Duration::from_secs(3);

/// A task, with its socket and file if it has them, and the operations that it has asked for.
pub(super) struct Executor {
    task: Task,
    /// The sweep shares it, to shut it down when the task's deadline has passed.
    socket: Option<Arc<TcpStream>>,
    file: Option<HeldFile>,
    buffer: Vec<u8>,
    /// The size of the receive that the task has asked for.
    receive: Option<usize>,
    /// The task's other pending operation, which may block.
    next: Option<Op>,
    pub timer: Option<Instant>,
}

/// What a task's thread is to do next.
#[derive(Clone, Copy)]
pub(super) enum Status {
    /// Call [`Executor::block`].
    CanBlock,
    /// Wait for its waker or its timer.
    Idle,
    /// Poll again. The kernel gives other threads their turn by itself.
    Yielded,
    Closed,
}

impl Executor {
    pub fn new(task: Task, socket: Option<TcpStream>) -> Self {
        let mut executor = Self {
            task,
            socket: None,
            file: None,
            buffer: Vec::new(),
            receive: None,
            next: None,
            timer: None,
        };
        if let Some(socket) = socket {
            executor.adopt(socket);
        }
        executor
    }

    /// Takes the task's operations, and executes none that could block.
    #[inline]
    pub fn poll(&mut self, waker: &Waker) -> Status {
        if self.timer.take_if(|due| *due <= Instant::now()).is_some() {
            self.task.complete(Done::Slept);
        }
        while let Some(op) = self.task.poll_op(waker) {
            match op {
                Op::Receive { most } => self.receive = Some(most),
                Op::HoldFile(file) => self.file = file,
                Op::Sleep(duration) => self.timer = Some(Instant::now() + duration),
                Op::CancelSleep => self.timer = None,
                Op::Yield => return Status::Yielded,
                Op::Close => return Status::Closed,
                _ => self.next = Some(op),
            }
        }
        let awaits_input = || self.has_receive() && self.task.expecting() != Expecting::Nothing;
        if self.next.is_some() || awaits_input() {
            Status::CanBlock
        } else {
            Status::Idle
        }
    }

    /// Executes one operation, for as long as that takes.
    #[inline]
    pub fn block(&mut self) {
        match self.next.take() {
            None => self.receive(RecvFlags::empty()),
            Some(Op::Connect(address)) => {
                let result = self.connect(address);
                self.task.complete(Done::Connected(result));
            }
            Some(Op::Send(out)) => self.send(out),
            Some(Op::SendFile(mut transfer)) => {
                let result = transfer.attempt(self.socket().as_fd());
                self.task.complete(Done::FileSent(transfer, result));
            }
            Some(Op::Shutdown) => {
                let result = self.socket().shutdown(Shutdown::Write);
                self.task.complete(Done::ShutDown(result));
            }
            Some(Op::ReadAt { offset, length, .. }) => {
                match FileBuffer::new(length).read(self.file(), offset) {
                    Ok(chunk) => self.task.complete(Done::Read(Ok(&chunk))),
                    Err(error) => self.task.complete(Done::Read(Err(error))),
                }
            }
            Some(Op::WriteAt(write)) => {
                let count = files::write_at(self.file(), &write.bytes, write.offset, write.sync);
                self.task.complete(Done::Written(count));
            }
            Some(_) => unreachable!("it cannot block"),
        }
    }

    pub fn has_receive(&self) -> bool {
        self.receive.is_some()
    }

    /// Completes the task's receive, if it has one and that would not block.
    pub fn receive_if_ready(&mut self) {
        self.receive(RecvFlags::DONTWAIT);
    }

    /// Whether it is a client that waits for nothing but background tasks.
    pub fn awaits_only_tasks(&self) -> bool {
        self.timer.is_none()
            && matches!(&self.task, Task::Client(session) if !session.has_used_thread_pool())
    }

    #[inline]
    fn receive(&mut self, flags: RecvFlags) {
        let (Some(most), Some(socket)) = (self.receive, &self.socket) else {
            return;
        };
        buffers::prepare_for_read(&mut self.buffer, most);
        let bytes = match rustix::net::recv(socket, spare_capacity(&mut self.buffer), flags) {
            Err(Errno::AGAIN | Errno::INTR) => return,
            result => result.map(|_| &self.buffer[..]).map_err(Into::into),
        };
        self.receive = None;
        self.task.complete(Done::Received(bytes));
    }

    /// Sends `out`. If a receive is in flight too, this waits for either: an upstream may reply
    /// before it has read a large request, and then wait for its reply to be read.
    #[inline]
    fn send(&mut self, out: SendBuffer) {
        let mut flags = SendFlags::empty();
        flags.set(SendFlags::DONTWAIT, self.has_receive());
        match buffers::send(self.socket(), &out, flags) {
            Err(Errno::AGAIN) => {
                self.next = Some(Op::Send(out));
                let mut both = [PollFd::new(self.socket(), PollFlags::IN | PollFlags::OUT)];
                let _ =
                    rustix::event::poll(&mut both, Timespec::try_from(CHECK_PERIOD).ok().as_ref());
                if both[0].revents().contains(PollFlags::IN) {
                    self.receive_if_ready();
                }
            }
            count => self
                .task
                .complete(Done::Sent(out, count.map_err(Into::into))),
        }
    }

    fn connect(&mut self, address: &SocketAddr) -> io::Result<()> {
        self.adopt(upstream::new_socket(address, false)?.into());
        Ok(rustix::net::connect(self.socket(), address)?)
    }

    fn adopt(&mut self, socket: TcpStream) {
        let socket = self.socket.insert(Arc::new(socket));
        self.task
            .deadline()
            .inspect(|deadline| deadline.interrupt(socket));
    }

    #[inline]
    fn socket(&self) -> &TcpStream {
        self.socket.as_ref().expect("the task has a socket")
    }

    fn file(&self) -> &File {
        self.file.as_ref().expect("the task has a file")
    }
}
