//! The servers that the entries call.

use ioduel_common::protocol::UNNAMED_UPSTREAM;

use super::settings::Settings;

/// The built-in routes on the `epoll` loop, whatever handler the entries have.
const BUILT_IN: &str = r#"exec "$IODUEL" upstream --listen "$HOST:$PORT" --workers "$WORKERS" --idle-timeout 24h --upload-memory 1024GiB ${ROOT:+--root "$ROOT"}"#;

/// An upstream's name, and the shell command that starts it.
#[derive(Clone, Debug, PartialEq)]
pub struct UpstreamSpec {
    pub name: String,
    pub command: String,
    /// Whether the built-in routes call it, in which case it has started only once it answers HTTP.
    pub speaks_http: bool,
}

/// The upstreams that were given. If the built-in routes make calls (`are_called`) and no upstream
/// is given for those, the built-in one is added.
pub fn upstreams(settings: &Settings, are_called: bool) -> Result<Vec<UpstreamSpec>, String> {
    let mut upstreams: Vec<UpstreamSpec> = Vec::new();
    for text in settings.upstream.iter().flatten() {
        let is_name = |name: &str| {
            let plain = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
            !name.is_empty() && name.chars().all(plain)
        };
        let named = text.split_once('=').filter(|(name, _)| is_name(name));
        let (name, command) = named.unwrap_or((UNNAMED_UPSTREAM, text));
        if command.trim().is_empty() {
            return Err(format!("--upstream takes [NAME=]COMMAND, not `{text}`"));
        }
        if upstreams.iter().any(|other| other.name == name) {
            return Err(format!(
                "two upstreams are called `{name}`; name them, as in --upstream 'cache=COMMAND'"
            ));
        }
        upstreams.push(UpstreamSpec::new(name, command));
    }
    if are_called {
        let unnamed = |upstream: &UpstreamSpec| upstream.name == UNNAMED_UPSTREAM;
        if !upstreams.iter().any(unnamed) {
            upstreams.push(UpstreamSpec::new(UNNAMED_UPSTREAM, BUILT_IN));
        }
        (upstreams.iter_mut()).for_each(|upstream| upstream.speaks_http = unnamed(upstream));
    }
    Ok(upstreams)
}

impl UpstreamSpec {
    fn new(name: &str, command: &str) -> Self {
        Self {
            name: name.to_owned(),
            command: command.to_owned(),
            speaks_http: false,
        }
    }
}
