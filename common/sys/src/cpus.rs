//! Sets of CPUs, and keeping threads on them.

use std::str::FromStr;
use std::{fmt, io};

use rustix::thread::{CpuSet, Pid, sched_getaffinity, sched_setaffinity};

/// CPU numbers in rising order, written as `taskset` does: `0-3,8`.
#[derive(Clone, Debug, PartialEq)]
pub struct CpuList(pub Vec<usize>);

impl CpuList {
    /// The CPUs that a thread may run on; `None` is the calling one.
    pub fn of(thread: Option<Pid>) -> io::Result<Self> {
        let set = sched_getaffinity(thread)?;
        Ok(Self(
            (0..CpuSet::MAX_CPU)
                .filter(|&cpu| set.is_set(cpu))
                .collect(),
        ))
    }

    /// Keeps a thread, and those that it starts, on these CPUs.
    pub fn pin(&self, thread: Option<Pid>) -> io::Result<()> {
        let mut set = CpuSet::new();
        self.0.iter().for_each(|&cpu| set.set(cpu));
        Ok(sched_setaffinity(thread, &set)?)
    }

    pub fn is_within(&self, other: &Self) -> bool {
        self.0.iter().all(|cpu| other.0.contains(cpu))
    }
}

impl FromStr for CpuList {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = |text: &str| {
            text.trim()
                .parse::<usize>()
                .ok()
                .filter(|&cpu| cpu < CpuSet::MAX_CPU)
        };
        let mut cpus = Vec::new();
        for item in text.split(',') {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            match (number(first), number(last)) {
                (Some(first), Some(last)) if first <= last => cpus.extend(first..=last),
                _ => {
                    return Err(format!(
                        "`{item}` is not a CPU or a range of CPUs, as in 0-3,8"
                    ));
                }
            }
        }
        cpus.sort_unstable();
        cpus.dedup();
        Ok(Self(cpus))
    }
}

impl fmt::Display for CpuList {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let runs = self.0.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
        formatter.write_str(&runs.collect::<Vec<_>>().join(","))
    }
}
