//! The log on a fake disk, whose short writes, failures and order of completion come from a seed.

use std::io::ErrorKind;
use std::sync::atomic::AtomicU64;

use fastrand::Rng;
use futures_channel::oneshot::{self, Receiver};
use ioduel_common::{Durability, Failure, Position};

use super::{Commit, Log, create_files};
use crate::wake::Ear;

struct Append(Vec<u8>, Durability, Receiver<Result<Position, Failure>>);

fn log(folder: &std::path::Path, is_grouped: bool, room: u64) -> &'static Log {
    let file = create_files(folder, 1).unwrap().0.remove(0);
    let (room, ear) = (
        Box::leak(Box::new(AtomicU64::new(room))),
        Ear::new(Box::leak(Box::default())),
    );
    Box::leak(Box::new(Log::new(file, is_grouped, room, ear)))
}

fn append(log: &Log, bytes: Vec<u8>, durability: Durability) -> Append {
    let (sender, outcome) = oneshot::channel();
    log.append(bytes.clone().into(), durability, sender);
    Append(bytes, durability, outcome)
}

#[test]
fn a_record_is_acknowledged_only_when_it_is_whole_and_as_durable_as_was_asked() {
    let folder = tempfile::tempdir().unwrap();
    let (mut acknowledged, mut refused) = (0, 0);
    for seed in 0..60 {
        let (mut random, log) = (
            Rng::with_seed(seed),
            log(folder.path(), seed % 2 == 0, u64::MAX),
        );
        // What the kernel holds, and what a sync that began after it was written has saved.
        let (mut cached, mut saved) = (vec![0; 20_000], vec![0; 20_000]);
        let (mut waiting, mut in_flight, mut has_failed) =
            (Vec::new(), Vec::<Commit>::new(), false);
        for step in 0.. {
            if step < 100 && random.bool() {
                let record = (0..random.usize(0..90)).map(|_| random.u8(1..)).collect();
                let durability = random.choice([Durability::Synced, Durability::Written]);
                waiting.push(append(log, record, durability.unwrap()));
            } else if !in_flight.is_empty() {
                let commit = in_flight.swap_remove(random.usize(..in_flight.len()));
                let write = commit.write();
                let count = match random.u8(..4) {
                    0 => random
                        .usize(..=write.bytes.len())
                        .max(write.bytes.len().min(1)),
                    _ => write.bytes.len(),
                };
                let fails = seed % 3 == 0 && random.u8(..30) == 0;
                cached[write.offset as usize..][..count].copy_from_slice(&write.bytes[..count]);
                if write.sync && !fails {
                    saved.clone_from(&cached);
                }
                has_failed |= fails;
                in_flight.extend(commit.complete(if fails {
                    Err(ErrorKind::Other.into())
                } else {
                    Ok(count)
                }));
            } else if step >= 100 && waiting.is_empty() {
                break;
            }
            assert!(step < 2000, "seed {seed}: an append was never answered");
            if log.ear.heard() {
                in_flight.extend(std::iter::from_fn(|| log.begin()));
            }
            waiting.retain_mut(|Append(bytes, durability, outcome)| {
                let Some(outcome) = outcome.try_recv().unwrap() else {
                    return true;
                };
                assert_eq!(outcome.is_err(), has_failed, "seed {seed}");
                let disk = if *durability == Durability::Synced {
                    &saved
                } else {
                    &cached
                };
                match outcome {
                    Ok(position) => {
                        assert_eq!(
                            disk[position.offset as usize..][..bytes.len()],
                            bytes[..],
                            "seed {seed}"
                        );
                        acknowledged += 1;
                    }
                    Err(_) => refused += 1,
                }
                false
            });
        }
    }
    assert!(
        acknowledged > 1000 && refused > 100,
        "{acknowledged} {refused}"
    );
}

#[test]
fn a_group_takes_all_who_wait_and_each_takes_one_on_a_file_of_its_own() {
    let folder = tempfile::tempdir().unwrap();
    for (is_grouped, expected) in [(true, vec![(0, 6)]), (false, vec![(0, 2), (1, 2), (2, 2)])] {
        let log = log(folder.path(), is_grouped, 7);
        let mut appends = [(); 4].map(|()| append(log, b"ab".to_vec(), Durability::Synced));
        let commits: Vec<_> = std::iter::from_fn(|| log.begin()).collect();
        let shape = |commit: &Commit| (commit.lane().0, commit.write().bytes.len());
        assert_eq!(commits.iter().map(shape).collect::<Vec<_>>(), expected);
        assert_eq!(
            appends[3]
                .2
                .try_recv()
                .unwrap()
                .unwrap()
                .unwrap_err()
                .status(),
            507
        );
    }
}
