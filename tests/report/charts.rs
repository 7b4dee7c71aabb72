//! What the charts show, against the results file, and how they answer a mouse and a finger.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use ioduel_results::{Percentile, Times, Unit, format};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::browser::{Browser, DESKTOP, PHONE};
use crate::runs::{self, Run, USUAL};
use crate::support::ioduel;

const ACROSS: &str = "box => box.x + box.width / 2";
const DOWN: &str = "box => box.y + box.height / 2";
/// Scripts that turn a tick's label into a number on its axis, and that number into a value.
const CHANGE: [&str; 2] = [
    "text => Math.log(text.endsWith('x') ? parseFloat(text) : 1 + parseFloat(text) / 100)",
    "at => Math.expm1(at) * 100",
];
const LINEAR: [&str; 2] = ["parseFloat", "at => at"];
const MICROS: [&str; 2] = [
    "text => Math.log(parseFloat(text) * (text.endsWith('ms') ? 1000 : 1))",
    "Math.exp",
];

fn micros(figure: Option<f64>) -> String {
    format::value(figure.unwrap(), Unit::Micros)
}

/// What each of a chart's `marks` stands for, as a reader would take it from the last two `ticks`.
/// `along` is a script that gives a box's place on the axis.
fn read(
    browser: &mut Browser,
    chart: &str,
    [ticks, marks]: [&str; 2],
    along: &str,
    [number, value]: [&str; 2],
) -> Vec<f64> {
    let values = browser.eval(&format!(
        "{{ const place = node => ({along})(node.getBoundingClientRect());
            const within = selector => [...all({chart:?})[0].querySelectorAll(selector)];
            const [[p, a], [q, b]] = within({ticks:?}).slice(-2)
                .map(tick => [place(tick), ({number})(tick.textContent)]);
            return within({marks:?}).map(mark => a + (place(mark) - p) * (b - a) / (q - p)).map({value}) }}"
    ));
    serde_json::from_value(values).unwrap()
}

/// Each value must be within 3% of the expected one, or within `slack`.
#[track_caller]
fn assert_near(drawn: &[f64], expected: &[f64], slack: f64) {
    let is_near = |(a, b): (&f64, &f64)| (a - b).abs() < slack.max(0.03 * b.abs());
    assert!(
        drawn.iter().zip(expected).all(is_near) && drawn.len() == expected.len(),
        "{drawn:?} is drawn for {expected:?}"
    );
}

/// What pointing at each of these parts of a chart shows.
fn titles(browser: &mut Browser, selector: &str) -> Vec<String> {
    let selector = format!("{selector} > title");
    let titles = browser.eval(&format!(
        "all({selector:?}).map(title => title.textContent)"
    ));
    serde_json::from_value(titles).unwrap()
}

pub fn bars_have_the_files_figures(browser: &mut Browser) {
    let mut run = Run::new();
    run.point("one", None, &USUAL[..3], 4);
    run.cells()[0]["rounds"][0]["replies_per_second"] = json!([7, 8, 9, 9, 9]);
    for round in run.cells()[2]["rounds"].as_array_mut().unwrap() {
        (
            round["server"]["user_ticks"],
            round["server"]["kernel_ticks"],
        ) = (json!(1), json!(0));
    }
    let results = run.opened();
    browser.show(&run.page(), DESKTOP);
    let table = &results.analysis.answer.tables[0];
    let pairs = table.differences();
    let expected: Vec<_> = pairs
        .map(|(_, pair)| (pair.ratio.value - 1.0) * 100.0)
        .collect();
    let drawn = read(
        browser,
        "#answer figure",
        [".tick", ".whisker"],
        ACROSS,
        CHANGE,
    );
    assert_near(&drawn, &expected, 2.0);
    let fields = table
        .rows
        .iter()
        .map(|row| row.cells[0].text(&table.metric));
    assert_eq!(
        browser.texts("#answer figure:first-child .value"),
        fields.collect::<Vec<_>>()
    );

    browser.unfold("details");
    // The third entry has too few clock ticks to be split.
    let splits = results.cells().take(2).map(|entry| {
        let cpu = entry.summary.cpu_us_per_request.unwrap().value;
        let [user, kernel] = [0.2, 0.8].map(|share| micros(Some(share * cpu)));
        format!("user {user}, kernel {kernel}")
    });
    assert_eq!(
        titles(browser, "#costs figure:first-child .bar"),
        splits.collect::<Vec<_>>()
    );
    assert_eq!(titles(browser, "#latency .mark")[1], "tokio: 8");
}

