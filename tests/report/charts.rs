//! What the charts show, and how they answer the mouse.

use std::path::Path;

use ioduel_report::{Format, render};
use ioduel_results::{Machine, Pauses, Percentile, Percentiles, Stalls};
use serde_json::{Value, json};

use crate::browser::{Browser, DESKTOP, PHONE};
use crate::runs::{self, Run, USUAL};

/// Each row's label, with its field under `header` in the first table of `place` that has that.
fn column(browser: &mut Browser, place: &str, header: &str) -> Vec<[String; 2]> {
    let column = browser.eval(&format!(
        "{{ const header = all('{place} thead th').find(cell => cell.textContent.trim() == {header:?});
            if (!header) throw all('{place} thead th').map(cell => cell.textContent).join();
            return [...header.closest('table').tBodies[0].rows].filter(row => row.cells.length > 1)
                .map(row => [0, header.cellIndex].map(index => row.cells[index].textContent)) }}"
    ));
    sorted(serde_json::from_value(column).unwrap())
}

fn sorted(mut rows: Vec<[String; 2]>) -> Vec<[String; 2]> {
    rows.sort();
    rows
}

#[track_caller]
fn assert_near(drawn: &Value, expected: f64) {
    let share = drawn.as_f64().unwrap() / expected;
    assert!(
        (share - 1.0).abs() < 1e-6,
        "{drawn} is drawn for {expected}"
    );
}

pub fn charts_and_hovering_give_the_tables_values(browser: &mut Browser) {
    let mut run = Run::new();
    run.point("one", None, &USUAL[..3], 4);
    run.cells()[0]["rounds"][0]["replies_per_second"] = json!([7, 8, 9]);
    browser.show(&run.page(), DESKTOP);
    for (nth, percent) in [(1, "50"), (3, "90"), (6, "99"), (9, "99.9")] {
        let mark = format!("#latency .scatterlayer .point:nth-child({nth})");
        let hovered = browser.hover(&mark, &format!("{percent}% of requests within"));
        assert_eq!(
            sorted(hovered),
            column(browser, "#table", &format!("p{percent}"))
        );
    }
    let hovered = browser.hover("#costs .trace:nth-child(2) .point path", "kernel");
    assert_eq!(sorted(hovered), column(browser, "#costs", "kernel"));
    let hovered = browser.hover(".first .point:nth-child(2) path", "requests a second");
    let table = browser.text("#ratios table");
    assert!(
        hovered.len() == 3
            && hovered[1..]
                .iter()
                .all(|[_, change]| table.contains(change))
    );

    let ratio = run.opened().comparisons[0].ratio;
    let bars = browser.eval("all('.first .plot')[0].data[0]");
    assert_near(&bars["x"][1], ratio.value.ln());
    assert_near(
        &bars["error_x"]["array"][1],
        (ratio.high.unwrap() / ratio.value).ln(),
    );
    let tones = "chartOf(all('.first figure')[0]).series.map(row => colour(row.tone))";
    assert_eq!(bars["marker"]["color"], browser.eval(tones));
    let seconds = browser.eval("all('#seconds .plot')[0].data[0].y.slice(0, 4)");
    assert_eq!(seconds, json!([7, 8, 9, null]));
    let untitled =
        "all('.plot').filter(plot => !plot.querySelector('.xtitle')?.textContent).length";
    assert_eq!(browser.eval(untitled), 0);

    browser.prefer("dark");
    browser.until("all('.plot').every(plot => plot.layout.paper_bgcolor == '#181d23')");
}

