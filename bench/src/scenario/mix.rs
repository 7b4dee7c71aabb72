//! The requests that a workload sends.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, bail, ensure};
use ioduel_load::{Flags, Request};
use ioduel_sys::units::Usage;

use super::settings::Settings;
use super::values::{FileSet, MixEntry};

const USUAL_DEPTH: u64 = 32;
const USUAL_BLOCK_SIZE: u64 = 4096;
const MAX_FILES: u64 = 100_000;
const MAX_FILE_BYTES: u64 = 4 << 30;
const MAX_REQUESTS: usize = 200_000;
const MAX_BODY_BYTES: usize = 512 << 20;
/// Each group has a histogram in each round. In a mix with more, those without a name share one.
const MAX_GROUPS: usize = 200;
const UNNAMED: &str = "unnamed";

/// The request bodies of an experiment. Each is read once, as a pipe has nothing to give a second time.
#[derive(Default)]
pub struct Bodies(HashMap<String, Vec<u8>>);

impl Bodies {
    fn get(&mut self, flags: &Flags) -> Result<Option<&Vec<u8>>, Usage> {
        let Some(text) = &flags.body else {
            return Ok(None);
        };
        if !self.0.contains_key(text) {
            self.0.insert(text.clone(), Request::read_body(text)?);
        }
        Ok(self.0.get(text))
    }
}

/// The one path of a workload without a mix.
pub fn path(settings: &Settings) -> String {
    let calls = settings.calls.map(|n| n.0).or(settings.delay.map(|_| 1));
    let amounts = [
        ("work", settings.work.map(|n| n.0.to_string())),
        ("sleep", settings.sleep.map(|wait| wait.to_string())),
        ("bytes", settings.bytes.map(|n| n.0.to_string())),
        ("calls", calls.map(|n| n.to_string())),
        ("delay", settings.delay.map(|wait| wait.micros.to_string())),
    ];
    let amounts: Vec<_> = amounts
        .into_iter()
        .filter_map(|(name, amount)| Some((name, amount?)))
        .collect();
    let usual = || match settings.load.subscribers {
        Some(_) => "/publish".to_owned(),
        None if settings.asks_for_data() => format!(
            "/blocks?size={}&count={}",
            settings.block_size.map_or(USUAL_BLOCK_SIZE, |size| size.0),
            settings.depth.map_or(USUAL_DEPTH, |count| count.0)
        ),
        None => "/plaintext".to_owned(),
    };
    match amounts.as_slice() {
        [] => settings.path.clone().unwrap_or_else(usual),
        [(name, amount)] if calls.is_none() => format!("/{name}/{amount}"),
        _ => format!(
            "/api?{}",
            amounts
                .iter()
                .map(|(name, amount)| format!("{name}={amount}"))
                .collect::<Vec<_>>()
                .join("&")
        ),
    }
}

pub fn requests(settings: &Settings, bodies: &mut Bodies) -> Result<Vec<Request>> {
    let by_amount = settings.bytes.is_some()
        || settings.work.is_some()
        || settings.sleep.is_some()
        || settings.calls.is_some()
        || settings.delay.is_some();
    let ways = [
        settings.path.is_some(),
        by_amount,
        settings.depth.is_some() || settings.block_size.is_some(),
        settings.request.is_some(),
    ];
    let one_way = ways.iter().filter(|&&given| given).count() <= 1;
    ensure!(
        one_way,
        Usage(
            "give only one of: path; bytes, work, sleep, calls or delay; depth or block-size; [[request]] tables"
                .to_owned()
        )
    );
    let Some(mix) = &settings.request else {
        let body = bodies.get(&settings.load)?.cloned();
        return Ok(vec![Request::new(&settings.load, &path(settings), body)]);
    };
    let mut groups: HashSet<_> = mix
        .iter()
        .map(|mixed| {
            mixed
                .name
                .as_ref()
                .or(mixed.path.as_ref())
                .or(mixed.files.as_ref())
        })
        .collect();
    let is_large = groups.len() > MAX_GROUPS;
    groups = mix.iter().map(|mixed| mixed.name.as_ref()).collect();
    ensure!(
        groups.len() <= MAX_GROUPS,
        Usage(format!(
            "a mix may have {MAX_GROUPS} names, as each gets its own percentiles; let requests share a name, or give them none"
        ))
    );
    let (mut requests, mut bytes) = (Vec::new(), 0);
    for mixed in mix {
        for request in expand(mixed, settings, bodies, is_large.then_some(UNNAMED))? {
            bytes += request.body.len();
            requests.push(request);
            ensure!(
                requests.len() <= MAX_REQUESTS && bytes <= MAX_BODY_BYTES,
                Usage("a mix may hold 200,000 requests, one for each file of a set, and 512 MiB of bodies".to_owned())
            );
        }
    }
    Ok(requests)
}

