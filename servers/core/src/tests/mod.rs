//! Every kind of task on a fake loop, whose transfers, errors and order of completion come from a seed.

mod blocks;
mod calls;
mod driver;
mod log;
mod sessions;
mod waits;

use clap::Parser;
use ioduel_common::protocol::Specimen;

use crate::args::ServeArgs;
use crate::model_info::{Ability, Family, ModelInfo};
use crate::options::{Choice, Options};
use crate::server::Server;

/// A server with one worker and every ability. `flags` may begin with an option of its model.
fn server(flags: &str) -> &'static Server {
    server_with(flags, |_| {})
}

fn server_with(flags: &str, change: impl FnOnce(&mut ServeArgs)) -> &'static Server {
    #[derive(Parser)]
    struct Program {
        option: Option<String>,
        #[command(flatten)]
        args: ServeArgs,
    }
    let Program { option, mut args } =
        Program::parse_from(format!("serve {flags} --workers 1").split_whitespace());
    change(&mut args);
    let model = ModelInfo {
        family: Family::Readiness,
        abilities: &[
            Ability::Files,
            Ability::Calls,
            Ability::Log,
            Ability::Blocks,
        ],
        has_processes: false,
    };
    let options = Options::parse(&[Choice::COMMIT], option.as_deref().into_iter());
    Server::new(&args, model, options.unwrap(), &Specimen).unwrap()
}

fn get(path: &str) -> Vec<u8> {
    format!("GET {path} HTTP/1.1\r\nHost: a\r\n\r\n").into()
}

fn post(path: &str, body: &[u8]) -> Vec<u8> {
    let head = format!(
        "POST {path} HTTP/1.1\r\nHost: a\r\nContent-Length: {}\r\n\r\n",
        body.len()
    );
    [head.as_bytes(), body].concat()
}
