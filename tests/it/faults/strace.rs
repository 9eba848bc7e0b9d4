//! Running the command under strace, and making one of its calls on a file go wrong.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    process::{Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::support::{Background, Sandbox};

/// The calls that change a file. With `?`, an architecture may lack it.
const CALLS: &str = "trace=fsync,fdatasync,write,pwrite64,ftruncate,copy_file_range,\
                     ?rename,?renameat,renameat2,?link,linkat,?unlink,unlinkat";

/// One call of a trace.
#[derive(Clone, Debug)]
pub(super) struct Point {
    pub(super) call: String,
    pub(super) file: String,
    /// Which of the process's calls of this kind on this file it is, from 1.
    nth: usize,
    /// The same within its thread, which is how strace counts.
    nth_of_thread: usize,
    injected: bool,
}

impl Point {
    pub(super) fn is_sync(&self) -> bool {
        self.call.ends_with("sync")
    }

    fn is(&self, other: &Self) -> bool {
        (&self.call, &self.file, self.nth) == (&other.call, &other.file, other.nth)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fault {
    /// SIGKILL, as the call returns.
    Kill,
    /// The call fails with ENOSPC, and so does each later one of its kind on its file.
    Full,
    /// The call fails with EIO, once.
    Io,
}

pub(super) struct Traced {
    /// The JSON envelope, or null if the command gave none.
    pub(super) reply: Value,
    pub(super) points: Vec<Point>,
    /// Whether the fault struck at the very point that it was aimed at.
    pub(super) hit: bool,
}

/// Runs `assize`, with the file `input` on its standard input.
pub(super) fn trace(sandbox: &Sandbox, args: &[&str], aim: Option<(Fault, &Point)>) -> Traced {
    let mut command = Command::new("strace");
    command.args(["-f", "-qq", "-y", "-s0", "-o", "trace", "-e", CALLS]);
    if let Some((fault, Point { call, file, nth_of_thread: nth, .. })) = aim {
        let action = match fault {
            Fault::Kill => "signal=STOP".into(),
            Fault::Full => format!("error=ENOSPC:when={nth}+"),
            Fault::Io => format!("error=EIO:when={nth}"),
        };
        command.args(["-P", file, "-e", &format!("inject={call}:{action}")]);
    }
    let product = sandbox.command(args);
    command.arg(product.get_program()).args(args).arg("--json").current_dir(sandbox.path(""));
    command.env_clear().envs(product.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.stdin(File::open(sandbox.path("input")).unwrap()).stderr(Stdio::null());
    command.stdout(File::create(sandbox.path("reply")).unwrap());
    sandbox.write("trace", "");
    let mut strace = Background(command.spawn().expect("these tests need strace"));

    let (began, mut stops, mut killed) = (Instant::now(), 0, false);
    while strace.0.try_wait().unwrap().is_none() {
        assert!(began.elapsed() < Duration::from_secs(120), "{args:?} hangs after {aim:?}");
        sleep(Duration::from_millis(2));
        // `signal=KILL:when=N` would strike the first thread to count to N, and so never reach
        // the early calls of a later thread. Stopping at each call lets them be counted here.
        if let Some((Fault::Kill, point)) = aim
            && let Some(process) = stopped(&sandbox.read("trace"), stops + 1)
        {
            stops += 1;
            killed = stops == point.nth;
            kill_process(process, if killed { Signal::KILL } else { Signal::CONT }).unwrap();
        }
    }
    let root = fs::canonicalize(sandbox.path("")).unwrap();
    let points = parse(&sandbox.read("trace"), root.to_str().unwrap());
    let struck = if killed { points.last() } else { points.iter().find(|point| point.injected) };
    let hit = struck.zip(aim).is_some_and(|(struck, (_, point))| struck.is(point));
    Traced { reply: serde_json::from_str(&sandbox.read("reply")).unwrap_or_default(), points, hit }
}

/// The traced process, once the thread that was sent the `nth` SIGSTOP has stopped.
fn stopped(trace: &str, nth: usize) -> Option<Pid> {
    let mut lines = trace.lines().filter_map(|line| line.split_once(' '));
    let (thread, _) = lines.by_ref().filter(|line| line.1.contains("--- SIGSTOP")).nth(nth - 1)?;
    lines.find(|line| line.0 == thread && line.1.contains("--- stopped by"))?;
    Pid::from_raw(thread.parse().ok()?)
}

/// The calls on files under `root`, from lines such as `17 fsync(3</path>) = 0`.
fn parse(trace: &str, root: &str) -> Vec<Point> {
    let (mut points, mut counts) = (Vec::<Point>::new(), BTreeMap::new());
    let mut unfinished = BTreeMap::new();
    for (thread, line) in trace.lines().filter_map(|line| line.split_once(' ')) {
        let (line, injected) = (line.trim_start(), line.ends_with("(INJECTED)"));
        if let Some(index) = unfinished.remove(thread) {
            let point: &mut Point = &mut points[index];
            point.injected = injected;
        } else if let Some((call, arguments)) = line.split_once('(')
            && let Some(file) = arguments.split(['<', '>', '"']).find(|part| part.starts_with(root))
            && !["/reply", "/input"].contains(&&file[root.len()..])
        {
            let mut count = |thread| {
                *counts.entry((thread, call, file)).and_modify(|count| *count += 1).or_insert(1)
            };
            let (nth, nth_of_thread) = (count(None), count(Some(thread)));
            if line.ends_with("<unfinished ...>") {
                unfinished.insert(thread, points.len());
            }
            points.push(Point {
                call: call.into(),
                file: file.into(),
                nth,
                nth_of_thread,
                injected,
            });
        }
    }
    points
}
