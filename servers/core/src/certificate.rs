//! The server's certificate: the user's, or one made at the start.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use ioduel_tls::{Acceptor, Identity};

use crate::args::ServeArgs;

const MAX_FILE: u64 = 1 << 20;

/// The server's side of TLS, or `None` if it speaks plain HTTP.
pub(crate) fn acceptor(args: &ServeArgs) -> Result<Option<Acceptor>> {
    if let Some((certificate, key)) = args.cert.as_deref().zip(args.key.as_deref()) {
        let acceptor = Acceptor::new(&read("--cert", certificate)?, &read("--key", key)?);
        let files = || format!("--cert {} --key {}", certificate.display(), key.display());
        return acceptor.with_context(files).map(Some);
    }
    let made = || {
        let names = ["localhost".to_owned(), args.listen.ip().to_string()];
        let Identity { certificate, key } = Identity::generate(&names)?;
        Acceptor::new(certificate.as_bytes(), key.as_bytes())
    };
    args.tls.then(made).transpose()
}

fn read(flag: &str, path: &Path) -> Result<Vec<u8>> {
    let (mut bytes, path_text) = (Vec::new(), path.display());
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {flag} {path_text}"))?;
    ensure!(
        bytes.len() as u64 <= MAX_FILE,
        "{flag} {path_text} is larger than 1 MiB"
    );
    Ok(bytes)
}
