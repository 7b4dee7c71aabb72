//! Where a run's files go. Nothing of an earlier run is ever overwritten.

use std::fs::{self, DirBuilder, File};
use std::io::{BufWriter, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use ioduel_report as report;
use ioduel_results::format::printable;
use ioduel_results::{Results, file};
use ioduel_sys::units::Usage;

/// About what the results and the report take.
const ROOM: u64 = 16 << 20;

/// The folder that receives a run's `results.json`, report, flame graphs and logs.
pub struct Folder(PathBuf);

impl Folder {
    /// Takes the folder for this run, and finds out now whether it can be written.
    pub fn claim(out: Option<&Path>, results: &Results) -> Result<Self> {
        let name = |attempt: u32| {
            let scenario: String = results
                .plan
                .scenario
                .name
                .chars()
                .filter(|c| c.is_ascii_alphanumeric() || *c == '-')
                .take(40)
                .collect();
            let stamp = results.plan.started.replace(':', "");
            Path::new("results").join(if attempt == 1 {
                format!("{stamp}-{scenario}")
            } else {
                format!("{stamp}-{scenario}-{attempt}")
            })
        };
        // Creating the folder is the test of whether it is free, as two runs may start in the same
        // second.
        let made = |path: &Path| fs::create_dir_all("results").and_then(|()| fs::create_dir(path));
        let folder = Self(out.map_or_else(
            || {
                (1..)
                    .map(name)
                    .find(|path| made(path).is_ok() || !path.exists())
                    .unwrap_or_default()
            },
            Path::to_owned,
        ));
        let unusable = |error: std::io::Error| {
            Usage(format!(
                "cannot write to {}: {error}; choose another --out",
                folder.0.display()
            ))
        };
        fs::create_dir_all(&folder.0).map_err(unusable)?;
        let space = rustix::fs::statvfs(&folder.0).map_err(|errno| unusable(errno.into()))?;
        if space.f_blocks > 0 && space.f_bavail.saturating_mul(space.f_frsize) < ROOM {
            bail!(Usage(format!(
                "the disk that holds {} is full: a run needs 16 MiB; choose another --out",
                folder.0.display()
            )));
        }
        match File::create_new(folder.results()) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                bail!(Usage(format!(
                    "{} holds an earlier run's results; choose another --out",
                    folder.0.display()
                )))
            }
            claimed => claimed.map_err(unusable)?,
        };
        folder.save(results)?;
        Ok(folder)
    }

    fn results(&self) -> PathBuf {
        self.0.join("results.json")
    }

    /// Writes `results.json` by renaming a temporary file, so that it is whole whenever the process
    /// dies.
    pub fn save(&self, results: &Results) -> Result<()> {
        let partial = self.0.join(".results.json.partial");
        let write = || -> Result<()> {
            let mut out = BufWriter::new(File::create(&partial)?);
            file::write(results, &mut out)?;
            out.into_inner()?;
            Ok(fs::rename(&partial, self.results())?)
        };
        write().with_context(|| format!("cannot save {}", self.results().display()))
    }

    /// Adds to an entry's log, which only its owner may read.
    pub fn append_log(&self, label: &str, text: &str) -> Result<()> {
        let folder = self.0.join("logs");
        let path = folder.join(file_name(label) + ".log");
        let append = || {
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(&folder)?;
            let mut file = File::options().append(true).create(true).open(&path)?;
            writeln!(file, "{}", text.trim_end())
        };
        append().with_context(|| format!("cannot save {}", path.display()))
    }

    /// Writes the page and any flame graphs, and returns the page's path.
    pub fn write_reports(&self, results: &Results) -> Result<PathBuf> {
        let page = self.0.join("report.html");
        fs::write(&page, report::render(results, report::Format::Html)?)
            .with_context(|| format!("cannot save {}", page.display()))?;
        for (index, entry) in results.cells().enumerate() {
            let title = printable(&format!(
                "{}: {}",
                entry.label(),
                entry.point.workload.title()
            ));
            let profile = entry.cell.profile.as_ref();
            if let Some(svg) = profile.and_then(|profile| report::flame_graph(profile, &title)) {
                let label = file_name(entry.label());
                fs::write(self.0.join(format!("flame-{index}-{label}.svg")), svg)?;
            }
        }
        Ok(page)
    }
}

fn file_name(label: &str) -> String {
    let plain = |c: char| {
        if c.is_ascii_alphanumeric() || c == '_' {
            c
        } else {
            '-'
        }
    };
    label.chars().map(plain).take(60).collect()
}
