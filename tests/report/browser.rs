//! Headless Chromium, driven over its debugging pipe.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{PATIENCE, wait_until};

pub const PHONE: [u32; 2] = [390, 844];
pub const DESKTOP: [u32; 2] = [1280, 800];

pub struct Browser {
    child: Child,
    messages: Receiver<Value>,
    session: Option<Value>,
    calls: u64,
    /// Script errors, refused loads, and requests for anything but the page.
    complaints: Vec<Value>,
    folder: TempDir,
}

impl Browser {
    pub fn start() -> Self {
        let folder = TempDir::new().unwrap();
        // Chromium reads commands from descriptor 3 and answers on 4. It ends when they close.
        let mut child = Command::new("sh")
            .args(["-c", r#"exec chromium "$@" 3<&0 4>&1 >/dev/null"#, "sh"])
            .args([
                "--headless",
                "--disable-gpu",
                "--disable-quic",
                "--no-first-run",
            ])
            .args([
                "--disable-background-networking",
                "--disable-component-update",
            ])
            .args(["--disable-sync", "--remote-debugging-pipe"])
            .arg(format!(
                "--user-data-dir={}/profile",
                folder.path().display()
            ))
            .args(
                rustix::process::geteuid()
                    .is_root()
                    .then_some("--no-sandbox"),
            )
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let (output, (sender, messages)) = (
            BufReader::new(child.stdout.take().unwrap()),
            mpsc::channel(),
        );
        thread::spawn(move || {
            output.split(0).try_for_each(|message| {
                sender
                    .send(serde_json::from_slice(&message.ok()?).ok()?)
                    .ok()
            })
        });
        let downloads = json!({"behavior": "allow", "downloadPath": folder.path()});
        let mut browser = Self {
            child,
            messages,
            session: None,
            calls: 0,
            complaints: Vec::new(),
            folder,
        };
        browser.call("Browser.setDownloadBehavior", downloads);
        let mut target = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        target["flatten"] = json!(true);
        browser.session = Some(browser.call("Target.attachToTarget", target)["sessionId"].take());
        for domain in ["Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser
    }

    /// Opens a page, in light colours. A phone has a touch screen and no mouse.
    pub fn show(&mut self, page: &str, screen @ [width, height]: [u32; 2]) {
        let file = self.folder.path().join(format!("{}.html", self.calls));
        fs::write(&file, page).unwrap();
        self.complaints.clear();
        self.emulate("screen", "light");
        let metrics = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": screen == PHONE});
        self.call("Emulation.setDeviceMetricsOverride", metrics);
        self.call(
            "Emulation.setTouchEmulationEnabled",
            json!({"enabled": screen == PHONE}),
        );
        let url = json!(format!("file://{}", file.display()));
        self.call("Page.navigate", json!({"url": url}));
        self.until(&format!(
            "location.href == {url} && document.readyState == 'complete'"
        ));
    }

    /// `media` is `screen` or `print`, and `scheme` is `light` or `dark`.
    pub fn emulate(&mut self, media: &str, scheme: &str) {
        let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
        self.call(
            "Emulation.setEmulatedMedia",
            json!({"media": media, "features": features}),
        );
    }

    pub fn unfold(&mut self, selector: &str) {
        self.eval(&format!(
            "all({selector:?}).forEach(details => details.open = true)"
        ));
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut call = json!({"id": self.calls, "method": method, "params": params});
        if let Some(session) = &self.session {
            call["sessionId"] = session.clone();
        }
        let input = self.child.stdin.as_mut().unwrap();
        input.write_all(format!("{call}\0").as_bytes()).unwrap();
        loop {
            let mut message = (self.messages.recv_timeout(PATIENCE * 3))
                .unwrap_or_else(|_| panic!("no answer to {call}, with {:?}", self.complaints));
            if message["id"] == self.calls {
                // A page that is being reloaded has no value yet.
                let is_reloading = message["error"]["message"]
                    .as_str()
                    .is_some_and(|text| text.contains("navigated"));
                assert!(
                    message["error"].is_null() || is_reloading,
                    "{method}: {message}"
                );
                return message["result"].take();
            }
            let params = &message["params"];
            let is_remote = params["request"]["url"]
                .as_str()
                .is_some_and(|url| url.starts_with("http"));
            if is_remote
                || message["method"] == "Runtime.exceptionThrown"
                || params["entry"]["level"] == "error"
            {
                self.complaints.push(message);
            }
        }
    }

    /// In the expression, `all(selector)` is an array of elements.
    pub fn eval(&mut self, expression: &str) -> Value {
        let expression =
            format!("(all => {expression})(selector => [...document.querySelectorAll(selector)])");
        let params = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        let mut outcome = self.call("Runtime.evaluate", params);
        assert!(outcome["exceptionDetails"].is_null(), "{outcome}");
        assert!(self.complaints.is_empty(), "{:?}", self.complaints);
        outcome["result"]["value"].take()
    }

    #[track_caller]
    pub fn until(&mut self, condition: &str) {
        wait_until(condition, || self.eval(condition) == true);
    }

    /// The text of each such element that is not hidden or folded away.
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let texts = format!(
            "all({selector:?}).filter(node => node.checkVisibility()).map(node => node.textContent.trim())"
        );
        serde_json::from_value(self.eval(&texts)).unwrap()
    }

    /// All the text in the elements, of which there must be some.
    #[track_caller]
    pub fn text(&mut self, selector: &str) -> String {
        let texts = self.texts(selector);
        assert!(!texts.is_empty(), "nothing is {selector}");
        texts.join("\n")
    }

    /// Presses a figure's button for `png` or `svg`, and returns the file.
    pub fn save(&mut self, figure: &str, format: &str) -> Vec<u8> {
        let name = self.eval(&format!("all({figure:?})[0].dataset.name"));
        self.click(&format!("{figure} button[value={format}]"));
        let file = self
            .folder
            .path()
            .join(format!("{}.{format}", name.as_str().unwrap()));
        let mut bytes = Vec::new();
        wait_until("the picture is saved", || {
            bytes = fs::read(&file).unwrap_or_default();
            bytes.trim_ascii_end().ends_with(b"</svg>") || bytes.ends_with(b"IEND\xae\x42\x60\x82")
        });
        fs::remove_file(file).unwrap();
        bytes
    }

    /// The words of a figure saved as SVG, which must be well formed and hold no markup of a user's.
    pub fn saved_words(&mut self, figure: &str) -> String {
        let svg = json!(String::from_utf8(self.save(figure, "svg")).unwrap());
        let words = self.eval(&format!(
            "{{ const svg = new DOMParser().parseFromString({svg}, 'image/svg+xml');
                if (svg.querySelector('parsererror, img, a, script, foreignObject')) throw svg.documentElement.outerHTML;
                return [...svg.querySelectorAll('text')].map(node => node.textContent).join('') }}"
        ));
        words.as_str().unwrap().to_owned()
    }

    /// Scrolls the first such element into view, and returns its middle.
    fn find(&mut self, selector: &str) -> [Value; 2] {
        let middle = self.eval(&format!(
            "{{ const node = all({selector:?})[0]; node.scrollIntoView({{block: 'center'}});
                const box = node.getBoundingClientRect(); return [box.x + box.width / 2, box.y + box.height / 2] }}"
        ));
        serde_json::from_value(middle).unwrap()
    }

    pub fn click(&mut self, selector: &str) {
        let [x, y] = self.find(selector);
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    /// The page may answer a moment after this returns.
    pub fn tap(&mut self, selector: &str) {
        let [x, y] = self.find(selector);
        for (kind, fingers) in [
            ("touchStart", json!([{"x": x, "y": y}])),
            ("touchEnd", json!([])),
        ] {
            self.call(
                "Input.dispatchTouchEvent",
                json!({"type": kind, "touchPoints": fingers}),
            );
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        let _ = self.child.wait();
    }
}