pub fn parts_share_a_chart_in_which_less_cpu_is_a_minus(browser: &mut Browser) {
    let mut run = Run::new();
    for (index, (when, cost)) in [("in plain text", 1.25), ("with TLS", 0.8)]
        .into_iter()
        .enumerate()
    {
        run.point(
            &index.to_string(),
            None,
            &[USUAL[0], ("monoio", "monoio", cost)],
            4,
        );
        run.results["points"][index]["when"] = json!(when);
    }
    browser.show(&run.page(), DESKTOP);
    let cpu = "#answer figure:nth-child(2)";
    let title = browser.text(&format!("{cpu} .title"));
    assert!(title.starts_with("CPU per request"), "{title}");
    assert_eq!(
        browser.texts(&format!("{cpu} .heading")),
        ["In plain text", "With TLS"]
    );
    let drawn = read(browser, cpu, [".tick", ".whisker"], ACROSS, CHANGE);
    assert_near(&drawn, &[25.0, -20.0], 2.0);
    let titles = browser.eval("all('figure svg').map(chart => chart.ariaLabel)");
    let titles: Vec<String> = serde_json::from_value(titles).unwrap();
    assert_eq!(
        BTreeSet::from_iter(&titles).len(),
        titles.len(),
        "{titles:?}"
    );
}

pub fn subscribers_are_charted_by_delivery(browser: &mut Browser) {
    let mut run = Run::new();
    run.point("events", Some(100), &USUAL[..2], 3);
    run.point("log", None, &USUAL[..2], 3);
    run.results["points"][0]["subscribers"] = json!(50);
    run.results["points"][0]["metric"] = json!("delivery.p50");
    run.results["points"][1]["bare_sync_us"] = json!([300.0]);
    for cell in &mut run.cells()[..2] {
        // The rounds differ, so that the mean of their percentiles is not the percentile of all.
        for (round, micros) in cell["rounds"]
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .zip([9e3, 9e3, 40e3])
        {
            (round["histograms"]["delivery"], round["deliveries"]) =
                (runs::times(micros), json!(5000));
        }
    }
    let results = run.opened();
    let delivery = results.analysis.points[0].summaries[0]
        .distribution(&Times::Delivery)
        .unwrap();
    let expected = [delivery.p50, delivery.p99].map(micros);
    browser.show(&run.page(), DESKTOP);
    browser.unfold("details");
    // The latency in closed loop only restates the throughput, and gets no chart.
    assert!(
        browser
            .text("#latency .title")
            .starts_with("Time until a subscriber has an event")
    );
    assert_eq!(browser.texts("#latency figure").len(), 1);
    let marks = titles(browser, "#latency [data-entry='0'] .mark");
    assert_eq!(marks[2], format!("tokio: {} at p99", expected[1]));
    let tables = browser.text("#tables details:first-of-type");
    assert!(
        expected.iter().all(|figure| tables.contains(figure)),
        "{tables}"
    );
    assert!(browser.text("#costs .title").contains("CPU per delivery"));
}