pub fn a_hidden_model_leaves_every_chart_and_saved_picture(browser: &mut Browser) {
    let mut run = Run::new();
    let entries = [
        ("base-entry", "tokio", 1.0),
        ("gone", "epoll", 0.9),
        ("kept", "uring", 0.8),
    ];
    run.point("one", None, &entries, 3);
    run.cells()[1]["profile"] = json!({"samples": 9, "stacks": {"main;send": 9}});
    browser.show(&run.page(), DESKTOP);
    let saved = browser.saved_words("#latency figure");
    for words in ["Latency overall", "gone", "/one", "Linux"] {
        assert!(saved.contains(words), "{words} is not in {saved}");
    }
    let before = browser.save(".first figure", "png");
    assert!(before.starts_with(b"\x89PNG"));

    browser.point_at("#latency .legend .traces:nth-child(2) .legendtoggle", true);
    browser.until("all('.plot').every(plot => !plot.textContent.includes('gone'))");
    assert_eq!(
        browser.eval("all('#profiles details')[0].checkVisibility()"),
        false
    );
    assert!(browser.text("#entries summary").contains("1 hidden"));
    for figure in [".first figure", "#ratios figure", "#latency figure"] {
        let saved = browser.saved_words(figure);
        assert!(saved.contains("kept") && !saved.contains("gone"), "{saved}");
    }
    let height = |png: &[u8]| u32::from_be_bytes(png[20..24].try_into().unwrap());
    assert!(height(&browser.save(".first figure", "png")) < height(&before));

    browser.point_at("#entries summary", true);
    browser.point_at("#entries label:nth-child(1)", true);
    browser.until("all('.plot').every(plot => !plot.textContent.includes('base-entry'))");
    browser.point_at("#entries label:nth-child(2)", true);
    browser.until("all('.plot').every(plot => plot.textContent.includes('gone'))");
}

pub fn an_open_loop_sweep_is_drawn_as_changes_from_the_baseline(browser: &mut Browser) {
    let mut run = Run::new();
    for (rate, cost) in [(40_000, 2.0), (10_000, 0.5), (20_000, 1.0)] {
        let entries = [USUAL[0], ("monoio", "monoio", cost), USUAL[2]];
        run.point("load", Some(rate), &entries, 4);
    }
    run.cells()[2]["rounds"] = json!([]);
    run.cells()[2]["failure"] = json!("it fell over");
    browser.show(&run.page(), PHONE);
    assert_eq!(
        browser.texts(".first .xtick text"),
        ["10000", "20000", "40000"]
    );
    assert!(
        browser
            .text(".first .xtitle")
            .contains("offered requests a second")
    );
    assert!(
        browser
            .text(".first .ytitle")
            .contains("p99 latency, against tokio")
    );
    assert!(
        browser
            .texts(".first .ytick text")
            .iter()
            .all(|tick| tick.ends_with(['%', 'x']))
    );
    let ratios = "all('.first .plot')[0].data.map(line => line.y.map(y => y === null ? y : Math.exp(y).toFixed(1)))";
    let expected = json!([
        ["1.0", "1.0", "1.0"],
        ["0.5", "1.0", "2.0"],
        ["1.6", "1.6", null]
    ]);
    assert_eq!(browser.eval(ratios), expected);
    let last = ".first .scatterlayer .point:nth-child(3)";
    let hovered = browser.hover(last, "offered requests a second: 40000");
    assert!(
        hovered[0][0] == "monoio" && hovered[0][1].contains("worse"),
        "{hovered:?}"
    );
    assert_eq!(hovered[1..], [["tokio", "baseline"], ["glommio", "failed"]]);
    let introduced =
        "all('.first li').at(-1).getBoundingClientRect().bottom + scrollY <= innerHeight";
    assert_eq!(browser.eval(introduced), true);

    let measured = "#sweeps figure:nth-child(2)";
    let loads = browser.eval(&format!("all('{measured} .plot')[0].data[0].x"));
    assert_eq!(loads, json!([10_000, 20_000, 40_000]));
    let hovered = browser.hover(
        &format!("{measured} .scatterlayer .point"),
        "offered requests a second: 10000",
    );
    let mut fields = column(browser, "#sweeps", "10000");
    for [_, field] in &mut fields {
        field.truncate(field.find(' ').unwrap());
    }
    assert_eq!(sorted(hovered), fields);
    assert_eq!(browser.texts("details .plot svg").len(), 0);
    browser.unfold("#latency details");
    assert_eq!(browser.texts("#latency .legend").len(), 3);
}

