//! Running a process for its time, memory and result.

use std::{
    io::{Read, Write},
    path::Path,
    process::{Command, Stdio},
    time::Instant,
};

use serde_json::Value;
use wait4::Wait4;

pub(crate) struct Run {
    pub(crate) ms: f64,
    pub(crate) cpu_ms: f64,
    pub(crate) peak_mb: f64,
    /// What it printed, if that was JSON.
    pub(crate) json: Value,
}

impl Run {
    pub(crate) fn number(&self, name: &str) -> f64 {
        self.json[name].as_f64().unwrap_or_else(|| panic!("no {name} in {}", self.json))
    }
}

pub(crate) fn run(command: &mut Command, input: &str) -> Run {
    let began = Instant::now();
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let mut output = Vec::new();
    child.stdout.take().unwrap().read_to_end(&mut output).unwrap();
    let used = child.wait4().unwrap().rusage;
    let ms = began.elapsed().as_secs_f64() * 1e3;
    let mut json: Value = serde_json::from_slice(&output).unwrap_or_default();
    assert_ne!(json["ok"], false, "{command:?}: {json}");
    if json["ok"] == true {
        json = json["value"].take();
    }
    let cpu_ms = (used.utime + used.stime).as_secs_f64() * 1e3;
    Run { ms, cpu_ms, peak_mb: used.maxrss as f64 / 1e6, json }
}

/// The command, on the store in `folder`.
pub(crate) fn assize(folder: &Path, args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_assize"));
    command.arg("--json").arg("--store").arg(folder.join("store")).args(args);
    command.current_dir(folder).stderr(Stdio::null());
    command
}

/// Runs a part of this program in a new process.
pub(crate) fn part(name: &str, folder: &Path, numbers: &[usize]) -> Run {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--part", name]).arg(folder).args(numbers.iter().map(usize::to_string));
    run(&mut command, "")
}

/// A folder on the same disk as the build, since the system's own may be in memory.
pub(crate) fn scratch() -> tempfile::TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

pub(crate) fn percentile(values: impl IntoIterator<Item = f64>, rank: usize) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() * rank / 100]
}

pub(crate) fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    percentile(values, 50)
}

/// The median times of two things, run by turns so that the machine's moods hit both.
pub(crate) fn by_turns(rounds: usize, mut time: impl FnMut(usize) -> f64) -> [f64; 2] {
    let rounds: Vec<_> = (0..rounds).map(|_| [time(0), time(1)]).collect();
    [0, 1].map(|side| median(rounds.iter().map(|round| round[side])))
}
