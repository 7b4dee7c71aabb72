//! What the suites of the `ioduel` program share: the program itself, and all of [`base`].

#![allow(dead_code, reason = "each suite uses a part of this module")]

mod base;

use std::process::Command;

pub use base::*;

pub fn ioduel() -> Command {
    tethered(env!("CARGO_BIN_EXE_ioduel"))
}

/// `ioduel serve MODEL` on a free loopback port.
pub fn serve(model: &str, args: &[&str]) -> Command {
    let mut command = ioduel();
    command.args(["serve", model, "--listen", "127.0.0.1:0"]);
    command.args(args);
    command
}

impl Server {
    pub fn start(model: &str, args: &[&str]) -> Server {
        Server::spawn(&mut serve(model, args))
    }
}
