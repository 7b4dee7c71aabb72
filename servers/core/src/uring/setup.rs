//! Builds the ring with every fast path that was asked for and that this kernel has.

use std::io;

use io_uring::IoUring;
use ioduel_sys::ring::Ring;
use rustix::process::{Resource, getrlimit};

use super::ops::{Features, Ops};
use crate::announcement::Settings;
use crate::buffers::LARGE_READ;
use crate::options::{Buffers, Direct, ModelOption, Multishot, Sqpoll};
use crate::ring::probe;
use crate::ring::tuning::Tuning;
use crate::server::Server;

/// How many receive buffers the ring has. A small request touches only the start of one, so this
/// many stay in cache.
pub(super) const BUFFERS: u16 = 256;
/// The size of each receive buffer. Before Linux 6.17, one peer's multishot receive can fill them
/// all before it is cancelled, which bounds their size. The extra cache line keeps their first bytes
/// out of each other's cache sets.
pub(super) const BUFFER_SIZE: usize = 16 * 1024 + 64;

/// The ring of the worker at `index`, and the settings in effect.
pub(super) fn build(server: &Server, index: usize) -> io::Result<(Ops, Settings)> {
    let mut lacking = Settings::default();
    let buffers = decide(server, Buffers::On, &mut lacking, probe::provided_buffers)?;
    let multishot = decide(server, Multishot::On, &mut lacking, || {
        Ok(probe::multishot_accept()? && (!buffers || probe::multishot_receive(0)?))
    })?;
    let direct = decide(server, Direct::On, &mut lacking, probe::direct_descriptors)?;

    let tuning = Tuning::new(server)?;
    let mut builder = crate::tune!(IoUring::builder(), tuning);
    if server.options.is(Sqpoll::On) {
        // The polling thread ignores this thread's affinity unless it is told a CPU. It gets one
        // from the end of the list, as workers take theirs from the front.
        let cpu = server.cpus.0.iter().rev().cycle().nth(index);
        builder
            .setup_sqpoll(1)
            .setup_sqpoll_cpu(cpu.map_or(0, |&cpu| cpu as u32));
    }
    let submissions = tuning.entries.map_or(256, |(submissions, _)| submissions);
    let mut ring = Ring::new(&builder, submissions)?;
    if ring.params().is_setup_sqpoll() && !ring.params().is_feature_sqpoll_nonfixed() {
        return Err(io::Error::other(
            "this kernel lacks sqpoll=on; it needs Linux 5.11 or later",
        ));
    }
    let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let direct_slots = direct.then_some(descriptors.min(1 << 20) as u32);
    if let Some(slots) = direct_slots {
        ring.submitter().register_files_sparse(slots)?;
    }
    if buffers {
        ring.provide_buffers(BUFFERS, BUFFER_SIZE)?;
    }

    let multishot_receive = multishot && buffers;
    let most = LARGE_READ as u32;
    let features = Features {
        multishot_accept: multishot && !server.shares_listener(),
        multishot_receive,
        multishot_bytes: (multishot_receive && probe::multishot_receive(most)?).then_some(most),
        buffers,
        direct_slots,
        // A polling thread submits in its own time, so no system call marks the end of a send.
        immediate_sends: !ring.params().is_setup_sqpoll() && probe::immediate_sends()?,
    };
    let switch = |on| if on { "on" } else { "off" };
    let settings = Settings::default()
        .with(
            Multishot::KEY,
            switch(features.multishot_accept || features.multishot_receive),
        )
        .with(Buffers::KEY, switch(buffers))
        .with(Direct::KEY, switch(direct))
        .with("immediate-sends", switch(features.immediate_sends))
        .with("registered-ring", switch(ring.is_registered()));
    Ok((
        Ops::new(ring, features),
        settings.and(tuning.settings()).and(lacking),
    ))
}

/// Whether to use a feature. If the kernel lacks it, that is noted; or it is an error, if the
/// user asked for it by name.
fn decide<O: ModelOption>(
    server: &Server,
    on: O,
    lacking: &mut Settings,
    works: impl FnOnce() -> io::Result<bool>,
) -> io::Result<bool> {
    if !server.options.is(on) {
        Ok(false)
    } else if works()? {
        Ok(true)
    } else if server.options.given::<O>().is_some() {
        Err(io::Error::other(format!("this kernel lacks {}=on", O::KEY)))
    } else {
        *lacking = std::mem::take(lacking).lacking(O::KEY);
        Ok(false)
    }
}
