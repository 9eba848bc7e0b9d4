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

/// How the names begin that differ in each run.
const CHANGING: [&str; 2] = ["/.assize-", "/replaced-"];

/// One call of a trace.
#[derive(Clone, Debug)]
pub(super) struct Point {
    pub(super) call: String,
    /// With `*` for a part that differs in each run.
    pub(super) file: String,
    /// Which of the process's calls of this kind on this file it is, from 1.
    nth: usize,
    /// The same as strace counts: within its thread, and over all files if the name has a `*`.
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
        command.args(["-e", &format!("inject={call}:{action}")]);
        if !file.contains('*') {
            command.args(["-P", file]);
        }
    }
    let product = sandbox.command(args);
    command.arg(product.get_program()).args(args).arg("--json").current_dir(sandbox.path(""));
    command.env_clear().envs(product.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.stdin(File::open(sandbox.path("input")).unwrap()).stderr(Stdio::null());
    command.stdout(File::create(sandbox.path("reply")).unwrap());
    sandbox.write("trace", "");
    let mut strace = Background(command.spawn().expect("these tests need strace"));

    // The store lies beside the scratch folder.
    let root = fs::canonicalize(sandbox.path("..")).unwrap();
    let points = || parse(&sandbox.read("trace"), root.to_str().unwrap());
    let began = Instant::now();
    let mut stops = 0;
    let mut killed = false;
    while strace.0.try_wait().unwrap().is_none() {
        assert!(began.elapsed() < Duration::from_secs(120), "{args:?} hangs after {aim:?}");
        sleep(Duration::from_millis(2));
        // `signal=KILL:when=N` would strike the first thread to count to N, and so never reach
        // the early calls of a later thread. Stopping at each call lets them be counted here.
        if let Some((Fault::Kill, point)) = aim
            && let Some(process) = stopped(&sandbox.read("trace"), stops + 1)
        {
            stops += 1;
            killed = points().iter().any(|made| made.is(point));
            kill_process(process, if killed { Signal::KILL } else { Signal::CONT }).unwrap();
        }
    }
    let points = points();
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
    let mut points = Vec::<Point>::new();
    let mut counts = BTreeMap::new();
    let mut unfinished = BTreeMap::new();
    for (thread, line) in trace.lines().filter_map(|line| line.split_once(' ')) {
        let line = line.trim_start();
        let injected = line.ends_with("(INJECTED)");
        if let Some(index) = unfinished.remove(thread) {
            let point: &mut Point = &mut points[index];
            point.injected = injected;
        } else if let Some((call, arguments)) = line.split_once('(') {
            let mut count = |thread, file: Option<&String>| {
                let count = counts.entry((thread, call, file.cloned())).or_insert(0);
                *count += 1;
                *count
            };
            let on_any_file = count(Some(thread), None);
            // A copy names its source first.
            let mut names = arguments.split(['<', '>', '"']).filter(|part| part.starts_with(root));
            let name = if call == "copy_file_range" { names.next_back() } else { names.next() };
            let Some(file) = name.filter(|name| !name.ends_with("/reply")).map(pattern) else {
                continue;
            };
            let nth = count(None, Some(&file));
            let on_file = count(Some(thread), Some(&file));
            let nth_of_thread = if file.contains('*') { on_any_file } else { on_file };
            if line.ends_with("<unfinished ...>") {
                unfinished.insert(thread, points.len());
            }
            points.push(Point { call: call.into(), file, nth, nth_of_thread, injected });
        }
    }
    points
}

fn pattern(file: &str) -> String {
    let starred = |start: &&str| {
        let (folder, rest) = file.split_once(start)?;
        Some(format!("{folder}{start}*{}", rest.trim_start_matches(char::is_alphanumeric)))
    };
    CHANGING.iter().find_map(starred).unwrap_or(file.into())
}
