//! Restricts a child process as containers and ordinary logins do: seccomp filters, resource
//! limits, and no root.

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, io};

use ioduel_test_process::die_with_parent;
use rustix::process::{self, Gid, Resource, Rlimit, Uid};
use rustix::thread::CapabilitySet;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

/// Refuses io_uring with EPERM, as Docker's default seccomp profile does.
pub fn block_io_uring(command: &mut Command) {
    let calls = [
        libc::SYS_io_uring_setup,
        libc::SYS_io_uring_enter,
        libc::SYS_io_uring_register,
    ];
    filter(command, &calls, SeccompAction::Errno(libc::EPERM as u32));
}

/// Has the kernel take `action` whenever the command, or a child of it, makes one of `calls`.
pub fn filter(command: &mut Command, calls: &[libc::c_long], action: SeccompAction) {
    let rules = calls.iter().map(|&call| (call, Vec::new()));
    apply(command, rules.collect(), action);
}

/// Has the kernel kill the command if it calls `connect` with an IPv4 address.
pub fn forbid_connect(command: &mut Command) {
    let length = size_of::<libc::sockaddr_in>() as u64;
    let is_ipv4 = SeccompCondition::new(2, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, length);
    let rule = SeccompRule::new(vec![is_ipv4.unwrap()]).unwrap();
    apply(
        command,
        [(libc::SYS_connect, vec![rule])].into(),
        SeccompAction::KillProcess,
    );
}

fn apply(command: &mut Command, rules: BTreeMap<i64, Vec<SeccompRule>>, action: SeccompAction) {
    let arch = env::consts::ARCH.try_into().unwrap();
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, action, arch).unwrap();
    let program = BpfProgram::try_from(filter).unwrap();
    before_exec(command, move || {
        seccompiler::apply_filter(&program).map_err(|_| io::Error::last_os_error())
    });
}

/// An ordinary login: 1,024 descriptors (soft), 8 MiB of locked memory, and no root.
///
/// The program starts even from a directory that `nobody` cannot enter, but can then start
/// itself again only as `/proc/self/exe`.
pub fn unprivileged(command: &mut Command) {
    const NOBODY: u32 = 65534;
    let mut descriptors = process::getrlimit(Resource::Nofile);
    descriptors.current = Some(1024);
    limit(command, Resource::Memlock, 8 << 20);
    before_exec(command, move || {
        process::setrlimit(Resource::Nofile, descriptors)?;
        if process::geteuid().is_root() {
            let mut capabilities = rustix::thread::capabilities(None)?;
            rustix::thread::set_keep_capabilities(true)?;
            rustix::thread::set_thread_groups(&[])?;
            rustix::thread::set_thread_gid(Gid::from_raw(NOBODY))?;
            rustix::thread::set_thread_uid(Uid::from_raw(NOBODY))?;
            // Lasts just long enough to find the program: exec clears every capability.
            capabilities.effective = CapabilitySet::DAC_OVERRIDE;
            rustix::thread::set_capabilities(None, capabilities)?;
        }
        // A change of user clears the setting.
        die_with_parent()
    });
}

/// Lowers both the soft and the hard limit to at most `value`.
pub fn limit(command: &mut Command, resource: Resource, value: u64) {
    before_exec(command, move || {
        let hard = process::getrlimit(resource).maximum.unwrap_or(u64::MAX);
        let value = Some(value.min(hard));
        let both = Rlimit {
            current: value,
            maximum: value,
        };
        Ok(process::setrlimit(resource, both)?)
    });
}

fn before_exec(
    command: &mut Command,
    calls: impl FnMut() -> io::Result<()> + Send + Sync + 'static,
) {
    // SAFETY: every closure in this module only makes system calls; none allocates or locks.
    unsafe { command.pre_exec(calls) };
}
