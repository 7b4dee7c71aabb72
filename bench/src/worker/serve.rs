//! A worker's life: it reads orders and answers each with one line, `{"Ok": ...}` or `{"Err": "why"}`.

use std::io::Write;
use std::sync::mpsc;

use anyhow::Result;

use super::identity::{GREETING, identity};
use super::orders::Envelope;
use super::resources::Resources;
use super::wire::{LineChannel, SILENCE};
use super::{guard, scratch};

pub fn run(identify: bool) -> Result<()> {
    // Ctrl-C reaches the whole foreground group. The coordinator decides, and hangs up on us.
    guard::survive_signals()?;
    writeln!(
        std::io::stdout(),
        "{GREETING}{}",
        if identify { identity()? } else { String::new() }
    )?;
    let (wire, (orders, queue)) = (
        LineChannel::new(std::io::stdin(), std::io::stdout()),
        mpsc::channel::<String>(),
    );
    let replies = wire.sender();
    // Orders run on a thread of their own, so that a hangup is seen in the middle of a long turn.
    std::thread::spawn(move || {
        let mut held = Resources::default();
        for line in queue {
            let mut obey = || serde_json::from_str::<Envelope>(&line)?.obey(&mut held);
            let reply = std::panic::catch_unwind(std::panic::AssertUnwindSafe(&mut obey));
            let reply = reply
                .unwrap_or_else(|_| Err(anyhow::anyhow!("the worker panicked")))
                .map_err(|error| format!("{error:#}"));
            let _ = replies.send(serde_json::json!(reply).to_string());
        }
    });
    while let Ok(line) = wire.receive(SILENCE) {
        if !line.is_empty() {
            orders.send(line)?;
        }
    }
    scratch::remove_all();
    Ok(())
}
