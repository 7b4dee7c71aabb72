//! Samples a server's stacks with `perf`.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use inferno::collapse::Collapse;
use inferno::collapse::perf::{Folder, Options};
use ioduel_results::Profile;
use ioduel_sys::{proc, tree};
use rustix::process::Signal;

use super::skid;

const FREQUENCY: &str = "4999";
pub const INSTALL: &str = "install perf (Debian: linux-perf; Ubuntu: linux-tools-generic)";

/// What a run that is asked for a profile should say, if this build has no frame pointers.
pub const NO_FRAME_POINTERS: Option<&str> = if cfg!(frame_pointers) {
    None
} else {
    Some(
        "This build has no frame pointers, so a profile names the right functions but not their callers \
         in user space. Install it with `cargo install --locked --path bench` in a checkout, or with \
         RUSTFLAGS='-C force-frame-pointers=yes'.",
    )
};

/// A `perf record` of one server's processes.
pub struct Profiler {
    perf: Child,
    acknowledgements: BufReader<ChildStdout>,
    folder: tempfile::TempDir,
}

impl Profiler {
    /// Returns once sampling is on.
    pub fn start(pids: &[u32]) -> Result<Self> {
        let pids: Vec<_> = pids.iter().map(u32::to_string).collect();
        let folder = tempfile::tempdir()?;
        let mut command = Command::new("perf");
        command.args([
            "record",
            "-e",
            "cpu-clock",
            "-F",
            FREQUENCY,
            "-g",
            "--no-buildid",
            "--no-bpf-event",
            "-D",
            "-1",
            "--control",
            "fd:0,1",
            "-p",
        ]);
        command
            .arg(pids.join(","))
            .arg("-o")
            .arg(folder.path().join("data"));
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(std::fs::File::create(folder.path().join("log"))?);
        tree::on_our_death(&mut command, Signal::KILL);
        let mut perf = command.spawn().context(INSTALL)?;
        let acknowledgements = BufReader::new(perf.stdout.take().context("perf has no output")?);
        let mut profiler = Self {
            perf,
            acknowledgements,
            folder,
        };
        profiler.tell("enable")?;
        Ok(profiler)
    }

    /// Sends perf a control command, and waits for its acknowledgement.
    fn tell(&mut self, order: &str) -> Result<()> {
        let told = self
            .perf
            .stdin
            .as_mut()
            .is_some_and(|input| input.write_all(format!("{order}\n").as_bytes()).is_ok());
        if !told || self.acknowledgements.read_line(&mut String::new())? == 0 {
            let log = proc::read(self.folder.path().join("log")).unwrap_or_default();
            let said: Vec<_> = log.lines().take(2).collect();
            bail!(
                "perf failed ({}); run as root, or `sysctl kernel.perf_event_paranoid=1`",
                said.join(" ")
            );
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Profile> {
        self.tell("stop")?;
        self.perf.wait()?;
        let mut script = Command::new("perf");
        script
            .args([
                "script",
                "--no-inline",
                "-F",
                "comm,pid,tid,time,event,ip,sym,dso",
                "-i",
            ])
            .arg(self.folder.path().join("data"));
        let script = script.stdin(Stdio::null()).output()?;
        let (mut options, mut folded) = (Options::default(), Vec::new());
        options.annotate_kernel = true;
        let script = skid::correct(&String::from_utf8_lossy(&script.stdout));
        Folder::from(options).collapse(script.as_bytes(), &mut folded)?;
        let profile = Profile::from_folded(&String::from_utf8_lossy(&folded));
        ensure!(
            profile.samples > 0,
            "perf took no samples; give the server more load, or a longer --duration"
        );
        // Short of rights, perf may sample user mode alone, as if the kernel cost nothing.
        ensure!(
            profile.stacks.keys().any(|stack| stack.ends_with("_[k]")),
            "perf could not see the kernel; run as root, or `sysctl kernel.perf_event_paranoid=1`"
        );
        Ok(profile)
    }
}

impl Drop for Profiler {
    fn drop(&mut self) {
        let _ = self.perf.kill();
        let _ = self.perf.wait();
    }
}
