//! `ioduel load`: the generator alone, against any HTTP/1.x server.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{process, thread};

use anyhow::{Context, Result, anyhow, bail, ensure};
use ioduel_results::{Measurement, Tls};
use ioduel_sys::console::print;
use ioduel_sys::units::{Span, Usage};
use ioduel_tls::{CertificateError, Connector, Offer, Trust};
use serde::Serialize;

use super::target::Target;
use super::{Engine, Flags, Generator, Request, Spec, Turn, progress, require, summary};

/// With more connections than this, one source address runs short of ports.
const MANY_CONNECTIONS: usize = 10_000;
const MAX_CACERT: u64 = 4 << 20;

#[derive(clap::Args, Debug)]
#[group(skip)]
pub struct Args {
    /// What to request, such as localhost:8080/plaintext or https://localhost:8443/
    pub url: String,

    #[command(flatten)]
    pub flags: Flags,

    /// Run the same load this long before measuring [default: none]
    #[arg(long, value_name = "DURATION")]
    pub warmup: Option<Span>,

    /// For https://, trust the certificates in this PEM file [default: the system's roots]
    #[arg(long, value_name = "FILE")]
    pub cacert: Option<PathBuf>,

    /// For https://, accept any certificate
    #[arg(short = 'k', long, conflicts_with = "cacert")]
    pub insecure: bool,

    /// For https://, the name to send and to expect in the certificate [default: the Host header's, or the URL's]
    #[arg(long, value_name = "NAME")]
    pub server_name: Option<String>,

    /// Accepted for wrk's sake; latency is always shown
    #[arg(long, short = 'L')]
    pub latency: bool,

    /// Also write the measurement as JSON; with -, write it to stdout in place of the summary
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
}

/// What `--json` writes.
#[derive(Serialize)]
struct Output<'a> {
    engine: Engine,
    tls: Option<&'a Tls>,
    #[serde(flatten)]
    measurement: &'a Measurement,
}

pub fn run(args: Args) -> Result<()> {
    let Args {
        url,
        flags,
        warmup,
        cacert,
        insecure,
        server_name,
        latency: _,
        json,
    } = args;
    let target = Target::parse(&url)?;
    let mut spec = spec(&flags, &target)?;
    let name = tls_name(server_name, &spec.mix[0], &target)?;
    spec.tls = offer(&flags, name, cacert.as_deref(), insecure)?;
    let json_to_stdout = json.as_deref() == Some(Path::new("-"));
    let json_file = json.filter(|_| !json_to_stdout);
    json_file.as_deref().map_or(Ok(()), check_writable)?;

    let (mut generator, tls) = connect(&mut spec, &target.addresses()?)?;
    let turn = Turn::from_flags(&flags);
    let replies = generator.live_replies();
    if let Some(warmup) = warmup.filter(|warmup| warmup.0 > Duration::ZERO) {
        let turn = Turn {
            duration: Some(warmup.0),
            requests: None,
            ..turn.clone()
        };
        progress::show_during("warming up", &turn, &replies, || generator.turn(&turn))?;
        generator.take(0);
    }
    let totals = progress::show_during("measuring", &turn, &replies, || generator.turn(&turn))?;
    let (engine, measurement) = (generator.engine(), &Measurement::from(generator.take(0)));
    drop(generator);

    let json = serde_json::to_string_pretty(&Output {
        engine,
        tls: tls.as_ref(),
        measurement,
    })? + "\n";
    let printed = if json_to_stdout {
        print(&json)
    } else {
        print(summary::text(
            &spec,
            &turn,
            engine,
            tls.as_ref(),
            measurement,
        ))
    };
    let mut warnings = summary::warnings(&spec, &turn, measurement);
    warnings.extend(totals.stray_line_ends.then(|| "the server sends a line end after a reply, outside its stated length; it was passed over".to_owned()));
    for warning in warnings {
        let _ = writeln!(io::stderr(), "warning: {warning}");
    }
    if let Some(path) = json_file {
        fs::write(&path, json).with_context(|| format!("cannot write {}", path.display()))?;
    }
    printed.context("cannot write the results")?;
    let tally = &measurement.tally;
    ensure!(
        tally.requests > 0,
        "no reply from {} (errors: {})",
        spec.address,
        summary::counts(&tally.errors)
    );
    Ok(())
}

