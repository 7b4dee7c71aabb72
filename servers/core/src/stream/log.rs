//! A worker's log, as one task on the front-end's runtime.

use std::future::{pending, poll_fn};

use futures_lite::StreamExt;
use futures_lite::future::or;
use futures_util::stream::FuturesUnordered;

use super::traits::{File, Stream};
use crate::hub::Hub;
use crate::log::Commit;

/// Writes what handlers append. A model with [`Ability::Log`](crate::model::Ability::Log) spawns
/// it once for each worker.
pub async fn keep_log<S: Stream>(hub: &'static Hub) {
    let Some(log) = &hub.log else { return };
    let (mut files, mut in_flight) = (Vec::<Option<S::File>>::new(), FuturesUnordered::new());
    loop {
        let finished = async {
            match in_flight.next().await {
                None => pending().await,
                finished => finished,
            }
        };
        let rung = async {
            poll_fn(|context| log.ear.poll(context)).await;
            None
        };
        if let Some((lane, file)) = or(finished, rung).await {
            files[lane] = Some(file);
            continue;
        }
        // The connections that are ready go first, so that their records can join the group.
        S::yield_now().await;
        log.ear.heard();
        while let Some(commit) = log.begin() {
            if hub.server.writes_inline {
                commit.block();
                continue;
            }
            let (lane, file) = commit.lane();
            files.resize_with(files.len().max(lane + 1), || None);
            let adopt = || file.try_clone().map(S::File::adopt);
            match files[lane].take().map_or_else(adopt, Ok) {
                Ok(file) => in_flight.push(carry(commit, file)),
                Err(error) => drop(commit.complete(Err(error))),
            }
        }
    }
}

async fn carry<F: File>(commit: Commit, file: F) -> (usize, F) {
    let (lane, mut unfinished) = (commit.lane().0, Some(commit));
    while let Some(commit) = unfinished {
        let write = commit.write();
        let written = file
            .write(write.bytes.clone(), write.offset, write.sync)
            .await;
        unfinished = commit.complete(written);
    }
    (lane, file)
}
