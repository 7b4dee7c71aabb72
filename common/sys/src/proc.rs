//! Reads the few files of /proc and /sys that ioduel needs. proc(5) describes their formats.
//!
//! A process can end at any moment, so a file that cannot be read is `None` or empty, not an error.

use std::fs;
use std::path::{Path, PathBuf};

/// The text of a small file, trimmed.
pub fn read(path: impl AsRef<Path>) -> Option<String> {
    let bytes = fs::read(path).ok()?;
    Some(String::from_utf8_lossy(&bytes).trim().to_owned())
}

/// The value of `key` in a file of `KEY: VALUE` lines, such as `status`, `meminfo` or `cpuinfo`.
pub fn field<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    let value = |line: &'a str| line.strip_prefix(key)?.trim_start().strip_prefix(':');
    text.lines().find_map(value).map(str::trim)
}

/// The number that starts the value of `key`, without any unit.
pub fn number(text: &str, key: &str) -> Option<u64> {
    field(text, key)?.split(' ').next()?.parse().ok()
}

/// The ids that name a folder's entries: the processes in `/proc`, or the threads in a `task`.
pub fn ids_in(folder: impl AsRef<Path>) -> Vec<u32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect()
}

/// The unit of the times in `stat` files.
pub fn ticks_per_second() -> f64 {
    rustix::param::clock_ticks_per_second() as f64
}

/// Part of a process's `stat` file. Times are in ticks.
#[derive(Debug, PartialEq)]
pub struct ProcessStat {
    pub parent: u32,
    pub user_ticks: u64,
    pub kernel_ticks: u64,
    /// This field and the next are the times of the children that have ended and been waited for.
    pub children_user_ticks: u64,
    pub children_kernel_ticks: u64,
}

impl ProcessStat {
    pub fn read(pid: u32) -> Option<Self> {
        Self::parse(&read(format!("/proc/{pid}/stat"))?)
    }

    fn parse(text: &str) -> Option<Self> {
        // The second field is the program's name in parentheses, and may hold any character.
        let fields: Vec<_> = text.rsplit_once(") ")?.1.split(' ').collect();
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        Some(Self {
            parent: field(4)? as u32,
            user_ticks: field(14)?,
            kernel_ticks: field(15)?,
            children_user_ticks: field(16)?,
            children_kernel_ticks: field(17)?,
        })
    }
}

/// A thread's `schedstat` file, which not every kernel has.
#[derive(Clone, Copy, Default)]
pub struct SchedStat {
    /// Time on a CPU.
    pub running_nanos: u64,
    /// Time in a run queue, waiting for a CPU.
    pub waiting_nanos: u64,
}

impl SchedStat {
    /// `thread` is the thread's folder, such as `/proc/thread-self`.
    pub fn read(thread: &str) -> Option<Self> {
        let text = read(format!("{thread}/schedstat"))?;
        let mut numbers = text.split(' ').map(|word| word.parse().ok());
        Some(Self {
            running_nanos: numbers.next()??,
            waiting_nanos: numbers.next()??,
        })
    }
}

/// A line of `/proc/self/mountinfo`.
#[derive(Debug, PartialEq)]
pub struct Mount {
    /// The folder of the file system that appears at the mount point.
    pub root: PathBuf,
    pub mount_point: PathBuf,
    pub file_system: String,
    /// The file system's options, separated by commas.
    pub options: String,
}

impl Mount {
    /// Every mount that this process sees. A later one may cover an earlier one.
    pub fn all() -> Vec<Self> {
        let text = read("/proc/self/mountinfo").unwrap_or_default();
        text.lines().filter_map(Self::parse).collect()
    }

    fn parse(line: &str) -> Option<Self> {
        let path = |escaped: &str| {
            let text = escaped.replace(r"\040", " ").replace(r"\011", "\t");
            PathBuf::from(text.replace(r"\012", "\n").replace(r"\134", r"\"))
        };
        let (mount, file_system) = line.split_once(" - ")?;
        let (mut mount, mut file_system) = (mount.split(' '), file_system.split(' '));
        Some(Self {
            root: path(mount.nth(3)?),
            mount_point: path(mount.next()?),
            file_system: file_system.next()?.to_owned(),
            options: file_system.nth(1)?.to_owned(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_names_do_not_shift_the_fields() {
        let stat = ProcessStat::parse("7 (a) b (c) S 1 7 7 0 -1 4 90 0 0 0 11 12 13 14 20 0");
        let stat = stat.unwrap();
        assert_eq!((stat.parent, stat.user_ticks), (1, 11));
        assert_eq!(stat.children_kernel_ticks, 14);

        let mount = Mount::parse(r"36 35 98:0 /a /my\040disk rw master:1 - ext4 /dev/x rw,sync");
        let mount = mount.unwrap();
        assert_eq!(mount.mount_point, Path::new("/my disk"));
        assert_eq!((&*mount.file_system, &*mount.options), ("ext4", "rw,sync"));

        let text = "model name\t: EPYC\nmodel\t\t: 17\nVmHWM:\t  512 kB";
        assert_eq!(field(text, "model"), Some("17"));
        assert_eq!(number(text, "VmHWM"), Some(512));
    }
}
