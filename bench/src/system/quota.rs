//! CPU quotas on this process's cgroup and its ancestors, in either version of cgroups.

use std::fs::read_to_string;
use std::path::{Path, PathBuf};

use ioduel_sys::proc::{self, Mount};

/// A limit on the CPU time of one cgroup.
pub struct Quota {
    /// The cgroup's folder.
    folder: PathBuf,
    /// How many CPUs' worth of time it allows.
    pub cpus: f64,
}

impl Quota {
    /// The quotas that this process can see on its cgroup and that one's ancestors, the tightest first.
    pub fn all() -> Vec<Self> {
        let mut quotas: Vec<_> = own_cgroups()
            .iter()
            .flat_map(|(top, own)| Self::between(top, own))
            .collect();
        quotas.sort_by(|a, b| a.cpus.total_cmp(&b.cpus));
        quotas
    }

    fn between(top: &Path, own: &Path) -> Vec<Self> {
        let folders = own.ancestors().take_while(|folder| folder.starts_with(top));
        folders.filter_map(Self::of).collect()
    }

    fn of(folder: &Path) -> Option<Self> {
        let read = |name| read_to_string(folder.join(name)).ok();
        let text = read("cpu.max")
            .or_else(|| Some(read("cpu.cfs_quota_us")? + &read("cpu.cfs_period_us")?))?;
        let mut numbers = text.split_whitespace().map(|word| word.parse::<u64>().ok());
        let cpus = numbers.next()?? as f64 / numbers.next()?? as f64;
        Some(Self {
            folder: folder.to_owned(),
            cpus,
        })
    }

    /// For how long it has stopped work so far, summed over the CPUs.
    pub fn throttled_seconds(&self) -> Option<f64> {
        read_to_string(self.folder.join("cpu.stat"))
            .ok()?
            .lines()
            .find_map(|line| match line.split_once(' ')? {
                ("throttled_usec", micros) => Some(micros.parse::<f64>().ok()? / 1e6),
                ("throttled_time", nanos) => Some(nanos.parse::<f64>().ok()? / 1e9),
                _ => None,
            })
    }
}

/// For each mounted hierarchy that can hold a quota: its top folder, and this process's.
fn own_cgroups() -> Vec<(PathBuf, PathBuf)> {
    let groups = proc::read("/proc/self/cgroup").unwrap_or_default();
    let has_cpu = |list: &str| list.split(',').any(|name| name == "cpu");
    let locate = |mount: Mount| {
        let path = groups.lines().find_map(|line| {
            // Each line is ID:CONTROLLERS:PATH, and version 2 names no controllers.
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            let is_mounted_here = match mount.file_system.as_str() {
                "cgroup2" => controllers.is_empty(),
                "cgroup" => has_cpu(&mount.options) && has_cpu(controllers),
                _ => false,
            };
            is_mounted_here.then_some(Path::new(path))
        })?;
        let own = mount.mount_point.join(path.strip_prefix(&mount.root).ok()?);
        Some((mount.mount_point, own))
    };
    Mount::all().into_iter().filter_map(locate).collect()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_quota_is_found_on_any_ancestor_in_both_versions() {
        let top = tempfile::tempdir().unwrap();
        let own = top.path().join("a/b/c/d");
        fs::create_dir_all(&own).unwrap();
        for (name, text) in [
            ("a/cpu.max", "30000 100000\n"),
            ("a/cpu.stat", "nr_throttled 7\nthrottled_usec 1500000\n"),
            ("a/b/cpu.max", "max 100000\n"),
            ("a/b/c/cpu.cfs_quota_us", "200000\n"),
            ("a/b/c/cpu.cfs_period_us", "100000\n"),
            ("a/b/c/cpu.stat", "throttled_time 250000000\n"),
            ("a/b/c/d/cpu.cfs_quota_us", "-1\n"),
            ("a/b/c/d/cpu.cfs_period_us", "100000\n"),
        ] {
            fs::write(top.path().join(name), text).unwrap();
        }
        let found = Quota::between(top.path(), &own);
        let found: Vec<_> = found
            .iter()
            .map(|quota| (quota.cpus, quota.throttled_seconds()))
            .collect();
        assert_eq!(found, [(2.0, Some(0.25)), (0.3, Some(1.5))]);
    }
}
