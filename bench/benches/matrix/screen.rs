//! What `cargo bench` ends with: a row for each model, and a column for each workload.

use ioduel_report::{Block, Grid, Terminal};
use ioduel_results::{Field, Metric, Percentile, Results, Unit, format};
use ioduel_servers::model::Model;

use crate::workloads::{BASELINE, CONTROL, Case};

pub fn render(runs: &[(Case, Results)], missing: &[&Model]) -> String {
    let latency = |percentile| {
        grid(runs, percentile, move |results, model| {
            let entry = results.cells().find(|entry| entry.label() == model)?;
            let micros = entry.summary.latency_us.at(percentile)?;
            Some(format::value(micros, Unit::Micros))
        })
    };
    let unavailable = missing.iter().filter_map(|model| {
        let obstacle = model.obstacle()?;
        Some(format!("{}: unavailable: {obstacle}", model.name))
    });
    Terminal::default().draw(&[
        Block::Caption(format!("CPU per request, compared with {BASELINE}")),
        grid(runs, "", cpu),
        Block::Paragraph(format!(
            "~ is a tie (within 5%). ? is unresolved. \"{CONTROL}\" is a second copy of {BASELINE}, \
             so it shows the noise. The column `file` compares each model's default way to read a \
             file, which `ioduel models MODEL` names, and not the I/O models alone."
        )),
        Block::List(unavailable.collect()),
        Block::Caption("Latency".to_owned()),
        latency(Percentile::P50),
        latency(Percentile::P99),
        Block::Paragraph(
            "Only 10k/s offers every model the same rate. At full load, latency follows from the \
             throughput."
                .to_owned(),
        ),
    ])
}

fn grid(
    runs: &[(Case, Results)],
    corner: impl ToString,
    field: impl Fn(&Results, &str) -> Option<String>,
) -> Block {
    let entries = runs.iter().flat_map(|(_, results)| results.cells());
    let models = format::distinct(entries.map(|entry| entry.label()));
    let mut grid = Grid::new([corner], models.iter().map(|&model| vec![model.to_owned()]));
    for (case, results) in runs {
        let id = || format!("{}/{}", case.workload, case.connections);
        let fields = models.iter().map(|model| {
            let text = field(results, model).unwrap_or_else(|| format::MISSING.to_owned());
            (text, None)
        });
        grid.push_column(case.column.map_or_else(id, str::to_owned), fields);
    }
    Block::Table(grid)
}

/// The model's field in the run's own table, without its interval, so that every column fits.
fn cpu(results: &Results, model: &str) -> Option<String> {
    let rows = &results.analysis.answer.tables.first()?.rows;
    let field = &rows.iter().find(|row| row.label == model)?.cells[0];
    Some(match field {
        Field::Difference(pair) => pair.mark().to_owned() + &format::change(pair.ratio.value),
        _ => field.text(&Metric::Cpu),
    })
}
