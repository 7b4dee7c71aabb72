//! `results.json`: the plan, the measurements and the analysis, merged by point and by cell.

use std::io::{self, BufReader, Read, Write};
use std::path::Path;

use ioduel_sys::units::Usage;
use serde::{Deserialize, Serialize};

use crate::analysis::{Comparison, Mirror};
use crate::answer::Answer;
use crate::cell::Cell;
use crate::histogram::Percentiles;
use crate::measurements::{Measurements, PointRecord};
use crate::metric::Metric;
use crate::migrate;
use crate::plan::{Plan, Workload};
use crate::results::Results;
use crate::scenario::{Layer, Program};
use crate::summary::Summary;

/// The version of the file's format that this build writes and reads.
pub const FORMAT: u64 = 1;

/// An entry that cannot run at some points, and why.
#[derive(Deserialize, Serialize)]
struct Unavailable {
    model: String,
    reason: String,
    /// The keys of those points. Older files have none, and there the entry missed every point.
    #[serde(default)]
    points: Vec<Layer>,
}

/// A cell or a comparison, with the key of its point.
#[derive(Deserialize, Serialize)]
struct AtPoint<K, T> {
    point: K,
    #[serde(flatten)]
    item: T,
}

pub fn write(results: &Results, out: impl Write) -> serde_json::Result<()> {
    #[derive(Serialize)]
    struct File<'a> {
        format: u64,
        #[serde(flatten)]
        plan: &'a Plan,
        #[serde(flatten)]
        measurements: &'a Measurements,
        answer: &'a Answer,
        unavailable: Vec<Unavailable>,
        points: Vec<Point<'a>>,
        cells: Vec<AtPoint<&'a Layer, AnalysedCell<'a>>>,
        comparisons: Vec<AtPoint<&'a Layer, &'a Comparison>>,
    }
    #[derive(Serialize)]
    struct Point<'a> {
        #[serde(flatten)]
        workload: &'a Workload,
        title: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        judged: Option<&'a Metric>,
        #[serde(flatten)]
        record: &'a PointRecord,
        #[serde(skip_serializing_if = "Option::is_none")]
        mirror: Option<&'a Mirror>,
        floor_us: Option<&'a Percentiles>,
    }
    #[derive(Serialize)]
    struct AnalysedCell<'a> {
        #[serde(flatten)]
        summary: &'a Summary,
        #[serde(flatten)]
        cell: &'a Cell,
    }

    let mut file = File {
        format: FORMAT,
        plan: &results.plan,
        measurements: &results.measurements,
        answer: &results.analysis.answer,
        unavailable: Vec::new(),
        points: Vec::new(),
        cells: Vec::new(),
        comparisons: Vec::new(),
    };
    for id in 0..results.plan.points.len() {
        let view = results.point(id);
        let (workload, point) = (view.workload, &view.workload.key);
        file.points.push(Point {
            workload,
            title: workload.title(),
            judged: (!workload.probe).then_some(&workload.metric),
            record: view.record,
            mirror: view.analysis.mirror.as_ref(),
            floor_us: view.analysis.floor_us.as_ref(),
        });
        let comparisons = view.analysis.comparisons.iter();
        file.comparisons
            .extend(comparisons.map(|item| AtPoint { point, item }));
        for (cell, summary) in view.record.cells.iter().zip(&view.analysis.summaries) {
            if let Some(reason) = &cell.unavailable {
                list_unavailable(&mut file.unavailable, &cell.label, reason, point);
            } else {
                let item = AnalysedCell { summary, cell };
                file.cells.push(AtPoint { point, item });
            }
        }
    }
    serde_json::to_writer(out, &file)
}

fn list_unavailable(list: &mut Vec<Unavailable>, label: &str, reason: &str, point: &Layer) {
    let is_same = |known: &&mut Unavailable| known.model == label && known.reason == reason;
    match list.iter_mut().find(is_same) {
        Some(known) => known.points.push(point.clone()),
        None => list.push(Unavailable {
            model: label.to_owned(),
            reason: reason.to_owned(),
            points: vec![point.clone()],
        }),
    }
}