/// Checks every flag. The address is filled in later, so that mistakes come before lookups.
fn spec(flags: &Flags, target: &Target) -> Result<Spec> {
    require!(
        flags.arrivals.is_none() || flags.rate.is_some(),
        "--arrivals needs --rate"
    );
    require!(
        flags.use_idle.is_none() || flags.idle.is_some(),
        "--use-idle needs --idle"
    );
    require!(
        flags.hot_connections.is_none() || flags.rate.is_some(),
        "--hot-connections needs a --rate: at full load, every connection is busy"
    );
    let mut request = Request::from_flags(flags, target.path())?;
    if !request.mentions("authorization") {
        request.headers.extend(target.authorization());
    }
    let churns = request.closes() || flags.requests_per_connection.is_some();
    let mut spec = Spec::new(
        flags,
        ([127, 0, 0, 1], 0).into(),
        target.host(),
        vec![request],
    )?;
    if churns || spec.connect_only || spec.sockets() > MANY_CONNECTIONS {
        spec.source_block = Some((process::id() % 254 + 1) as u8);
    }
    // Spinning on every core would starve a server on this machine.
    spec.spin = thread::available_parallelism().is_ok_and(|cores| cores.get() > spec.threads);
    Ok(spec)
}

/// The name that is sent in the handshake and that the certificate must have; `None` for plain HTTP.
fn tls_name(given: Option<String>, request: &Request, target: &Target) -> Result<Option<String>> {
    if !target.is_https() {
        require!(given.is_none(), "--server-name needs an https:// URL");
        return Ok(None);
    }
    let from_header = request
        .values("host")
        .next()
        .and_then(|host| Target::parse(host).ok());
    Ok(given.or_else(|| Some(from_header.as_ref().unwrap_or(target).name().to_owned())))
}

/// The TLS settings for the server of this `name`. For plain HTTP there are none, and `--cacert`
/// and `--insecure` are ignored, as curl does.
fn offer(
    flags: &Flags,
    name: Option<String>,
    cacert: Option<&Path>,
    insecure: bool,
) -> Result<Option<Offer>> {
    let resume = flags.tls_resume.unwrap_or(false);
    let Some(name) = name else {
        require!(!resume, "--tls-resume needs an https:// URL");
        return Ok(None);
    };
    ioduel_tls::check_available()?;
    let mut offer = Offer {
        name,
        trust: Trust::Anyone,
        resume,
        one_cipher: false,
    };
    Connector::new(&offer, 0).map_err(|error| Usage(error.to_string()))?;
    if !insecure {
        offer.trust = Trust::System;
    }
    if let Some(path) = cacert {
        let mut pem = Vec::new();
        let usable =
            File::open(path).and_then(|file| file.take(MAX_CACERT + 1).read_to_end(&mut pem));
        let usable = usable.map_err(Into::into).and_then(|length| {
            ensure!(length as u64 <= MAX_CACERT, "it is larger than 4 MiB");
            offer.trust = Trust::Only(String::from_utf8_lossy(&pem).into_owned());
            Connector::new(&offer, 0)
        });
        usable.map_err(|error| Usage(format!("--cacert {}: {error:#}", path.display())))?;
    }
    Ok(Some(offer))
}

/// Connects to the first address that takes connections.
fn connect(spec: &mut Spec, addresses: &[SocketAddr]) -> Result<(Generator, Option<Tls>)> {
    let mut first_error = None;
    for &address in addresses {
        spec.address = address;
        let mut generator = Generator::new(spec.clone())?;
        match generator.connect() {
            Ok(tls) => return Ok((generator, tls)),
            Err(error) if error.is::<CertificateError>() => {
                bail!(
                    "{error:#}\n--cacert FILE says whom to trust, --server-name which name to expect, and --insecure accepts any certificate"
                )
            }
            // The server was there, and its TLS is what failed.
            Err(error) if !error.is::<io::Error>() => return Err(error),
            Err(error) => _ = first_error.get_or_insert(error),
        }
    }
    Err(first_error.unwrap_or_else(|| anyhow!("{} has no address", spec.host)))
}

/// Checks that `path` can be written. In case the run fails, this leaves an earlier file as it is,
/// and creates no empty one.
fn check_writable(path: &Path) -> Result<()> {
    require!(
        !path.to_string_lossy().trim_start().starts_with(['{', '[']),
        "--json names a file for the results, unlike curl's. To send JSON, give --body TEXT and -H 'Content-Type: application/json'"
    );
    let opened = match File::create_new(path) {
        Ok(_) => fs::remove_file(path),
        // Opening a FIFO would wait for its reader, and closing it would end the reading.
        Err(_) if path.exists() && !path.is_dir() => {
            rustix::fs::access(path, rustix::fs::Access::WRITE_OK).map_err(io::Error::from)
        }
        Err(_) => File::options()
            .append(true)
            .create(true)
            .open(path)
            .map(drop),
    };
    Ok(
        opened
            .map_err(|error| Usage(format!("cannot write --json {}: {error}", path.display())))?,
    )
}
