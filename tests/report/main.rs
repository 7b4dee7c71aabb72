//! The HTML report of real runs, in a real browser.

mod browser;
#[path = "../support/mod.rs"]
mod support;

use std::fs;
use std::path::PathBuf;

use libtest_mimic::Arguments;
use serde_json::{Value, json};
use tempfile::TempDir;

use browser::Browser;
use support::{ioduel, needs, trial, wait_until};

const HOSTILE: [&str; 3] = ["</script><img><!--", "<b>&lt;%{x}$a$\"'", "constructor"];

fn main() {
    let tests: [(&str, fn()); 4] = [
        (
            "a_plain_run_draws_its_own_parts_and_obeys_the_mouse",
            plain_run,
        ),
        ("a_sweep_folds_its_points_and_fits_a_phone", sweep),
        ("labels_stay_text", labels),
        ("odd_results_still_make_a_page", odd_results),
    ];
    let trials = tests.map(|(name, test)| needs(trial(name, test), &["chromium"]));
    libtest_mimic::run(&Arguments::from_args(), trials.into()).exit();
}

struct Run(TempDir);

impl Run {
    fn of(models: &str, flags: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let mut command = ioduel();
        command
            .args(["compare", "--warmup", "20ms", "--models", models])
            .args(flags.split(' '));
        let output = command.arg("--out").arg(folder.path()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        Self(folder)
    }

    fn page(&self) -> PathBuf {
        self.0.path().join("report.html")
    }

    fn results(&self) -> Value {
        serde_json::from_slice(&fs::read(self.0.path().join("results.json")).unwrap()).unwrap()
    }

    /// The page of the results after a change to them.
    fn redrawn(&self, change: impl FnOnce(&mut Value)) -> PathBuf {
        let (mut results, file) = (self.results(), self.0.path().join("changed.json"));
        change(&mut results);
        fs::write(&file, results.to_string()).unwrap();
        let output = ioduel()
            .arg("report")
            .arg(&file)
            .args(["--format", "html"])
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        let page = file.with_extension("html");
        fs::write(&page, output.stdout).unwrap();
        page
    }
}

/// System calls are left aside: not every machine lets them be counted.
fn sections(browser: &mut Browser) -> Value {
    browser
        .eval("all('section').map(section => section.id).filter(id => id != 'syscalls').join(' ')")
}

fn unfold(browser: &mut Browser) {
    browser.eval("all('main details').forEach(details => details.open = true)");
    browser.until("all('.plot').every(plot => plot.querySelector('.trace .point'))");
}

fn save(browser: &mut Browser, section: &str) -> String {
    let index = browser.eval(&format!(
        "all('figure').findIndex(figure => figure.closest('#{section}'))"
    ));
    browser.point_at(&format!("#{section} button"), true);
    let file = browser
        .folder
        .path()
        .join(format!("ioduel-{section}-{index}.svg"));
    wait_until("the chart is saved", || {
        fs::read_to_string(&file).is_ok_and(|svg| svg.trim_end().ends_with("</svg>"))
    });
    let svg = json!(fs::read_to_string(file).unwrap());
    let root = format!("new DOMParser().parseFromString({svg}, 'image/svg+xml').documentElement");
    assert_eq!(
        browser.eval(&format!(
            "{root}.querySelector('parsererror, img, a')?.outerHTML"
        )),
        Value::Null
    );
    browser
        .eval(&format!("{root}.textContent"))
        .as_str()
        .unwrap()
        .to_owned()
}

fn plain_run() {
    let run = Run::of("epoll,poll", "-c 4 -d 100ms --rounds 2");
    let browser = &mut Browser::open(&run.page(), 1100);
    assert_eq!(
        sections(browser),
        "findings table ratios latency cpu machine limits command"
    );
    unfold(browser);

    let results = run.results();
    let near = |drawn: Value, stored: &Value| {
        let share = drawn.as_f64().unwrap() / stored.as_f64().unwrap();
        assert!((share - 1.0).abs() < 0.01, "{drawn} is drawn for {stored}");
    };
    let (ratio, mark) = (
        &results["comparisons"][0]["ratio"],
        "all('#ratios .plot')[0].data[0]",
    );
    near(browser.eval(&format!("{mark}.x[0]")), &ratio["value"]);
    near(
        browser.eval(&format!("{mark}.x[0] + {mark}.error_x.array[0]")),
        &ratio["high"],
    );
    let cell = &results["cells"][0];
    let curve = format!(
        "all('#latency .plot')[0].data.find(trace => trace.name == {})",
        cell["model"]
    );
    near(
        browser.eval(&format!("{curve}.y[{curve}.x.indexOf(1)]")),
        &cell["latency_us"]["p90"],
    );
    let pieces = format!(
        "all('#cpu .plot')[0].data.filter(trace => trace.y[0].trim() == {})",
        cell["model"]
    );
    near(
        browser.eval(&format!(
            "{pieces}.reduce((sum, trace) => sum + trace.x[0], 0)"
        )),
        &cell["cpu_us_per_request"]["value"],
    );

    let saved = save(browser, "latency");
    for words in ["Latency by percentile", "epoll", "Closed loop", "Linux"] {
        assert!(saved.contains(words), "{words} is not in {saved}");
    }

    assert_eq!(browser.texts("#latency .scatterlayer .trace").len(), 2);
    browser.point_at("#latency .legendtoggle", true);
    browser.until(
        "all('#latency .scatterlayer .trace').length == 1 && all('#cpu .ytick').length == 1",
    );
    assert_eq!(browser.texts("#cpu .ytick")[0].trim(), "poll");
    browser.point_at("#entries summary", true);
    browser.point_at("#entries input", true);
    browser.until("all('#cpu .ytick').length == 2");

    for (scheme, paper) in [("dark", "#14181d"), ("light", "#ffffff")] {
        let features = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        browser.call("Emulation.setEmulatedMedia", features);
        browser.until(&format!(
            "all('.plot').every(plot => plot.layout.paper_bgcolor == '{paper}')"
        ));
    }
}

fn sweep() {
    let run = Run::of(
        "epoll,threads",
        "-c 4 -d 100ms --rounds 2 --sweep rate=2000,1000",
    );
    let page = run.redrawn(|results| {
        results["cells"][0]["rounds"][0]["replies_per_second"] = json!([7, 8, 9])
    });
    let browser = &mut Browser::open(&page, 360);
    assert_eq!(
        sections(browser),
        "findings table ratios latency offered sweeps seconds cpu machine limits command"
    );
    browser.until("all('#offered .scatterlayer .point').length == 8");
    assert_eq!(
        browser.eval("all('#offered .plot')[0].data[0].x"),
        json!([1000, 2000])
    );
    assert_eq!(browser.texts("details .plot svg").len(), 0);
    unfold(browser);
    assert_eq!(
        browser.eval("all('#seconds .plot')[0].data[0].y.slice(0, 4)"),
        json!([7, 8, 9, null])
    );
    browser.until("all('html')[0].scrollWidth <= all('html')[0].clientWidth");
    browser.until("all('.plot').every(plot => plot.layout.width == plot.clientWidth)");
}

fn labels() {
    let models = HOSTILE.map(|label| format!("{label}=epoll")).join(",");
    let run = Run::of(&models, "-c 4 -d 100ms --rounds 2");
    let page = run.redrawn(|results| {
        results["scenario"]["question"] = json!(HOSTILE[0]);
        results["points"][0]["title"] = json!(HOSTILE[1]);
        results["cells"][0]["profile"] =
            json!({"samples": 9, "stacks": {"main;</script><img>": 9}});
    });
    let browser = &mut Browser::open(&page, 1100);
    unfold(browser);
    assert_eq!(browser.texts("img, main a").len(), 0);
    assert_eq!(browser.texts(".question"), [HOSTILE[0]]);
    assert_eq!(browser.texts("#latency .legendtext"), HOSTILE);
    let rows = browser.texts("#cpu .ytick").concat();
    assert!(HOSTILE.iter().all(|label| rows.contains(label)), "{rows}");
    assert!(browser.texts("#command code")[0].contains(HOSTILE[0]));
    wait_until("a bar shows its label", || {
        browser.point_at("#cpu .barlayer .trace:last-child path", false);
        browser
            .texts("#cpu .hovertext")
            .concat()
            .contains(HOSTILE[2])
    });
    let saved = save(browser, "latency").replace('\u{2060}', "");
    assert!(HOSTILE.iter().all(|label| saved.contains(label)), "{saved}");
    browser.until("all('iframe')[0].src.startsWith('blob:')");
    assert!(save(browser, "profiles").contains("</script><img>"));
}

fn odd_results() {
    let run = Run::of("epoll,poll", "-c 4 -d 100ms --rounds 1");
    let failed = run.redrawn(|results| {
        results["cells"][0]["rounds"] = json!([]);
        results["cells"][0]["failure"] = json!("it fell over");
    });
    let browser = &mut Browser::open(&failed, 1100);
    unfold(browser);
    assert_eq!(
        sections(browser),
        "findings table latency cpu machine limits command"
    );
    assert!(browser.texts("#table li").concat().contains("it fell over"));

    let one_round = fs::read_to_string(run.page()).unwrap();
    assert!(one_round.contains("One round gives no interval"));
    for emptied in ["cells", "points"] {
        let page = fs::read_to_string(run.redrawn(|results| results[emptied] = json!([]))).unwrap();
        assert!(page.contains("Repeat it") && !page.contains("<figure"));
    }
}
