//! What the page holds, and that all of it can be seen.

use std::fs;

use serde_json::json;
use tempfile::TempDir;

use crate::browser::{Browser, DESKTOP, PHONE};
use crate::runs::{self, Run, USUAL};
use crate::support::ioduel;

/// Whatever leaves the page or its chart sideways. Only a table may scroll, and not on paper.
const CUT_OFF: &str = "{
    const box = node => node.getBoundingClientRect();
    const leaves = (node, frame) => box(node).left < box(frame).left - 1 || box(node).right > box(frame).right + 1;
    const seen = selector => all(selector).filter(node => node.checkVisibility() && box(node).width > 0);
    return [
        ...seen('html, pre, figure').filter(node => node.scrollWidth > node.clientWidth + 1),
        ...seen('main :is(figure, p, li, .table)').filter(node => leaves(node, document.body)),
        ...seen('table').filter(node => matchMedia('print').matches && leaves(node, document.body)),
        ...seen('figure text').filter(node => leaves(node, node.closest('figure'))),
    ].map(node => node.tagName + ' ' + node.textContent.slice(0, 80))
}";

/// With everything unfolded: on the screen, and then as wide as A4 is within its margins.
fn assert_nothing_is_cut_off(browser: &mut Browser) {
    browser.unfold("details");
    assert_eq!(browser.eval(CUT_OFF), json!([]));
    assert_eq!(browser.eval("innerWidth"), PHONE[0]);
    let a4 = json!({"width": 703, "height": 1030, "deviceScaleFactor": 1, "mobile": false});
    browser.call("Emulation.setDeviceMetricsOverride", a4);
    browser.emulate("print", "dark");
    assert_eq!(browser.eval(CUT_OFF), json!([]));
    assert_eq!(
        browser.eval("getComputedStyle(document.body).backgroundColor"),
        "rgb(255, 255, 255)"
    );
}

pub fn the_first_screen_of_a_phone_has_the_answer_and_the_rest_is_folded(browser: &mut Browser) {
    let mut run = Run::new();
    let question = "Which way of waiting for I/O serves the most, and which answers soonest?";
    run.results["scenario"]["question"] = json!(question);
    run.point("plaintext", None, &USUAL, 6);
    browser.show(&run.page(), PHONE);
    let on_screen = "all('h1, .lead, #answer .table')
        .map(node => node.getBoundingClientRect().bottom <= innerHeight)";
    assert_eq!(
        browser.eval(&format!("{on_screen}.slice(0, 4)")),
        json!([true, true, true, true])
    );
    let ranking = "tokio, uring, epoll, monoio, compio, tokio-uring, glommio, uring vs epoll";
    assert_eq!(
        browser.texts("#answer figure:first-child .name").join(", "),
        ranking
    );
    assert_eq!(browser.texts("main > details[open]"), [""; 0]);

    browser.tap("nav a[href='#tables']");
    browser.until("all('#tables table')[0].checkVisibility() && scrollY > 0");
    assert_eq!(
        browser.eval("all('header')[0].getBoundingClientRect().top"),
        0
    );
    let columns = browser
        .texts("#tables thead:has(th:nth-child(6)) th")
        .join(" ");
    assert!(
        columns.contains("req/s") && columns.contains("errors"),
        "{columns}"
    );
    let too_small = "all('nav a, .save, summary').filter(node => node.checkVisibility())
        .filter(node => Math.min(node.offsetWidth, node.offsetHeight) < 40).map(node => node.textContent)";
    assert_eq!(browser.eval(too_small), json!([]));
    assert_nothing_is_cut_off(browser);
    assert!(browser.text(".facts").contains("BHI: Not affected"));
}

pub fn a_link_and_a_printer_unfold_the_sections(browser: &mut Browser) {
    let page = Run::load_curve().page();
    browser.show(&page, DESKTOP);
    browser.eval("location.hash = 'latency'");
    browser.until("all('#latency figure')[0].checkVisibility()");
    browser.eval("{ window.old = true; location.reload() }");
    browser.until("!window.old && all('#latency figure')[0]?.checkVisibility() == true");
    assert_eq!(browser.texts("#costs figure"), [""; 0]);

    let (bare, _) = page.split_once("<script").unwrap();
    browser.show(bare, DESKTOP);
    browser.emulate("print", "light");
    assert_eq!(
        browser.eval("all('figure, table').every(part => part.checkVisibility())"),
        true
    );
    // The bars are drawn from the zero line, whatever the paper's width.
    let gap = "(([zero, bar]) => Math.abs(zero.x - bar.x))(['.zero', '.bar rect']
        .map(part => all('#costs ' + part)[0].getBoundingClientRect()))";
    assert!(browser.eval(gap).as_f64().unwrap() < 1.0);
}

pub fn a_phone_opens_a_load_curve_on_a_legible_chart_that_names_the_runtimes(
    browser: &mut Browser,
) {
    browser.show(&Run::load_curve().page(), PHONE);
    let legible = "all('[data-name=cpu-by-load] .legend text').filter(name => {
        const box = name.getBoundingClientRect(); return box.bottom <= innerHeight && box.height >= 9 })";
    assert_eq!(browser.eval(&format!("{legible}.length")), USUAL.len());
    assert_nothing_is_cut_off(browser);
}

