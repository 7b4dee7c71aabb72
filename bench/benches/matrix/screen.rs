//! What `cargo bench` ends with: a row for each model, and a column for each workload.

use ioduel_report::{Block, Grid, Terminal};
use ioduel_results::{Field, Metric, Results, format};
use ioduel_servers::model::Model;

use crate::workloads::{BASELINE, CONTROL, Case};

pub fn render(runs: &[(Case, Results)], missing: &[&Model]) -> String {
    let points = runs.iter().flat_map(|(_, results)| results.points());
    let at_a_rate = points.filter(|point| point.workload.open_loop);
    let mut blocks: Vec<_> = at_a_rate.flat_map(ioduel_report::latency).collect();
    let unavailable = missing.iter().filter_map(|model| {
        let obstacle = model.obstacle()?;
        Some(format!("{}: unavailable: {obstacle}", model.name))
    });
    blocks.extend([
        Block::List(unavailable.collect()),
        Block::Paragraph(format!(
            "≈ is not significantly above the floor, the latency of a bare responder. ~ is a tie \
             (within 5%). ? is unresolved. \"{CONTROL}\" is a second copy of {BASELINE}, so it shows \
             the noise. The column `file` compares each model's default way to read a file, which \
             `ioduel models MODEL` names, and not the I/O models alone."
        )),
        Block::Caption(format!("CPU per request, compared with {BASELINE}")),
        matrix(runs),
    ]);
    Terminal::default().draw(&blocks)
}

fn matrix(runs: &[(Case, Results)]) -> Block {
    let entries = runs.iter().flat_map(|(_, results)| results.cells());
    let models = format::distinct(entries.map(|entry| entry.label()));
    let mut grid = Grid::new([""], models.iter().map(|&model| vec![model.to_owned()]));
    for (case, results) in runs {
        let id = || format!("{}/{}", case.workload, case.connections);
        let fields = models.iter().map(|model| {
            let text = cpu(results, model).unwrap_or_else(|| format::MISSING.to_owned());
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
