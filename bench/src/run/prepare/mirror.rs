//! Prepares the models to stand for an external: they get copies of its replies, and enough added
//! work to be as busy as it is.

use std::time::Duration;

use ioduel_analysis::figure;
use ioduel_results::Metric;

use crate::run::error::{Error, Result};
use crate::run::round::{self, Contender, RoundState, launch, lives, replies};
use crate::run::state::{PointState, Run};
use crate::worker::{Id, orders};

/// At full load, a mirror with this much work per request has every connection waiting, as a
/// slower service has. More would only cost samples.
const ENOUGH_TO_SATURATE_US: f64 = 30.0;
/// At a fixed rate a mirror is never made busier than this, since a service may have more CPUs.
const MOST_BUSY: f64 = 0.8;

/// Does nothing at a point without `--mirror`.
pub fn prepare(run: &mut Run, state: &mut PointState<'_>) -> Result<()> {
    let Some(roles) = state.point.mirror() else {
        return Ok(());
    };
    let entries = &state.point.entries;
    let [service, floor] = [&roles.of, &roles.floor].map(|label| {
        let id = entries.iter().position(|entry| entry.label == *label);
        id.expect("the plan has checked the label")
    });
    // Without the copies, no model has anything to send.
    copy_replies(run, state, service).map_err(|error| match error {
        Error::Failed(why) | Error::Unavailable(why) => {
            Error::Lost(format!("cannot copy the replies of {}: {why}", roles.of))
        }
        ending => ending,
    })?;
    if !state.point.probe {
        state.mirror_work = rehearse(run, state, [service, floor])?;
    }
    Ok(())
}

fn copy_replies(run: &mut Run, state: &mut PointState<'_>, id: Id) -> Result<()> {
    let (point, mut service) = (state.point, Contender::new(id));
    let mut round = RoundState::new(run, state, 0);
    let copied = launch::launch(&mut round, &mut service).and_then(|()| {
        replies::fetch(&mut round, &mut service)?;
        let (sides, endpoint) = (&round.run.sides, &service.endpoint);
        let mix = point
            .spec
            .mix
            .iter()
            .map(|request| endpoint.request(request));
        let order = orders::CopyReplies(
            sides.address(endpoint, 0),
            endpoint.tls.clone(),
            mix.collect(),
            point.spec.timeout,
        );
        sides
            .server
            .call(orders::KeepCopies(sides.loads[0].call(order)?))
    });
    if let Err(Error::Failed(why)) = copied {
        let output = run.sides.stop(id)?.output;
        run.log(&point.entries[id].label, &output);
        return Err(Error::Failed(why + &crate::worker::quoted(&output)));
    }
    state.mirrored_headers = service.endpoint.headers;
    copied.and_then(|()| lives::release(run, state, id).map(drop))
}

/// Runs a round that is not kept, to find how much more the service costs than its plain mirror.
fn rehearse(run: &mut Run, state: &mut PointState<'_>, ids: [Id; 2]) -> Result<Duration> {
    state.retired = (0..state.point.entries.len())
        .filter(|id| !ids.contains(id))
        .collect();
    round::run(run, &mut [&mut *state], 0)?;
    state.retired.clear();
    let (workload, record) = (
        &run.results.plan.points[state.id],
        &mut run.results.measurements.points[state.id],
    );
    let [service, floor] = ids.map(|id| {
        let round = record.cells[id].rounds.pop()?;
        figure::value(&Metric::Cpu, workload, &record.cells[id], &round)
    });
    let Some((service, floor)) = service.zip(floor) else {
        return Ok(Duration::ZERO);
    };
    let most = match record.offered_rate {
        Some(rate) => MOST_BUSY * workload.server_cpus as f64 * 1e6 / rate as f64 - floor,
        None => ENOUGH_TO_SATURATE_US,
    };
    Ok(Duration::from_nanos(
        ((service - floor).min(most) * 1e3) as u64,
    ))
}
