//! What the page holds, and that all of it can be seen.

use std::fs;

use serde_json::json;
use tempfile::TempDir;

use crate::browser::{Browser, DESKTOP, PHONE};
use crate::runs::{self, Run, USUAL};
use crate::support::ioduel;

/// Whatever scrolls sideways, leaves the page, or is a chart's text outside its chart.
const CUT_OFF: &str = "{
    const box = node => node.getBoundingClientRect();
    const leaves = (node, frame) => box(node).left < box(frame).left - 1 || box(node).right > box(frame).right + 1
        || box(node).top < box(frame).top - 4 || box(node).bottom > box(frame).bottom + 4;
    const seen = selector => all(selector).filter(node => node.checkVisibility() && box(node).width > 0);
    return [
        ...seen('body, .table, pre, figure').filter(node => node.scrollWidth > node.clientWidth + 1),
        ...seen('main :is(table, figure, p, li)').filter(node => leaves(node, document.body)),
        ...seen('.plot text').filter(node => leaves(node, node.closest('.plot'))),
    ].map(node => node.tagName + ' ' + node.textContent.slice(0, 80))
}";

/// On the screen, and then as the browser prints it on A4.
fn assert_nothing_is_cut_off(browser: &mut Browser) {
    assert_eq!(browser.eval(CUT_OFF), json!([]));
    browser.eval(&format!(
        "addEventListener('beforeprint', () => window.printed = {{
            cut: (() => {CUT_OFF})(), fits: document.body.offsetWidth <= (210 - 2 * 12) / 25.4 * 96,
            facts: all('.facts').every(table => table.checkVisibility()) }})"
    ));
    let a4 = json!({"paperWidth": 8.27, "paperHeight": 11.69, "pageRanges": "1"});
    browser.call("Page.printToPDF", a4);
    let whole = json!({"cut": [], "fits": true, "facts": true});
    assert_eq!(browser.eval("window.printed"), whole);
    browser.until("!document.documentElement.matches('.printing')");
}

pub fn the_first_screen_of_a_phone_has_the_answer_and_nothing_is_cut_off(browser: &mut Browser) {
    let mut run = Run::new();
    let question = "Which way of waiting for I/O serves the most, and which answers soonest?";
    run.results["scenario"]["question"] = json!(question);
    run.point("plaintext", None, &USUAL, 6);
    browser.show(&run.page(), PHONE);
    let on_screen = "all('h1, .method, .lead, .first .plot')
        .map(node => node.getBoundingClientRect().bottom <= innerHeight)";
    assert_eq!(browser.eval(on_screen), json!([true, true, true, true]));
    assert!(browser.text(".method").contains("HTTP servers"));
    assert!(browser.text(".lead").contains("uring"));
    let ranking = "uring epoll monoio tokio compio tokio-uring glommio";
    let words = browser.texts(".first .annotation-text");
    let rows = words.as_chunks().0.iter();
    let (names, rest): (Vec<_>, Vec<_>) = rows
        .map(|[name, change, what]| (name.as_str(), (change, what)))
        .unzip();
    assert_eq!(names.join(" "), ranking);
    let (change, what) = rest[0];
    assert!(change.starts_with("100% better ("), "{change}");
    assert!(what.contains("io_uring"), "{what}");
    assert!(rest[4].0.starts_with("within") && rest[6].0.contains("worse"));

    let columns = browser.texts("#table thead th");
    assert!(columns.iter().filter(|name| **name == columns[0]).count() > 1);
    assert!(
        columns.iter().any(|name| name.contains("errors")),
        "{columns:?}"
    );
    browser.unfold("#machine details");
    assert!(browser.text(".facts").contains("BHI: Not affected"));
    assert_nothing_is_cut_off(browser);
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
    run.results["points"][0]["title"] = json!(labels[1]);
    run.results["command"] = json!(["ioduel", "compare", "--models", labels[0]]);
    run.cells()[0]["profile"] = json!({"samples": 9, "stacks": {"main;</script><img>]]>": 9}});
    browser.show(&run.page(), PHONE);
    assert_eq!(browser.texts("img, section a").len(), 0);
    assert_eq!(browser.texts("h1"), [labels[0]]);
    assert!(browser.text("#repeat code").contains(labels[0]));
    assert_eq!(browser.texts("#latency .legendtext"), labels);
    let hovered = browser.hover("#costs .point path", "user");
    assert_eq!(
        Vec::from_iter(hovered.iter().map(|[label, _]| label)),
        labels
    );
    let tip = "all('#tip')[0].getBoundingClientRect().right <= innerWidth";
    assert_eq!(browser.eval(tip), true);
    let (drawn, saved) = (
        browser.text(".first .plot"),
        browser.saved_words(".first figure"),
    );
    for label in labels {
        assert!(
            drawn.contains(label) && saved.contains(label),
            "{label}: {drawn} {saved}"
        );
    }
    assert_nothing_is_cut_off(browser);
    browser.unfold("#profiles details");
    assert!(browser.saved_words(".flame").contains("</script><img>]]>"));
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
    let words = browser.texts(".first .annotation-text");
    let beside = |label: &str| &words[words.iter().position(|word| word == label).unwrap() + 1];
    assert_eq!(
        [beside("tokio"), beside("monoio")],
        ["failed", "unavailable"]
    );
    assert!(beside("tokio-uring").starts_with("baseline") && beside("glommio").contains("worse"));
    assert_eq!(browser.texts(".first .point").len(), 2);
    assert!(browser.text("#table").contains("it fell over"));
    assert!(browser.text("#limits").contains("io_uring is switched off"));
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

pub fn a_latency_target_names_the_requests_that_miss_it() {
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
    let latency = page
        .split("<section")
        .find(|section| section.starts_with(" id=\"latency"));
    let (_, sentence) = latency.unwrap().split_once("<p>").expect("a sentence");
    let (sentence, _) = sentence.split_once("</p>").unwrap();
    assert!(
        sentence.contains("checkout") && !sentence.contains("browse"),
        "{sentence}"
    );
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
