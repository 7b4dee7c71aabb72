//! Builds the ring with every fast path that was asked for and that this kernel has.

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use io_uring::{IoUring, opcode, types};
use ioduel_sys::ring::{BufferRing, Ring};
use rustix::process::{Resource, getrlimit};

use crate::ring_setup::{LINUX_5_19, LINUX_6_0, Tuning, has_opcode, tune};
use crate::server::Server;

/// A small request touches only the start of one, so these stay in cache.
/// The odd size keeps their first lines out of each other's sets.
const BUFFERS: u16 = 256;
const BUFFER_SIZE: usize = 16 * 1024 + 64;

pub(super) struct Setup {
    pub ring: Ring,
    pub buffers: Option<BufferRing>,
    pub multishot: bool,
    /// The size of the direct descriptor table, if there is one.
    pub direct: Option<usize>,
    pub description: String,
}

impl Setup {
    pub fn new(server: &Server) -> io::Result<Self> {
        let mut left_off = Vec::new();
        let mut wanted =
            |key: &'static str, present: &dyn Fn() -> bool| match server.options.is(key, "on") {
                true if present() => Ok(true),
                true if server.options.given(key).is_some() => {
                    Err(io::Error::other(format!("this kernel lacks {key}=on")))
                }
                asked => {
                    left_off.extend(asked.then_some(key));
                    Ok(false)
                }
            };
        let multishot = wanted("multishot", &|| has_opcode(LINUX_6_0))?;
        let buffers = wanted("buffers", &|| has_opcode(LINUX_5_19))?;
        let direct = wanted("direct", &|| {
            has_opcode(LINUX_5_19) && closes_promptly().is_ok()
        })?;

        let tuning = Tuning::new(server)?;
        let mut builder = tune!(IoUring::builder(), tuning);
        if server.options.is("sqpoll", "on") {
            // Its thread ignores our affinity unless it is told a CPU.
            builder
                .setup_sqpoll(1)
                .setup_sqpoll_cpu(server.cpus.0.last().map_or(0, |&cpu| cpu as u32));
        }
        let ring = Ring::new(
            &builder,
            tuning.entries.map_or(256, |(submissions, _)| submissions),
        )?;
        let slots = getrlimit(Resource::Nofile)
            .current
            .unwrap_or(u64::MAX)
            .min(1 << 20);
        if direct {
            ring.submitter().register_files_sparse(slots as u32)?;
        }
        let switches = [
            ("multishot", multishot),
            ("buffers", buffers),
            ("direct", direct),
            ("registered-ring", ring.is_registered()),
        ];
        let switches = switches.map(|(key, on)| format!("{key}={}", if on { "on" } else { "off" }));
        let mut description = format!("{} {tuning}", switches.join(" "));
        if !left_off.is_empty() {
            description += &format!(
                " (left off, as this kernel lacks them: {})",
                left_off.join(", ")
            );
        }
        let buffers = buffers
            .then(|| BufferRing::new(&ring, BUFFERS, BUFFER_SIZE))
            .transpose()?;
        Ok(Self {
            ring,
            buffers,
            multishot,
            direct: direct.then_some(slots as usize),
            description,
        })
    }
}

/// Some kernels release a closed direct descriptor only after every older request on the table has
/// ended. One idle connection would then hold back every other's FIN.
fn closes_promptly() -> io::Result<()> {
    let ((idle, _idle_peer), (closing, peer)) = (UnixStream::pair()?, UnixStream::pair()?);
    let mut ring = Ring::new(&IoUring::builder(), 2)?;
    ring.submitter()
        .register_files(&[idle.as_raw_fd(), closing.as_raw_fd()])?;
    drop(closing);
    for entry in [
        opcode::PollAdd::new(types::Fixed(0), libc::POLLIN as u32).build(),
        opcode::Close::new(types::Fixed(1)).build(),
    ] {
        // SAFETY: neither request points to memory.
        unsafe { ring.push(&entry) };
    }
    ring.enter(1, None)?;
    peer.set_read_timeout(Some(Duration::from_millis(100)))?;
    Ok(rustix::io::read(&peer, &mut [0]).map(drop)?)
}
