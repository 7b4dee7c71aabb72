//! What a request costs, as a bar for each entry.

use ioduel_results::{Cell, Unit, Workload};
use maud::Markup;
use serde_json::{Value, json};

use super::chart::{self, Chart, hover, wrapped};
use super::palette::Palette;
use crate::{format, tables};

/// One piece of a bar, in the entry's colour and hatched with `pattern`.
fn piece(
    palette: &Palette<'_>,
    cell: &Cell,
    (name, pattern): (&str, &str),
    amount: f64,
    text: &str,
) -> Value {
    let entry = palette.trace(&cell.model, []);
    json!({
        "entry": entry["entry"],
        "type": "bar",
        "orientation": "h",
        "name": name,
        "showlegend": false,
        "x": [amount],
        // Plotly keeps rows as an object's keys, where a bare `constructor` is taken.
        "y": [wrapped(&cell.model, 22) + " "],
        "marker": {"color": entry["line"]["color"], "pattern": {"shape": pattern, "size": 6, "solidity": 0.4}},
        "hoverinfo": "text",
        "hovertext": [hover(&format!("{}\n{text}", cell.model))],
    })
}

fn with_total(mut piece: Value, total: String) -> Value {
    piece["text"] = json!([total]);
    piece["textposition"] = json!("outside");
    piece["cliponaxis"] = json!(false);
    piece
}

fn layout(title: &str, unit: Unit) -> Value {
    json!({"barmode": "stack", "xaxis": chart::linear_axis(title, unit), "yaxis": chart::row_axis(), "margin": {"r": 52}})
}

pub fn cpu(palette: &Palette<'_>, workload: &Workload, cells: &[&Cell]) -> Markup {
    let (mut traces, mut unsplit) = (Vec::new(), false);
    for cell in cells {
        let Some(total) = cell.summary.cpu_us_per_request else {
            continue;
        };
        let part = |kind: (&str, &str), micros| {
            piece(
                palette,
                cell,
                kind,
                micros,
                &format!("{}: {}", kind.0, format::value(micros, Unit::Micros)),
            )
        };
        let last = if let Some((user, kernel)) = tables::cpu_split(cell) {
            traces.push(part(("user", ""), user));
            part(("kernel", "/"), kernel)
        } else {
            unsplit = true;
            part(("user and kernel", "."), total.value)
        };
        traces.push(with_total(last, format::value(total.value, Unit::Micros)));
    }
    let unsplit = if unsplit {
        " Dotted: too few clock ticks to split."
    } else {
        ""
    };
    let chart = Chart {
        title: "Server CPU per request".to_owned(),
        note: format!(
            "Solid: user. Striped: kernel.{unsplit} Shorter is better; only the ratios say whether a difference is real."
        ),
        traces,
        layout: layout("CPU per request", Unit::Micros),
    };
    chart.of_point(workload)
}

pub fn syscalls(palette: &Palette<'_>, workload: &Workload, cells: &[&Cell]) -> Markup {
    let bar = |cell: &&Cell| {
        let (total, mut calls) = (
            cell.syscalls_per_request()?,
            Vec::from_iter(cell.syscalls.as_ref()?),
        );
        calls.sort_by(|a, b| b.1.total_cmp(a.1));
        let lines: Vec<_> = calls
            .iter()
            .take(6)
            .map(|(name, count)| format!("{name}: {}", format::number(**count)))
            .collect();
        Some(with_total(
            piece(palette, cell, ("all", ""), total, &lines.join("\n")),
            format::number(total),
        ))
    };
    let chart = Chart {
        title: "System calls per request".to_owned(),
        note: "Counted in a turn that was not scored. Fewer need not be cheaper: one call into a ring can do the work of many.".to_owned(),
        traces: cells.iter().filter_map(bar).collect(),
        layout: layout("calls per request", Unit::Number),
    };
    chart.of_point(workload)
}