pub fn a_load_curve_is_drawn_in_absolute_units(browser: &mut Browser) {
    let run = Run::load_curve();
    let results = run.opened();
    browser.show(&run.page(), DESKTOP);
    let names = browser.eval("all('figure').slice(0, 3).map(figure => figure.dataset.name)");
    assert_eq!(
        names,
        json!(["cpu-by-load", "latency-by-load", "percentiles"])
    );
    let [cpu, latency, percentiles] =
        [0, 1, 2].map(|index| format!("[data-name={}]", names[index]));
    for chart in [&cpu, &latency, &percentiles] {
        let words = browser.saved_words(chart);
        assert!(
            ["Poisson", "Linux", "glommio"]
                .iter()
                .all(|word| words.contains(word)),
            "{words}"
        );
    }
    let glommio = "[data-entry='2'] .mark";
    let cells: Vec<_> = results
        .cells()
        .filter(|entry| entry.label() == "glommio")
        .collect();
    assert_near(
        &read(browser, &cpu, [".y", glommio], DOWN, LINEAR),
        &[16.2; 4],
        0.0,
    );
    let rates = read(browser, &cpu, [".x", glommio], ACROSS, LINEAR);
    assert_near(&rates, &[10.0, 20.0, 40.0, 62.0], 1.0);
    let tails: Vec<_> = (cells[..3]
        .iter()
        .filter_map(|entry| entry.summary.latency_us.p99))
    .collect();
    assert_near(
        &read(browser, &latency, [".y", glommio], DOWN, MICROS),
        &tails,
        0.0,
    );
    let middle = Percentile::ALL.map(|at| cells[1].summary.latency_us.at(at).unwrap());
    assert_near(
        &read(browser, &percentiles, [".y", glommio], DOWN, MICROS),
        &middle,
        0.0,
    );
    assert!(browser.save(&cpu, "png").starts_with(b"\x89PNG"));
}

