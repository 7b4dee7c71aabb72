//! A profile, and which part of the system each of its stacks belongs to.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The parts of the system that a profile is split into, in the order that reports list them.
pub const PARTS: [&str; 9] = [
    "TCP",
    "poll or ring",
    "system-call entry",
    "scheduler",
    "files",
    "other kernel",
    "runtime",
    "handler",
    "other user",
];

/// Name prefixes. A sample belongs to the innermost frame that any of them claims, so a lock or a
/// copy is counted where it was needed.
const KERNEL: [(&str, &[&str]); 4] = [
    (
        "scheduler",
        &[
            "schedule",
            "try_to_wake_up",
            "ttwu_",
            "finish_task_switch",
            "pick_",
            "enqueue_task",
            "dequeue_task",
            "wake_up_new_task",
            "sched_",
        ],
    ),
    (
        "poll or ring",
        &[
            "ep_",
            "do_epoll",
            "io_",
            "do_sys_poll",
            "do_poll",
            "do_select",
            "core_sys_select",
            "poll",
            "do_sys_io_uring",
            "tctx_task_work",
            "eventfd_",
        ],
    ),
    (
        "TCP",
        &[
            "tcp_",
            "ip_",
            "ip6_",
            "inet",
            "sock_",
            "skb_",
            "sk_",
            "net_rx",
            "netif_",
            "dev_queue",
            "loopback_",
            "do_accept",
            "sys_sendto",
            "sys_recvfrom",
            "sys_sendmsg",
            "sys_accept",
        ],
    ),
    (
        "files",
        &[
            "do_sys_openat",
            "path_openat",
            "filemap_",
            "ext4_",
            "xfs_",
            "btrfs_",
            "shmem_",
            "vfs_fstat",
            "vfs_getattr",
            "sys_pread",
        ],
    ),
];
const ENTRY: &[&str] = &[
    "entry_SYSCALL",
    "do_syscall_",
    "syscall_",
    "x64_sys_call",
    "el0",
    "invoke_syscall",
    "srso_",
];
const RUNTIME: &[&str] = &[
    "ioduel_servers",
    "tokio",
    "mio",
    "monoio",
    "glommio",
    "compio",
    "polling",
    "io_uring",
    "hyper",
    "may",
];
const HANDLER: &[&str] = &["ioduel_common", "httparse"];

/// A server's CPU samples from `perf`, counted by call stack.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Profile {
    pub samples: u64,
    /// Samples by folded stack, outermost frame first. Kernel frames end in `_[k]`.
    pub stacks: BTreeMap<String, u64>,
}

impl Profile {
    pub fn from_folded(text: &str) -> Self {
        let stack = |line: &str| {
            line.rsplit_once(' ')
                .and_then(|(stack, count)| Some((stack.to_owned(), count.parse().ok()?)))
        };
        let stacks: BTreeMap<String, u64> = text.lines().filter_map(stack).collect();
        Self {
            samples: stacks.values().sum(),
            stacks,
        }
    }

    /// Without the right to sample the kernel, perf sees user code only.
    pub fn sees_kernel(&self) -> bool {
        self.stacks.keys().any(|stack| stack.ends_with("_[k]"))
    }

    /// One of the [`PARTS`], in percent of all samples.
    pub fn share(&self, part: &str) -> Option<f64> {
        let samples: f64 = self
            .stacks
            .iter()
            .filter(|(stack, _)| part_of(stack) == part)
            .map(|(_, &count)| count as f64)
            .sum();
        self.sees_kernel()
            .then(|| samples.abs() * 100.0 / self.samples as f64)
    }

    /// The kernel's or the user's innermost symbols, hottest first, in percent of all samples.
    pub fn top(&self, kernel: bool) -> Vec<(&str, f64)> {
        let mut shares = BTreeMap::<&str, f64>::new();
        for (stack, &count) in self
            .stacks
            .iter()
            .filter(|(stack, _)| stack.ends_with("_[k]") == kernel)
        {
            let symbol = stack
                .rsplit(';')
                .next()
                .unwrap_or_default()
                .trim_end_matches("_[k]");
            *shares.entry(symbol).or_default() += count as f64 * 100.0 / self.samples as f64;
        }
        let mut top: Vec<_> = shares.into_iter().collect();
        top.sort_by(|a, b| b.1.total_cmp(&a.1));
        top
    }
}

fn part_of(stack: &str) -> &'static str {
    let named = |frame: &str, prefixes: &[&str]| {
        prefixes
            .iter()
            .any(|prefix| frame.trim_start_matches(['_', '<']).starts_with(prefix))
    };
    // The outermost frame is the thread's name.
    let frames = || {
        stack
            .split_once(';')
            .map_or("", |(_, frames)| frames)
            .rsplit(';')
    };
    if !stack.ends_with("_[k]") {
        let claim = |frame| {
            [("handler", HANDLER), ("runtime", RUNTIME)]
                .into_iter()
                .find(|(_, names)| named(frame, names))
        };
        return frames()
            .find_map(claim)
            .map_or("other user", |(part, _)| part);
    }
    let mut kernel = frames().take_while(|frame| frame.ends_with("_[k]"));
    match kernel
        .clone()
        .find_map(|frame| KERNEL.iter().find(|(_, names)| named(frame, names)))
    {
        Some((part, _)) => part,
        None if kernel.all(|frame| named(frame, ENTRY)) => "system-call entry",
        None => "other kernel",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_belongs_to_the_innermost_frame_that_is_claimed() {
        let profile = Profile::from_folded(
            "worker;send;do_syscall_64_[k];io_submit_sqes_[k];tcp_sendmsg_[k];_raw_spin_lock_[k] 50\n\
             worker;send;do_syscall_64_[k];tcp_v4_rcv_[k];__wake_up_[k];try_to_wake_up_[k];_raw_spin_lock_[k] 20\n\
             worker;recv;entry_SYSCALL_64_[k];do_syscall_64_[k] 15\n\
             worker;tokio::runtime::run;ioduel_common::head::parse;memcpy 10\n\
             worker;<tokio::net::TcpStream as AsyncRead>::poll_read 5\n",
        );
        let shares = PARTS.map(|part| profile.share(part).unwrap());
        assert_eq!(shares, [50.0, 0.0, 15.0, 20.0, 0.0, 0.0, 5.0, 10.0, 0.0]);
        assert_eq!(profile.top(true)[0], ("_raw_spin_lock", 70.0));
    }

    #[test]
    fn shares_are_missing_when_the_kernel_could_not_be_sampled() {
        assert_eq!(
            Profile::from_folded("worker;httparse::parse 10\n").share("TCP"),
            None
        );
    }
}
