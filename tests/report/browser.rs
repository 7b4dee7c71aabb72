//! Headless Chromium, driven over its debugging pipe.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{PATIENCE, wait_until};

pub struct Browser {
    child: Child,
    messages: Receiver<Value>,
    session: Option<Value>,
    calls: u64,
    /// Script errors, refused loads, and requests for anything but the page.
    complaints: Vec<Value>,
    pub folder: TempDir,
}

impl Browser {
    pub fn open(page: &Path, width: u32) -> Self {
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
        let screen =
            json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        browser.call("Emulation.setDeviceMetricsOverride", screen);
        browser.call(
            "Page.navigate",
            json!({"url": format!("file://{}", page.display())}),
        );
        browser.until("location.protocol == 'file:' && document.readyState == 'complete'");
        browser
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
            let mut message = self.messages.recv_timeout(PATIENCE * 3).expect(method);
            if message["id"] == self.calls {
                assert!(message["error"].is_null(), "{method}: {message}");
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

    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        serde_json::from_value(
            self.eval(&format!("all({selector:?}).map(node => node.textContent)")),
        )
        .unwrap()
    }

    /// Moves the mouse to the middle of an element, and clicks if asked to.
    pub fn point_at(&mut self, selector: &str, click: bool) {
        let place = self.eval(&format!(
            "{{ const node = all({selector:?})[0]; node.scrollIntoView({{block: 'center'}});
                const box = node.getBoundingClientRect(); return [box.x + box.width / 2, box.y + box.height / 2] }}"
        ));
        for kind in &["mouseMoved", "mousePressed", "mouseReleased"][..if click { 3 } else { 1 }] {
            let button = if *kind == "mouseMoved" {
                "none"
            } else {
                "left"
            };
            let event = json!({"type": kind, "x": place[0], "y": place[1], "button": button, "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event);
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        let _ = self.child.wait();
    }
}