pub fn the_files_are_the_pages_charts_and_a_model_keeps_its_colour() {
    let (folder, run) = (TempDir::new().unwrap(), Run::load_curve());
    let report = |flags: &[&str]| {
        let mut command = ioduel();
        command
            .arg("report")
            .arg(run.save(folder.path()))
            .args(["--format", "svg"])
            .args(flags);
        command.current_dir(&folder).output().unwrap()
    };
    assert_eq!(report(&[]).status.code(), Some(2));
    let (output, page) = (report(&["--out", "new/charts"]), run.page());
    let paths = String::from_utf8(output.stdout).unwrap();
    assert!(paths.starts_with("new/charts/cpu-by-load.svg\n"), "{paths}");
    assert_eq!(paths.lines().count(), page.matches("<figure").count());
    for path in paths.lines() {
        let svg = fs::read_to_string(folder.path().join(path)).unwrap();
        assert!(page.contains(svg.trim_end()), "{path}");
    }

    let mut alone = Run::new();
    alone.point("one", Some(1000), &USUAL[3..4], 2);
    let colour = |page: &str, entry: usize| {
        let (_, rest) = page
            .split_once(&format!(r#"class="line" data-entry="{entry}" "#))
            .unwrap();
        rest.split(' ').next().unwrap().to_owned()
    };
    assert_eq!(colour(&alone.page(), 0), colour(&page, 3));
    assert_ne!(colour(&page, 0), colour(&page, 3));
}

pub fn a_tapped_entry_stands_out_in_every_chart(browser: &mut Browser) {
    browser.show(&Run::load_curve().page(), PHONE);
    let bright =
        "[...new Set(all('[data-entry]:not(.dimmed)').map(part => part.dataset.entry))].length";
    let legend = ".legend[data-entry='1'] text";
    let escape = json!({"type": "keyDown", "key": "Escape", "windowsVirtualKeyCode": 27});
    for is_by_key in [false, true] {
        browser.tap(legend);
        browser.until(&format!("{bright} == 1"));
        if is_by_key {
            browser.call("Input.dispatchKeyEvent", escape.clone());
        } else {
            browser.tap(legend);
        }
        browser.until(&format!("{bright} == {}", USUAL.len()));
    }
}

pub fn a_sweep_shows_every_entrys_difference(browser: &mut Browser) {
    let mut run = Run::new();
    for (rate, cost) in [(10_000, 0.6), (20_000, 1.0), (40_000, 1.8)] {
        run.point(
            "load",
            Some(rate),
            &[USUAL[0], ("monoio", "monoio", cost), USUAL[2]],
            4,
        );
    }
    run.cells()[8]["rounds"] = json!([]);
    run.cells()[8]["failure"] = json!("it fell over");
    browser.show(&run.page(), PHONE);
    let chart = "[data-name*=compared-with-tokio]";
    assert_eq!(browser.texts(&format!("{chart} .x")), ["10k", "20k", "40k"]);
    assert_eq!(browser.text(&format!("{chart} .across")), "offered req/s");
    let drawn = read(
        browser,
        chart,
        [".y", "[data-entry='1'] .mark"],
        DOWN,
        CHANGE,
    );
    assert_near(&drawn, &[-40.0, 0.0, 80.0], 3.0);

    let results = run.opened();
    let table = &results.analysis.answer.tables[0];
    let fields = table.rows[1].cells.iter();
    let fields = fields.map(|field| format!("monoio: {}", field.text(&table.metric)));
    let marks = |entry| format!("{chart} [data-entry='{entry}'] .mark");
    assert_eq!(titles(browser, &marks(1)), fields.collect::<Vec<_>>());
    assert_eq!(titles(browser, &marks(2)).len(), 2);
}

pub fn the_first_formats_sweep_is_drawn_with_its_stored_ratios(browser: &mut Browser) {
    let file = Path::new(runs::FIXTURE);
    browser.show(&runs::page_of(file), DESKTOP);
    let stored: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    let pairs = stored["comparisons"].as_array().unwrap().iter();
    let pairs = pairs.filter(|pair| pair["metric"] == "rate");
    let expected = pairs.map(|pair| 100.0 * (pair["ratio"]["value"].as_f64().unwrap() - 1.0));
    let drawn = read(
        browser,
        "#answer figure",
        [".y", "[data-entry='1'] .mark"],
        DOWN,
        CHANGE,
    );
    assert_near(&drawn, &expected.collect::<Vec<_>>(), 2.0);
    assert_eq!(browser.texts(".across")[0], "idle connections");
}

pub fn a_flame_graph_counts_the_same_at_any_zoom(browser: &mut Browser) {
    let mut run = Run::new();
    run.point("one", None, &USUAL[..2], 3);
    let mut stacks = json!({
        "main;send;tcp_sendmsg_[k];tcp_push_[k]": 6000,
        "main;httparse::parse": 3000,
    });
    // No piece of this function is as wide as a pixel.
    for caller in 0..1000 {
        stacks[format!("main;other{caller};memcpy")] = json!(1);
    }
    run.cells()[0]["profile"] = json!({"samples": 10_000, "stacks": stacks});
    let cpu = run.opened().analysis.points[0].summaries[0]
        .cpu_us_per_request
        .unwrap()
        .value;
    let share = |percent: f64| {
        format!(
            "{:.2}µs per request, {percent:.1}% of the samples",
            cpu * percent / 100.0
        )
    };
    browser.show(&run.page(), PHONE);
    browser.unfold("#profiles, #profiles details");
    let parts = &titles(browser, "#profiles .bar")[0];
    assert!(
        parts.starts_with(&format!("TCP {}", micros(Some(0.6 * cpu)))),
        "{parts}"
    );

    for is_zoomed in [false, true] {
        if is_zoomed {
            browser.tap(".frames i:nth-child(2)");
            browser.until("all('.frames i')[1].offsetWidth > all('.frames')[0].offsetWidth - 2");
            assert_eq!(browser.text(".pointed"), share(30.0) + ": httparse::parse");
        }
        for (term, found) in [
            ("TCP", share(60.0)),
            ("memcpy", share(10.0)),
            ("parse|tcp_push", share(90.0)),
            ("samples", share(0.0)),
            ("[ioduel]", share(0.0)),
        ] {
            browser.eval("{ const input = all('.flame input')[0]; input.focus(); input.select() }");
            browser.call("Input.insertText", json!({"text": term}));
            assert_eq!(browser.text(".found"), found, "{term}");
        }
    }
}