pub fn the_first_formats_sweep_is_drawn_with_its_stored_ratios(browser: &mut Browser) {
    browser.show(&runs::page_of(Path::new(runs::FIXTURE)), DESKTOP);
    let stored: Value = serde_json::from_slice(&std::fs::read(runs::FIXTURE).unwrap()).unwrap();
    let pairs = stored["comparisons"].as_array().unwrap().iter();
    let pairs: Vec<_> = pairs.filter(|pair| pair["metric"] == "rate").collect();
    let drawn = browser.eval("all('.first .plot')[0].data[1].y.map(Math.exp)");
    for point in 0..2 {
        assert_near(
            &drawn[point],
            pairs[point]["ratio"]["value"].as_f64().unwrap(),
        );
    }
    assert!(browser.text(".first .xtitle").contains("idle connections"));
}

pub fn typical_and_pooled_tails_stand_side_by_side(browser: &mut Browser) {
    let mut run = Run::new();
    run.point("one", Some(20_000), &USUAL[..2], 4);
    let mut results = run.opened();
    results.machine = Some(Machine {
        syscall_ns: 211.0,
        core_to_core_ns: Some(120.0),
        stalled_share: 0.02,
    });
    for (cell, p99) in results.cells.iter_mut().zip([134.0, 171.0]) {
        cell.summary.typical_us = Percentiles {
            p50: Some(50.0),
            p99: Some(p99),
            ..Percentiles::default()
        };
        cell.summary.stalls = Some(Stalls {
            server: 0.03,
            load: 0.017,
        });
    }
    results.cells[0].summary.machine_tail = Some(Percentile::P99);
    results.cells[1].summary.pauses = Some(Pauses {
        micros: 20_000.0,
        per_second: 1.0,
    });
    browser.show(&render(&results, Format::Html).unwrap(), DESKTOP);
    let frames = browser.eval(
        "all('#latency .plot').map(plot => [plot.getBoundingClientRect().top, plot.layout.yaxis.range])",
    );
    assert_eq!(frames[0], frames[1]);
    let topic = "99% of requests within";
    let typical = browser.hover("#latency .scatterlayer .point:nth-child(2)", topic);
    assert_eq!(typical, [["tokio-uring", "171µs"], ["tokio", "134µs"]]);
    browser.point_at("#latency h2", false);
    let pooled = browser.hover(
        "#latency figure:nth-child(2) .scatterlayer .point:nth-child(6)",
        topic,
    );
    assert!(
        pooled[1][1].ends_with("the machine's stalls") && pooled[0][1].ends_with("µs"),
        "{pooled:?}"
    );
    let tables = browser.text("#latency table");
    assert!(
        tables.contains("3%") && tables.contains("20.0ms"),
        "{tables}"
    );
    assert!(browser.text("#machine p").contains("0.21µs"));
}

pub fn profiles_are_in_microseconds_and_can_be_searched(browser: &mut Browser) {
    let mut run = Run::new();
    run.point("one", None, &[USUAL[0], ("glommio", "glommio", 2.0)], 3);
    // The dearer entry has the smaller share in TCP, and spends more there.
    for (cell, tcp) in run.cells().iter_mut().zip([60, 40]) {
        let stacks = json!({"main;send;tcp_sendmsg_[k]": tcp, "main;httparse::parse": 100 - tcp});
        cell["profile"] = json!({"samples": 100, "stacks": stacks});
    }
    browser.show(&run.page(), DESKTOP);
    let hovered = browser.hover("#profiles .point path", "TCP");
    assert_eq!(hovered, [["tokio", "6.06µs"], ["glommio", "8.08µs"]]);
    let table = browser.text("#profiles table");
    assert!(table.contains("6.06") && table.contains("8.08"), "{table}");

    browser.unfold("#profiles details");
    for (term, found) in [
        ("tcp_", "6.06µs per request, 60.0% of the samples"),
        ("(", "That is not a regular expression."),
        ("nowhere", "0.00µs per request, 0.0% of the samples"),
    ] {
        browser.eval("{ const input = all('.flame input')[0]; input.focus(); input.select() }");
        browser.call("Input.insertText", json!({"text": term}));
        browser.until(&format!("all('.flame output')[0].textContent == {found:?}"));
    }
    assert!(browser.save(".flame", "png").starts_with(b"\x89PNG"));
}
