//! Opens the load's connections to a server.

use ioduel_load::Spec;
use ioduel_results::{Metric, Unit};
use rand::RngExt;

use super::contender::Contender;
use super::turns::RoundState;
use crate::run::error::Result;
use crate::worker::orders;

pub fn open(round: &mut RoundState<'_, '_>, contender: &mut Contender) -> Result<()> {
    let (point, id) = (round.point, contender.id);
    let mut mixes = std::mem::take(&mut contender.mixes);
    let spec = Spec {
        other_mixes: mixes.split_off(1),
        mix: mixes.remove(0),
        threads: round.run.sides.placement.load_threads(point),
        source_block: Some(round.run.random.random_range(1..255)),
        ..point.spec.clone()
    };
    // Weighing waits for the kernel's figures to rest, so subscribers are weighed in every round
    // only if a figure depends on it.
    let workload = round.workload();
    let is_memory = |metric: &Metric| metric.unit() == Unit::Bytes;
    let wants_weight =
        round.number == 1 || is_memory(&workload.metric) || workload.show.iter().any(is_memory);
    let is_weighed = spec.use_idle || spec.subscribers > 0 && wants_weight;

    let (sides, measurements) = (&round.run.sides, &mut round.run.results.measurements);
    let engines = sides.open(id, &contender.endpoint, point, &spec)?;
    for (facts, engine) in measurements.environment.load_hosts.iter_mut().zip(engines) {
        facts.insert("load_engine".to_owned(), Some(engine.to_string()));
    }
    // The generator's own sockets exist by now, so the growth is the server's.
    let weigh = || {
        is_weighed
            .then(|| sides.server.call(orders::Weigh(id)))
            .transpose()
    };
    let before = weigh()?;
    let negotiated = sides.each_load(|_| orders::Connect(id))?;
    contender.memory =
        (weigh()?.zip(before)).map(|(after, before)| after.growth_each(before, spec.sockets()));
    contender.unscored += if spec.use_idle { spec.idle as u64 } else { 0 };
    let tls = &mut round.cell(contender).tls;
    *tls = negotiated.into_iter().flatten().next().or(tls.take());
    Ok(())
}