/// A point as any release stored it.
#[derive(Deserialize)]
pub(crate) struct StoredPoint {
    #[serde(flatten)]
    pub workload: Workload,
    #[serde(flatten)]
    pub record: PointRecord,
    #[serde(flatten)]
    pub older: migrate::OlderFields,
}

/// Reads a file, or the one in a run's folder, and hides any private inputs in it. The stored
/// analysis is not read, since it follows from the other two values.
pub fn read(path: &Path) -> Result<(Plan, Measurements), Usage> {
    #[derive(Deserialize)]
    struct Lists {
        unavailable: Vec<Unavailable>,
        points: Vec<StoredPoint>,
        cells: Vec<AtPoint<Layer, Cell>>,
    }
    let failed = |error: &dyn std::fmt::Display| Usage(format!("{}: {error}", path.display()));
    let parse = || -> anyhow::Result<_> {
        let mut json = read_text(path)?;
        let mut plan: Plan = serde_json::from_str(&json)?;
        let has_private_text = migrate::hide_inputs(&mut plan, &mut json)?;
        let measurements: Measurements = serde_json::from_str(&json)?;
        let lists: Lists = serde_json::from_str(&json)?;
        Ok((plan, measurements, lists, has_private_text))
    };
    let (mut plan, mut measurements, mut lists, has_private_text) =
        parse().map_err(|error| match error.downcast_ref::<serde_json::Error>() {
            Some(error) if error.is_eof() => failed(&format!("the file is cut short: {error}")),
            Some(error) => failed(&format!("not an ioduel results file: {error}")),
            None => failed(&error),
        })?;

    migrate::points(&mut plan, &measurements, &mut lists.points);
    for AtPoint { point, mut item } in lists.cells {
        migrate::cell(&mut item);
        let mut points = lists.points.iter_mut();
        // `points` says what the run holds, so removing a point there removes its cells too.
        if let Some(stored) = points.find(|stored| stored.workload.key == point) {
            stored.record.cells.push(item);
        }
    }
    for mut stored in lists.points {
        for missing in &lists.unavailable {
            let is_listed = |cell: &Cell| cell.label == missing.model;
            if (missing.points.is_empty() || missing.points.contains(&stored.workload.key))
                && !stored.record.cells.iter().any(is_listed)
            {
                let (model, build) = (missing.model.clone(), None);
                stored.record.cells.push(Cell {
                    unavailable: Some(missing.reason.clone()),
                    ..Cell::new(&missing.model, Program::Model { model, build })
                });
            }
        }
        plan.points.push(stored.workload);
        measurements.points.push(stored.record);
    }
    if has_private_text {
        migrate::hide_messages(&mut measurements);
    }
    Ok((plan, measurements))
}

/// Returns the file's text, once its format is known to be right.
fn read_text(path: &Path) -> anyhow::Result<String> {
    #[derive(Deserialize)]
    struct Preamble {
        format: u64,
    }
    let file = if path.is_dir() {
        std::fs::File::open(path.join("results.json"))?
    } else {
        std::fs::File::open(path)?
    };
    let mut input = Tee {
        file,
        copy: Vec::new(),
    };
    let preamble: Preamble = serde_json::from_reader(BufReader::new(&mut input))?;
    anyhow::ensure!(
        preamble.format == FORMAT,
        "it has format {}, and this ioduel reads format {FORMAT}; upgrade ioduel",
        preamble.format
    );
    Ok(String::from_utf8(input.copy)?)
}

/// Keeps a copy of all that is read. The input is parsed twice, and a pipe can be read only once.
struct Tee {
    file: std::fs::File,
    copy: Vec<u8>,
}

impl Read for Tee {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        self.copy.extend_from_slice(&buffer[..count]);
        Ok(count)
    }
}
