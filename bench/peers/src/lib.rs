//! The routes that `compare peers` asks for, with the bytes that ioduel's own servers send.

pub mod bare;
pub mod buffers;

use std::borrow::Cow;
use std::sync::LazyLock;
use std::{env, fs};

pub fn address() -> String {
    format!(
        "{}:{}",
        env::var("HOST").expect("HOST is set"),
        env::var("PORT").expect("PORT is set")
    )
}

/// A content type and a body. A file is opened and read for each request.
pub fn route(path: &str) -> Option<(&'static str, Cow<'static, [u8]>)> {
    static BLOCK: LazyLock<Vec<u8>> =
        LazyLock::new(|| fs::read("target/www/bytes/1048576").expect("`run` saves it"));
    static ROOT: LazyLock<String> = LazyLock::new(|| env::var("ROOT").expect("ROOT is set"));
    if path == "/plaintext" {
        return Some(("text/plain", Cow::Borrowed(b"Hello, World!")));
    }
    let body = match path.strip_prefix("/bytes/") {
        Some(length) => Cow::Borrowed(BLOCK.get(..length.parse().ok()?)?),
        None => {
            let file = path
                .strip_prefix("/files/")
                .filter(|file| !file.contains(".."))?;
            Cow::Owned(fs::read(format!("{}/{file}", *ROOT)).ok()?)
        }
    };
    Some(("application/octet-stream", body))
}
