//! What `cargo bench` ends with: models against workloads.

use ioduel_report::{Block, Table, format};
use ioduel_results::{Metric, Percentile, Results, Unit, Verdict, Workload};
use ioduel_servers::model::Model;

use crate::workloads::{BASELINE, CONTROL, Case};

pub fn render(runs: &[(Case, Results)], missing: &[&Model]) -> String {
    let latency = |percentile| {
        table(runs, percentile, move |results, workload, model| {
            let micros =
                Metric::pooled(percentile).figure(workload, results.cell(workload, model)?)?;
            Some(format::value(micros, Unit::Micros))
        })
    };
    let unavailable = |model: &&Model| {
        Some(format!(
            "{} is unavailable: {}",
            model.name,
            model.obstacle()?
        ))
    };
    ioduel_report::text(&[
        Block::Heading(format!("Requests per CPU second, over {BASELINE}'s")),
        table(runs, "model", ratio),
        Block::Paragraph(format!(
            "Above 1 is better. = is a tie, within 5%. ? is no verdict. \"{CONTROL}\" is a second copy of {BASELINE}, so it shows the noise."
        )),
        Block::List(missing.iter().filter_map(unavailable).collect()),
        Block::Heading("Latency".to_owned()),
        latency(Percentile::P50),
        latency(Percentile::P99),
        Block::Paragraph("Only 10k/s offers every model the same rate. At full load, latency follows from the rate.".to_owned()),
    ])
}

/// A row for each model and a column for each run.
fn table(
    runs: &[(Case, Results)],
    corner: impl ToString,
    field: impl Fn(&Results, &Workload, &str) -> Option<String>,
) -> Block {
    let heading = |(case, _): &(Case, Results)| {
        case.column.map_or_else(
            || format!("{}/{}", case.workload, case.connections),
            str::to_owned,
        )
    };
    let models = format::distinct(
        runs.iter()
            .flat_map(|(_, results)| &results.cells)
            .map(|cell| &cell.model),
    );
    let row = |model: &String| {
        let fields = runs.iter().map(|(_, results)| {
            let workload = results.shown_points().next();
            workload
                .and_then(|workload| field(results, workload, model))
                .unwrap_or_else(|| format::MISSING.to_owned())
        });
        Vec::from_iter([model.clone()].into_iter().chain(fields))
    };
    Block::Table(Table::new(
        [corner.to_string()]
            .into_iter()
            .chain(runs.iter().map(heading)),
        models.into_iter().map(row),
    ))
}

/// The model's ratio to the baseline with its mark; for the baseline, its CPU time per request.
fn ratio(results: &Results, workload: &Workload, model: &str) -> Option<String> {
    if model == BASELINE {
        let micros = Metric::Cpu.figure(workload, results.cell(workload, model)?)?;
        return Some(format::value(micros, Unit::Micros));
    }
    let mut pairs = results.comparisons_of(workload, &Metric::Cpu);
    let pair = pairs.find(|pair| pair.a == model && pair.b == BASELINE)?;
    let mark = match pair.verdict {
        Verdict::A | Verdict::B => ' ',
        Verdict::Tie => '=',
        Verdict::Unclear => '?',
    };
    Some(format!("{:.2}{mark}", pair.ratio.value.recip()))
}
