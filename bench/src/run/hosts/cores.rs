//! Choosing CPUs for a side: one thread each of equal cores, in one node.

use ioduel_sys::cpus::CpuList;

use crate::system::Core;

/// Cores of one kind differ by less than this: a few may be allowed a higher clock.
const ALIKE: f64 = 0.85;

/// From `least` to `most` CPUs that `taken` leaves free, or as many as there are. They come from the
/// best group that has enough, and from its end, as a machine's first core takes most interrupts.
pub fn pick(cores: &[Core], taken: &[usize], least: usize, most: usize) -> CpuList {
    let free = free(cores, taken);
    let beside = cores
        .iter()
        .find(|core| core.cpus.iter().any(|cpu| taken.contains(cpu)));
    let mut groups = groups(&free);
    groups.sort_by_key(|group| beside.is_some_and(|other| place(other) != place(group[0])));
    let chosen: Vec<&Core> = match groups.iter().find(|group| group.len() >= least) {
        Some(group) => group.iter().copied().take(most).collect(),
        None => groups.concat().into_iter().take(most).collect(),
    };
    let mut cpus: Vec<_> = chosen.iter().map(|core| core.cpus[0]).collect();
    cpus.sort_unstable();
    CpuList(cpus)
}

/// The cores that `taken` leaves alone; failing that, the threads that it leaves; failing that, all.
pub fn free(cores: &[Core], taken: &[usize]) -> Vec<Core> {
    let is_free = |core: &Core| !core.cpus.iter().any(|cpu| taken.contains(cpu));
    let threads = || {
        cores.iter().flat_map(|core| {
            core.cpus.iter().map(|&cpu| Core {
                cpus: vec![cpu],
                ..core.clone()
            })
        })
    };
    let choices: [Vec<Core>; 3] = [
        cores.iter().filter(|core| is_free(core)).cloned().collect(),
        threads().filter(is_free).collect(),
        threads().collect(),
    ];
    choices
        .into_iter()
        .find(|cores| !cores.is_empty())
        .unwrap_or_default()
}

/// The nodes that `cpus` lie in, and whether they are equal cores of one.
pub fn describe(cores: &[Core], cpus: &CpuList) -> (CpuList, bool) {
    let mut used = cores.to_vec();
    used.retain(|core| core.cpus.iter().any(|cpu| cpus.0.contains(cpu)));
    let mut nodes: Vec<_> = used.iter().map(|core| core.node as usize).collect();
    nodes.sort_unstable();
    nodes.dedup();
    let equal = nodes.len() == 1 && used.iter().all(|core| kind(&used, core) == 0);
    (CpuList(nodes), equal)
}

pub fn share_a_core(cores: &[Core], a: &CpuList, b: &CpuList) -> bool {
    let has = |core: &Core, cpus: &CpuList| core.cpus.iter().any(|cpu| cpus.0.contains(cpu));
    cores.iter().any(|core| has(core, a) && has(core, b))
}

fn place(core: &Core) -> (u64, u64) {
    (core.node, core.package)
}

/// 0 for the fastest kind of core, 1 for the next, and so on.
fn kind(cores: &[Core], core: &Core) -> usize {
    let fastest_below = |limit: f64| {
        cores
            .iter()
            .map(|core| core.speed)
            .filter(|&speed| speed < limit)
            .reduce(f64::max)
    };
    let tops = std::iter::successors(fastest_below(f64::INFINITY), |top| {
        fastest_below(ALIKE * top)
    });
    tops.take_while(|top| core.speed < ALIKE * top).count()
}

/// Equal cores of one place, each group from its last core. The fastest come first, and of those
/// the largest.
fn groups(cores: &[Core]) -> Vec<Vec<&Core>> {
    let mut groups: Vec<(usize, Vec<&Core>)> = Vec::new();
    for core in cores.iter().rev() {
        let kind = kind(cores, core);
        match groups
            .iter_mut()
            .find(|(known, group)| *known == kind && place(group[0]) == place(core))
        {
            Some((_, group)) => group.push(core),
            None => groups.push((kind, vec![core])),
        }
    }
    groups.sort_by_key(|(kind, group)| (*kind, std::cmp::Reverse(group.len())));
    groups.into_iter().map(|(_, group)| group).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each core has two threads, which are `count` apart.
    fn machine(count: usize, core: impl Fn(usize) -> (u64, f64)) -> Vec<Core> {
        let make = |index| {
            let (node, speed) = core(index);
            Core {
                cpus: vec![index, index + count],
                node,
                package: node,
                speed,
            }
        };
        (0..count).map(make).collect()
    }

    /// The server's CPUs and the load's.
    fn sides(cores: &[Core], workers: usize) -> [String; 2] {
        let server = pick(cores, &[], workers, workers);
        let load = pick(cores, &server.0, workers, 2 * workers);
        [server, load].map(|cpus| cpus.to_string())
    }

    #[test]
    fn on_a_plain_machine_the_server_has_the_last_cores_and_the_load_those_before() {
        assert_eq!(sides(&machine(8, |_| (0, 1.0)), 2), ["6-7", "2-5"]);
        assert_eq!(sides(&machine(1, |_| (0, 1.0)), 1), ["0", "1"]);
    }

    #[test]
    fn two_threads_of_one_core_are_told_from_two_cores() {
        let share = |count| {
            share_a_core(
                &machine(count, |_| (0, 1.0)),
                &CpuList(vec![0]),
                &CpuList(vec![1]),
            )
        };
        assert_eq!([1, 2].map(share), [true, false]);
    }

    #[test]
    fn efficiency_cores_are_used_last_and_never_mixed_in() {
        let hybrid = machine(12, |index| {
            (0, [5.2, 5.0, 5.0, 4.9].get(index).copied().unwrap_or(3.6))
        });
        assert_eq!(sides(&hybrid, 1), ["3", "1-2"]);
        assert_eq!(sides(&hybrid, 2), ["2-3", "0-1"]);
        assert_eq!(sides(&hybrid, 4), ["0-3", "4-11"]);
        assert!(describe(&hybrid, &CpuList(vec![0, 3])).1);
        assert!(!describe(&hybrid, &CpuList(vec![3, 4])).1);
    }

    #[test]
    fn both_sides_stay_in_one_node_however_its_cores_are_numbered() {
        let alternating = machine(12, |index| (index as u64 % 2, 1.0));
        assert_eq!(sides(&alternating, 2), ["9,11", "1,3,5,7"]);
        let halves = machine(8, |index| (index as u64 / 4, 1.0));
        assert_eq!(sides(&halves, 2), ["6-7", "4-5"]);
        assert_eq!(sides(&halves, 4), ["4-7", "0-3"]);
    }

    #[test]
    fn more_workers_than_a_node_holds_spill_over_and_are_seen_to() {
        let quarters = machine(8, |index| (index as u64 / 2, 1.0));
        let server = pick(&quarters, &[], 3, 3);
        assert_eq!(describe(&quarters, &server), (CpuList(vec![2, 3]), false));
    }
}
