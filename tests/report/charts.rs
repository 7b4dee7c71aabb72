//! What the charts show, against the results file, and how they answer a mouse and a finger.

use std::path::Path;

use ioduel_results::{Times, Unit, format};
use serde_json::{Value, json};

use crate::browser::{Browser, DESKTOP, PHONE};
use crate::runs::{self, Run, USUAL};

fn micros(figure: Option<f64>) -> String {
    format::value(figure.unwrap(), Unit::Micros)
}

/// What each bar or dot of a chart stands for, in percent, as a reader would take it from the
/// chart's last two ticks. `along` is a script that gives a box's place on the axis.
fn changes(browser: &mut Browser, [ticks, marks]: [&str; 2], along: &str) -> Vec<f64> {
    let changes = browser.eval(&format!(
        "{{ const place = node => ({along})(node.getBoundingClientRect());
            const ratio = text => text.endsWith('x') ? parseFloat(text) : 1 + parseFloat(text) / 100;
            const [[p, a], [q, b]] = all({ticks:?}).slice(-2)
                .map(tick => [place(tick), Math.log(ratio(tick.textContent))]);
            return all({marks:?}).map(mark => a + (place(mark) - p) * (b - a) / (q - p))
                .map(at => Math.expm1(at) * 100) }}"
    ));
    serde_json::from_value(changes).unwrap()
}

#[track_caller]
fn assert_near(drawn: &[f64], expected: &[f64]) {
    let are_near = drawn.iter().zip(expected).all(|(a, b)| (a - b).abs() < 2.0);
    assert!(
        are_near && drawn.len() == expected.len(),
        "{drawn:?} is drawn for {expected:?}"
    );
}

pub fn bars_and_their_tips_have_the_files_figures(browser: &mut Browser) {
    let mut run = Run::new();
    run.point("one", None, &USUAL[..3], 4);
    run.cells()[0]["rounds"][0]["replies_per_second"] = json!([7, 8, 9, 9, 9]);
    let results = run.opened();
    browser.show(&run.page(), DESKTOP);
    let table = &results.analysis.answer.tables[0];
    let pairs = table.differences();
    let expected = Vec::from_iter(pairs.map(|(_, pair)| (pair.ratio.value - 1.0) * 100.0));
    let parts = [
        "#answer figure:first-child .axis .track span",
        "#answer figure:first-child .whisker",
    ];
    assert_near(
        &changes(browser, parts, "box => box.x + box.width / 2"),
        &expected,
    );

    browser.unfold("details");
    for (index, cell) in results.cells().enumerate() {
        let mut details = |section: &str| {
            browser.hover(&format!("{section} .row[data-entries='{index}']"));
            browser.tip()[0][1].replace('\u{a0}', " ")
        };
        let field = table.rows[index].cells[0].text(&table.metric);
        assert_eq!(details("#answer"), field);
        let times = &cell.summary.latency_us;
        let [p50, p90, p99, p99_9] = [times.p50, times.p90, times.p99, times.p99_9].map(micros);
        let expected = format!("p50 {p50}, p90 {p90}, p99 {p99}, p99.9 {p99_9}");
        assert_eq!(details("#latency"), expected);
        let cpu = cell.summary.cpu_us_per_request.unwrap().value;
        let [all, user, kernel] = [1.0, 0.2, 0.8].map(|share| micros(Some(share * cpu)));
        assert_eq!(
            details("#costs"),
            format!("{all}; user {user}, kernel {kernel}")
        );
    }
    browser.hover("#latency .stops .spot:nth-child(2)");
    assert_eq!(browser.tip()[0], ["tokio", "8"]);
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
    let caption = browser.text(&format!("{cpu} figcaption"));
    assert!(caption.starts_with("CPU per request"), "{caption}");
    assert_eq!(
        browser.texts(&format!("{cpu} .legend span")),
        ["in plain text", "with TLS"]
    );
    let parts = [".axis .track span", ".whisker"].map(|part| format!("{cpu} {part}"));
    let drawn = changes(
        browser,
        [&parts[0], &parts[1]],
        "box => box.x + box.width / 2",
    );
    assert_near(&drawn, &[25.0, -20.0]);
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
    let titles = [
        "Time until a subscriber has an event (events)",
        "Latency of all requests (log)",
    ];
    assert_eq!(browser.texts("#latency figcaption"), titles);
    assert_eq!(
        browser.texts("#latency [data-entries='0'] .group > span")[..2],
        expected
    );
    let tables = browser.text("#tables details:first-of-type");
    assert!(
        expected.iter().all(|figure| tables.contains(figure)),
        "{tables}"
    );
    assert!(
        browser
            .text("#costs figcaption")
            .contains("CPU per delivery")
    );
}