pub fn the_page_is_small_and_needs_no_script(browser: &mut Browser) {
    let mut run = Run::new();
    run.point("one", None, &USUAL, 3);
    let page = run.page();
    assert!(page.len() < 100_000, "{}", page.len());
    let (bare, _) = page.split_once("<script").unwrap();
    browser.show(bare, DESKTOP);
    assert!(browser.texts("figure:first-child .value")[1].starts_with("2.0x"));
    assert_eq!(browser.texts(".save"), [""; 0]);
    browser.emulate("screen", "dark");
    assert_eq!(
        browser.eval("getComputedStyle(all('table')[0]).backgroundColor"),
        "rgb(24, 29, 35)"
    );
}

pub fn long_and_hostile_labels_stay_whole_and_stay_text(browser: &mut Browser) {
    let long = "uring:sqpoll=on:direct=off:taskrun=coop@/home/someone/builds/ioduel-2026/target/release/ioduel";
    let labels = [
        "</script><img><!--",
        "<b>&lt;%{x}$a$\"'",
        "constructor",
        long,
    ];
    let mut run = Run::new();
    run.point(
        "one",
        None,
        &labels.map(|label| (label, "epoll", label.len() as f64)),
        3,
    );
    run.results["scenario"]["question"] = json!(labels[0]);
    run.results["points"][0]["description"] = json!([labels[1]]);
    run.results["command"] = json!(["ioduel", "compare", "--models", labels[0]]);
    run.cells()[0]["profile"] = json!({"samples": 9, "stacks": {"main;</script><img>]]>": 9}});
    browser.show(&run.page(), PHONE);
    assert_eq!(browser.eval("all('img, main a').length"), 0);
    assert_eq!(browser.texts("h1"), [labels[0]]);
    let (drawn, saved) = (
        browser.texts(".name"),
        browser.saved_words("#answer figure"),
    );
    for label in labels {
        assert!(
            drawn.iter().any(|name| name == label) && saved.contains(label),
            "{label}: {drawn:?} {saved}"
        );
    }
    browser.unfold("details");
    assert!(browser.text("#command").contains(labels[0]));
    assert!(browser.text(".frames").contains("</script><img>]]>"));
    assert_nothing_is_cut_off(browser);
}

pub fn failed_and_unavailable_entries_are_named_with_their_cause(browser: &mut Browser) {
    let mut run = Run::new();
    run.point("one", None, &USUAL[..3], 3);
    // It is the baseline that fails, so another entry stands in.
    run.cells()[0]["rounds"] = json!([]);
    run.cells()[0]["failure"] = json!("it fell over");
    run.push(
        "unavailable",
        json!({"model": "monoio", "reason": "io_uring is switched off"}),
    );
    browser.show(&run.page(), DESKTOP);
    assert_eq!(
        browser.texts("figure:first-child .name"),
        ["tokio-uring", "glommio", "tokio", "monoio"]
    );
    let verdicts = browser.texts("figure:first-child .value");
    assert!(
        verdicts[0].ends_with("k/s") && verdicts[1].starts_with("-2"),
        "{verdicts:?}"
    );
    assert_eq!(verdicts[2..], ["failed", "unavailable"]);
    let answer = browser.text("#answer");
    assert!(answer.contains("it fell over") && answer.contains("io_uring is switched off"));
}

pub fn a_real_runs_page_holds_its_gate_and_a_scenario_that_runs(browser: &mut Browser) {
    let folder = TempDir::new().unwrap();
    let compare = |words: &str| {
        let mut command = ioduel();
        command.current_dir(&folder).arg("compare");
        command.args(words.split(' ')).output().unwrap()
    };
    // One round gives no interval, so the gate's verdict does not depend on the machine.
    let first =
        compare("--models epoll,poll -c 3 -d 50ms --warmup 10ms --rounds 1 --fail-over 5 --out a");
    assert_eq!(first.status.code(), Some(4), "{first:?}");
    let read = |file| fs::read_to_string(folder.path().join(file)).unwrap();
    browser.show(&read("a/report.html"), DESKTOP);
    assert!(browser.text("#gate.cannot-tell").starts_with("CANNOT TELL"));
    browser.unfold("#run");
    let scenario = browser.text("#scenario");
    fs::write(folder.path().join("again.toml"), &scenario).unwrap();
    let second = compare("again.toml --out b");
    assert_eq!(second.status.code(), Some(4), "{second:?}");
    let [a, b] = ["a/results.json", "b/results.json"]
        .map(|file| serde_json::from_str::<serde_json::Value>(&read(file)).unwrap());
    assert_eq!(
        (&a["seed"], &a["points"][0]["point"]),
        (&b["seed"], &b["points"][0]["point"])
    );
}

pub fn a_latency_target_says_why_a_percentile_can_exceed_it() {
    let mut run = Run::new();
    run.point("mix", Some(1000), &USUAL[..2], 3);
    let point = &mut run.results["points"][0];
    point["slo"] = json!({"percentile": "p99", "limit": "2ms"});
    (point["metric"], point["offered_rate"]) = (json!("slo_rate"), json!(null));
    for cell in run.cells() {
        for round in cell["rounds"].as_array_mut().unwrap() {
            round["slo"] = json!({"rate": 1000.0, "load_limited": false});
            round["histograms"]["groups"] =
                json!({"browse": runs::times(50.0), "checkout": runs::times(5000.0)});
        }
    }
    let page = run.page();
    for words in [
        "&quot;browse&quot;",
        "&quot;checkout&quot;",
        "The search leaves out the turns",
    ] {
        assert!(page.contains(words), "{words}");
    }
}

pub fn a_run_with_no_figures_still_makes_a_page() {
    for emptied in ["cells", "points"] {
        let mut run = Run::new();
        run.point("one", None, &USUAL[..2], 2);
        run.results[emptied] = json!([]);
        let page = run.page();
        assert!(page.contains("Repeat it") && !page.contains("<figure"));
    }
}