/// What `--ready` asks. It has the workload's headers, as a server may need its host or a key.
pub fn ready_request(settings: &Settings) -> Result<Option<Request>> {
    let Some(path) = &settings.ready else {
        return Ok(None);
    };
    let mut request = Request::new(&settings.load, path, None);
    request.method = "GET".to_owned();
    request.headers.retain(|header| {
        let header = header.to_ascii_lowercase();
        !header.starts_with("content-") && !header.starts_with("transfer-encoding")
    });
    request.check("localhost").context("--ready")?;
    Ok(Some(request))
}

fn expand(
    mixed: &MixEntry,
    settings: &Settings,
    bodies: &mut Bodies,
    default_name: Option<&str>,
) -> Result<impl Iterator<Item = Request> + use<>> {
    let shared = &settings.load;
    let flags = Flags {
        method: mixed.method.clone().or(shared.method.clone()),
        header: Some(
            shared
                .header
                .iter()
                .chain(&mixed.header)
                .flatten()
                .cloned()
                .collect(),
        ),
        body: mixed.body.clone().or(shared.body.clone()),
        subscribers: shared.subscribers,
        ..Flags::default()
    };
    let weight = mixed.weight.unwrap_or(1.0);
    ensure!(
        weight > 0.0 && weight.is_finite(),
        Usage(format!("a request's weight must be above 0, not {weight}"))
    );
    let (set_name, paths) = match (&mixed.path, &mixed.files) {
        (Some(path), None) => (None, vec![path.clone()]),
        (None, Some(name)) => {
            let set = settings
                .files
                .iter()
                .flatten()
                .find(|set| set.name == *name);
            let set = set.ok_or_else(|| Usage(format!("no [[files]] table is named `{name}`")))?;
            (
                Some(name.as_str()),
                (0..set.count())
                    .map(|index| format!("/files/{name}/{index}"))
                    .collect(),
            )
        }
        _ => bail!(Usage(
            "each [[request]] needs either `path` or `files`".to_owned()
        )),
    };
    let name = mixed
        .name
        .as_deref()
        .or(default_name)
        .or(set_name)
        .map(str::to_owned);
    let (weight, body) = (weight / paths.len() as f64, bodies.get(&flags)?.cloned());
    Ok(paths.into_iter().map(move |path| {
        let request = Request::new(&flags, &path, body.clone());
        Request {
            group: name.clone().unwrap_or(request.group),
            weight,
            ..request
        }
    }))
}

pub fn check_files(settings: &Settings) -> Result<(), Usage> {
    let sets: &[FileSet] = settings.files.as_deref().unwrap_or_default();
    let (mut count, mut bytes) = (0u64, 0u64);
    for (index, set) in sets.iter().enumerate() {
        let plain = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        if set.name.is_empty()
            || !set.name.chars().all(plain)
            || sets[..index].iter().any(|other| other.name == set.name)
        {
            return Err(Usage(format!(
                "each [[files]] needs a name of its own, of letters, digits, - and _; not `{}`",
                set.name
            )));
        }
        if set.size.is_none() || set.count() == 0 {
            return Err(Usage(format!(
                "the file set `{}` needs a `size`, and a `count` above 0",
                set.name
            )));
        }
        count = count.saturating_add(set.count());
        bytes = bytes.saturating_add(set.count().saturating_mul(set.size()));
    }
    if count > MAX_FILES || bytes > MAX_FILE_BYTES {
        return Err(Usage(
            "the file sets may hold at most 100,000 files and 4 GiB".to_owned(),
        ));
    }
    if !sets.is_empty() && settings.root.is_some() {
        return Err(Usage(
            "generated [[files]] are the root, so `root` cannot be given too".to_owned(),
        ));
    }
    Ok(())
}