pub fn a_hidden_entry_leaves_every_chart_and_can_come_back(browser: &mut Browser) {
    let mut run = Run::new();
    let entries = [
        ("base", "tokio", 1.0),
        ("gone", "epoll", 0.9),
        ("kept", "uring", 0.8),
    ];
    for rate in [10_000, 20_000] {
        run.point("load", Some(rate), &entries, 3);
    }
    run.cells()[1]["profile"] = json!({"samples": 9, "stacks": {"main;send": 9}});
    browser.show(&run.page(), DESKTOP);
    browser.unfold("main > details");
    let saved = browser.saved_words("#costs figure");
    for words in ["CPU per request", "gone", "/load", "Linux"] {
        assert!(saved.contains(words), "{words} is not in {saved}");
    }
    let before = browser.save("#costs figure", "png");
    assert!(before.starts_with(b"\x89PNG"));

    let legend = "#answer .switch[value='1']";
    browser.click(legend);
    assert!(!browser.text(".name, summary").contains("gone"));
    // Chromium's `checkVisibility` is true of an SVG group that is not displayed.
    let drawn =
        "all('#answer g.line').filter(line => getComputedStyle(line).display != 'none').length";
    assert_eq!(browser.eval(drawn), 2);
    assert_eq!(browser.text("header output"), "1 hidden");
    for figure in ["#answer figure", "#costs figure"] {
        let saved = browser.saved_words(figure);
        assert!(saved.contains("kept") && !saved.contains("gone"), "{saved}");
    }
    let height = |png: &[u8]| u32::from_be_bytes(png[20..24].try_into().unwrap());
    assert!(height(&browser.save("#costs figure", "png")) < height(&before));

    browser.click("header button");
    browser.click("#entries [value='0']");
    assert!(
        browser
            .text("#answer figcaption")
            .contains("compared with base")
    );
    assert_eq!(browser.texts(".all-hidden").len(), 0);
    browser.click("#entries [value='2']");
    assert_eq!(
        browser.texts(".all-hidden").len(),
        browser.texts("figure").len()
    );
    let escape = json!({"type": "keyDown", "key": "Escape", "windowsVirtualKeyCode": 27});
    browser.call("Input.dispatchKeyEvent", escape);
    browser.until("!all('#entries')[0].checkVisibility()");
    browser.click(legend);
    assert_eq!(browser.texts("#costs figure:first-child .name b"), ["gone"]);
}

pub fn a_tap_on_a_sweep_shows_every_entrys_difference(browser: &mut Browser) {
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
    let chart = "#answer figure:first-child";
    assert_eq!(browser.texts(&format!("{chart} .x")), ["10k", "20k", "40k"]);
    assert_eq!(browser.text(&format!("{chart} .across")), "offered req/s");
    let parts = [".y", "[data-entries='1'] circle"].map(|part| format!("{chart} {part}"));
    let drawn = changes(
        browser,
        [&parts[0], &parts[1]],
        "box => box.y + box.height / 2",
    );
    assert_near(&drawn, &[-40.0, 0.0, 80.0]);

    browser.tap(&format!("{chart} .spot:last-child"));
    let (tip, results) = (browser.tip(), run.opened());
    let table = &results.analysis.answer.tables[0];
    let [tokio, monoio] = [0, 1].map(|row| table.rows[row].cells[2].text(&table.metric));
    assert_eq!(
        tip,
        [
            ["monoio", &monoio],
            ["tokio", &tokio],
            ["glommio", "failed"]
        ]
    );
    let is_whole = "all('.tip').map(tip => tip.getBoundingClientRect())
        .every(box => box.left >= 0 && box.right <= innerWidth && box.bottom <= innerHeight)";
    assert_eq!(browser.eval(is_whole), true);

    browser.unfold("#sweeps");
    browser.tap("#sweeps figure:first-child .spot");
    browser.until("all('#sweeps .tip b').some(name => name.checkVisibility() && name.textContent.endsWith('10k'))");
    let slowest = results.point(0).cell("glommio").unwrap();
    let p99 = slowest
        .summary
        .figure(&table.metric)
        .map(|figure| figure.value);
    assert_eq!(browser.tip()[0], ["glommio", &micros(p99)]);
}

pub fn the_first_formats_sweep_is_drawn_with_its_stored_ratios(browser: &mut Browser) {
    let file = Path::new(runs::FIXTURE);
    browser.show(&runs::page_of(file), DESKTOP);
    let stored: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    let pairs = stored["comparisons"].as_array().unwrap().iter();
    let pairs = pairs.filter(|pair| pair["metric"] == "rate");
    let expected = pairs.map(|pair| 100.0 * (pair["ratio"]["value"].as_f64().unwrap() - 1.0));
    let parts = [".y", "[data-entries='1'] circle"]
        .map(|part| format!("#answer figure:first-child {part}"));
    let drawn = changes(
        browser,
        [&parts[0], &parts[1]],
        "box => box.y + box.height / 2",
    );
    assert_near(&drawn, &Vec::from_iter(expected));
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
    browser.tap("#profiles .row");
    assert_eq!(browser.tip()[0], ["TCP", &micros(Some(0.6 * cpu))]);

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
            ("(", "That is not a regular expression.".to_owned()),
        ] {
            browser.eval("{ const input = all('.flame input')[0]; input.focus(); input.select() }");
            browser.call("Input.insertText", json!({"text": term}));
            assert_eq!(browser.text(".found"), found, "{term}");
        }
    }
    assert!(
        browser
            .save("figure:has(.flame)", "png")
            .starts_with(b"\x89PNG")
    );
}
