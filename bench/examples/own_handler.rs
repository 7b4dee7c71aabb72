//! Which runtime for my code? This program is `ioduel` with a handler of your own behind every model.
//!
//!     cargo run --release --example own_handler -- compare --path '/price?items=40'
//!     cargo run --release --example own_handler -- serve monoio

use std::process::ExitCode;
use std::time::Duration;

use ioduel::{Request, Response};

fn shop(request: &Request<'_>) -> Response {
    let items = request
        .query
        .strip_prefix("items=")
        .and_then(|count| count.parse::<u16>().ok());
    match (request.path, items) {
        ("/price", Some(items)) => {
            let cents: Vec<u32> = (1..=u32::from(items))
                .map(|item| 100 + item * 37 % 900)
                .collect();
            let quote = serde_json::json!({ "total": cents.iter().sum::<u32>(), "cents": cents });
            Response::new("application/json", quote.to_string())
        }
        // A handler must not block. This waits on the model's own timer; gateway.rs calls real servers.
        ("/stock", _) => Response::new("text/plain", "in stock\n").after(Duration::from_millis(2)),
        _ => Response::new("text/plain", "try /price?items=3 or /stock\n").status(404),
    }
}

fn main() -> ExitCode {
    ioduel::main(&shop)
}
