//! Counts a server's system calls by name, from the `raw_syscalls:sys_enter` tracepoint.
//! While it is on, every system call on the machine is slower: keep it out of scored turns.

use std::collections::{BTreeMap, HashMap};
use std::io;

use anyhow::{Context, Result};
use ioduel_sys::cpus::CpuList;
use perf_event::events::Tracepoint;
use perf_event::{Builder, SampleFlag, Sampler};
use rustix::fs::{Mode, OFlags};
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsmount, fsopen};

const EVENT: &str = "events/raw_syscalls/sys_enter/id";
const REMEDY: &str =
    "it needs root, or a readable /sys/kernel/tracing and `sysctl kernel.perf_event_paranoid=-1`";
const RECORD_SAMPLE: u32 = 9;

/// Counts the system calls that are made on some CPUs, with a sampler for each CPU.
pub struct SyscallCounter(Vec<Sampler>);

impl SyscallCounter {
    pub fn start(cpus: &CpuList) -> Result<Self> {
        let id = tracepoint().context(REMEDY)?;
        let bytes = ((32 << 20) / cpus.0.len().next_power_of_two()).max(4 << 20);
        let sampler = |&cpu: &usize| {
            let mut builder = Builder::new(Tracepoint::with_id(id));
            builder
                .any_pid()
                .one_cpu(cpu)
                .include_kernel()
                .sample_period(1)
                .sample(SampleFlag::TID | SampleFlag::RAW);
            let mut sampler = builder.build()?.sampled(bytes)?;
            sampler.enable()?;
            io::Result::Ok(sampler)
        };
        Ok(Self(
            cpus.0
                .iter()
                .map(sampler)
                .collect::<Result<_, _>>()
                .context(REMEDY)?,
        ))
    }

    /// The calls that these processes have made.
    pub fn finish(mut self, pids: &[u32]) -> Result<BTreeMap<String, f64>> {
        let mut counts = BTreeMap::new();
        for sampler in &mut self.0 {
            sampler.disable()?;
            let (mut kept, mut by_number) = (0u64, HashMap::<u64, u64>::new());
            while let Some(record) = sampler.next_record() {
                // The process and thread, the raw record's size, its common fields, the call's number.
                let data = record.to_contiguous();
                if let (RECORD_SAMPLE, Some(pid), Some(number)) = (
                    record.ty(),
                    data.first_chunk(),
                    data.get(20..).and_then(<[u8]>::first_chunk),
                ) {
                    kept += 1;
                    if pids.contains(&u32::from_ne_bytes(*pid)) {
                        *by_number.entry(u64::from_ne_bytes(*number)).or_default() += 1;
                    }
                }
            }
            // The counter goes on counting when the sample buffer is full, so scale the samples up to it.
            let scale = sampler.read()? as f64 / kept as f64;
            for (number, count) in by_number {
                let name = syscalls::Sysno::new(number as usize)
                    .map_or(format!("syscall_{number}"), |call| call.name().to_owned());
                *counts.entry(name).or_default() += count as f64 * scale;
            }
        }
        Ok(counts)
    }
}

fn tracepoint() -> Result<u64> {
    // Where tracefs is not mounted, root can read it through a mount that is attached nowhere.
    let detached = || {
        let context = fsopen("tracefs", FsOpenFlags::FSOPEN_CLOEXEC)?;
        fsconfig_create(&context)?;
        let mount = fsmount(
            &context,
            FsMountFlags::FSMOUNT_CLOEXEC,
            MountAttrFlags::empty(),
        )?;
        io::read_to_string(std::fs::File::from(rustix::fs::openat(
            mount,
            EVENT,
            OFlags::RDONLY | OFlags::CLOEXEC,
            Mode::empty(),
        )?))
    };
    let id =
        std::fs::read_to_string(format!("/sys/kernel/tracing/{EVENT}")).or_else(|_| detached())?;
    Ok(id.trim().parse()?)
}
