//! Gets copies of an external's replies to the server's host, for the models to answer with.

use std::net::SocketAddr;

use ioduel_results::PointId;

use crate::run::error::{Error, Result};
use crate::run::round::{Contender, RoundState, launch};
use crate::run::state::{PointState, Run};
use crate::worker::orders;

/// Before a round of a point with `--mirror`, unless the host has the copies already. `batch` is the
/// first of the points that share them.
pub fn copy_replies(
    run: &mut Run,
    state: &mut PointState<'_>,
    batch: PointId,
    number: u64,
) -> Result<()> {
    let point = state.point;
    let Some(label) = point
        .settings
        .mirror
        .as_ref()
        .filter(|_| run.copied_point != Some(batch))
    else {
        return Ok(());
    };
    let id = point.entries.iter().position(|entry| entry.label == *label);
    let mut service = Contender::new(id.expect("the plan has checked the label"));
    let mut round = RoundState::new(run, state, number);
    let copied = launch::launch(&mut round, &mut service).and_then(|()| {
        let sides = &round.run.sides;
        let address = SocketAddr::new(sides.addresses[0], service.port);
        let order = orders::CopyReplies(
            address,
            sides.offer(point)?,
            point.spec.mix.clone(),
            point.spec.timeout,
        );
        sides
            .server
            .call(orders::KeepCopies(sides.loads[0].call(order)?))
    });
    run.sides.stop(service.id)?;
    run.copied_point = Some(batch);
    // Without the copies, no model has anything to send.
    copied.map_err(|error| match error {
        Error::Failed(why) | Error::Unavailable(why) => {
            Error::Lost(format!("cannot copy the replies of {label}: {why}"))
        }
        ending => ending,
    })
}
