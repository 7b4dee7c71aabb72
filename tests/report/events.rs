//! A server's events, as a browser's `EventSource` reads them.

use serde_json::{Value, json};

use crate::browser::Browser;
use crate::support::{Server, wait_until};

const SUBSCRIBE_AND_PUBLISH: &str = "async bodies => {
    const source = new EventSource('/events'), heard = [];
    await new Promise(opened => source.onopen = opened);
    const all = new Promise(done => source.onmessage = ({data}) => heard.push(data) == bodies.length && done());
    for (const body of bodies) await fetch('/publish', {method: 'POST', body});
    await all;
    source.close();
    return heard;
}";

pub fn event_source_gets_each_body_as_it_was_published(browser: &mut Browser) {
    let bodies = json!([
        "one",
        " two\nlines",
        "é 🍵",
        "data: x\n\nid: 7",
        "x".repeat(100_000)
    ]);
    for model in ["epoll", "uring", "tokio"] {
        let server = Server::start(model, &[]);
        let page = server.url("/");
        browser.call("Page.navigate", json!({"url": page}));
        wait_until("the page is open", || run(browser, "location.href") == page);
        let heard = run(browser, &format!("({SUBSCRIBE_AND_PUBLISH})({bodies})"));
        assert_eq!(heard, bodies, "{model}");
    }
    // So that what the network still reports is not held against the next page.
    browser.call("Page.navigate", json!({"url": "about:blank"}));
    wait_until("the page is gone", || {
        run(browser, "location.href") == "about:blank"
    });
}

/// Unlike [`Browser::eval`], it lets the page use the network.
fn run(browser: &mut Browser, expression: &str) -> Value {
    let params = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
    browser.call("Runtime.evaluate", params)["result"]["value"].take()
}
