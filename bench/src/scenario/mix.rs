//! The requests that a workload sends.

use anyhow::{Result, bail, ensure};
use ioduel_load::{Flags, Request};
use ioduel_sys::units::Usage;

use super::settings::Settings;
use super::values::{FileSet, Mixed};

const MAX_FILES: u64 = 100_000;
const MAX_FILE_BYTES: u64 = 4 << 30;

/// The one path of a workload without a mix.
pub fn path(settings: &Settings) -> String {
    let amounts = [
        ("work", settings.work.map(|n| n.0.to_string())),
        ("sleep", settings.sleep.map(|wait| wait.to_string())),
        ("bytes", settings.bytes.map(|n| n.0.to_string())),
    ];
    let amounts: Vec<_> = amounts
        .into_iter()
        .filter_map(|(name, amount)| Some((name, amount?)))
        .collect();
    match amounts.as_slice() {
        [] => settings
            .path
            .clone()
            .unwrap_or_else(|| "/plaintext".to_owned()),
        [(name, amount)] => format!("/{name}/{amount}"),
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

pub fn requests(settings: &Settings) -> Result<Vec<Request>> {
    let by_amount = settings.bytes.is_some() || settings.work.is_some() || settings.sleep.is_some();
    let ways = [
        settings.path.is_some(),
        by_amount,
        settings.request.is_some(),
    ];
    let one_way = ways.iter().filter(|&&given| given).count() <= 1;
    ensure!(
        one_way,
        Usage("give only one of: path; bytes, work or sleep; [[request]] tables".to_owned())
    );
    let Some(mix) = &settings.request else {
        return Ok(vec![Request::from_flags(&settings.load, &path(settings))?]);
    };
    let mut requests = Vec::new();
    for mixed in mix {
        requests.extend(expand(mixed, settings)?);
    }
    Ok(requests)
}

fn expand(mixed: &Mixed, settings: &Settings) -> Result<Vec<Request>> {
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
        ..Flags::default()
    };
    let weight = mixed.weight.unwrap_or(1.0);
    ensure!(
        weight > 0.0 && weight.is_finite(),
        Usage(format!("a request's weight must be above 0, not {weight}"))
    );
    let (name, paths) = match (&mixed.path, &mixed.files) {
        (Some(path), None) => (path, vec![path.clone()]),
        (None, Some(name)) => {
            let set = settings
                .files
                .iter()
                .flatten()
                .find(|set| set.name == *name);
            let set = set.ok_or_else(|| Usage(format!("no [[files]] table is named `{name}`")))?;
            (
                name,
                (0..set.count())
                    .map(|index| format!("/files/{name}/{index}"))
                    .collect(),
            )
        }
        _ => bail!(Usage(
            "each [[request]] needs either `path` or `files`".to_owned()
        )),
    };
    let (group, weight) = (
        mixed.name.as_ref().unwrap_or(name),
        weight / paths.len() as f64,
    );
    paths
        .iter()
        .map(|path| {
            Ok(Request {
                group: group.clone(),
                weight,
                ..Request::from_flags(&flags, path)?
            })
        })
        .collect()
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
