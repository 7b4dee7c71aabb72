//! What is found out about the machines before any entry runs on them.

use ioduel_results::{Measurements, Program};
use ioduel_sys::units::Usage;

use crate::models;
use crate::run::error::{Error, Result};
use crate::run::hosts::Sides;
use crate::scenario::{Experiment, Point};
use crate::system::tax::SyscallTax;
use crate::worker::orders;

/// Measures the server's host, and notes what on any host would spoil the run.
pub fn machines(sides: &Sides, measurements: &mut Measurements) -> Result<()> {
    let (server, loads) = (&sides.placement.server.0, &sides.placement.loads);
    let on_one_host = measurements.environment.is_loopback();
    let beside = if on_one_host { &loads[0].0[..] } else { &[] };
    measurements.machine = Some(
        sides.server.call(orders::MeasureOverheads(
            server[0],
            beside
                .iter()
                .chain(server)
                .copied()
                .find(|&cpu| cpu != server[0]),
        ))?,
    );
    let mut found = sides
        .server
        .call(orders::Disturbances(server.len() + beside.len()))?;
    for (link, cpus) in sides.loads.iter().zip(loads).filter(|_| !on_one_host) {
        let notes = link.call(orders::Disturbances(cpus.0.len()))?;
        found.extend(notes.iter().map(|note| format!("On {}: {note}", link.name)));
    }
    for note in found {
        measurements.note(note);
    }
    Ok(())
}

/// Refuses a model that neither this build nor the one that is named for it knows.
pub fn other_builds(sides: &Sides, experiment: &Experiment) -> anyhow::Result<()> {
    for entry in experiment.points.iter().flat_map(|point| &point.entries) {
        if let (
            Program::Model {
                build: Some(build), ..
            },
            Some(name),
        ) = (&entry.program, entry.program.model_name())
            && !models::names().contains(&name)
        {
            match sides
                .server
                .call(orders::DescribeModel(build.clone(), name.to_owned()))
            {
                Err(Error::Failed(why)) => return Err(Usage(why).into()),
                listing => drop(listing?),
            }
        }
    }
    Ok(())
}

pub fn tax(sides: &Sides, point: &Point) -> Result<Option<SyscallTax>> {
    let calibrate = |wanted| {
        let tax = sides
            .server
            .call(orders::CalibrateTax(wanted, sides.placement.server.0[0]));
        tax.map_err(|error| {
            error.reword(|why| format!("--syscall-tax needs seccomp filters: {why}"))
        })
    };
    point
        .settings
        .syscall_tax
        .map(|span| calibrate(span.0))
        .transpose()
}
