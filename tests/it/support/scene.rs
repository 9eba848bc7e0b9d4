//! A small subject and configured roles, for the tests of workers and recovery.

use std::{
    fs,
    ops::{Deref, DerefMut},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{Background, Sandbox, until};

pub(crate) const ASSESS: &[&str] = &["assess", "subject", "--config", "assize.toml"];
pub(crate) const COMPLETE: &str = r#"{"disposition": "COMPLETE"}"#;

/// A role whose script runs in the scratch folder, adds its pid to `ID.pids`, and completes unless
/// it exits first. `$copy` is where it started. `await FILE` waits, but not past the test's end.
pub(crate) fn role(id: &str, script: &str, settings: &str) -> String {
    format!(
        r#"[[role]]
id = "{id}"
command = ["sh", "-c", '''
copy=$PWD; cd "$HERE" || exit; echo $$ >> {id}.pids
await() {{ until [ -e "$1" ]; do [ -d subject ] || exit; sleep 0.02; done; }}
{script}
echo '{COMPLETE}'
''']
env = ["HERE"]
write = ["."]
{settings}
"#
    )
}

pub(crate) fn outside(id: &str, settings: &str) -> String {
    format!("[[role]]\nid = \"{id}\"\n{settings}\n")
}

pub(crate) struct Scene(Sandbox);

impl Deref for Scene {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.0
    }
}

impl DerefMut for Scene {
    fn deref_mut(&mut self) -> &mut Sandbox {
        &mut self.0
    }
}

impl Scene {
    pub(crate) fn new(tables: &[String]) -> Self {
        let sandbox = Sandbox::new();
        sandbox.write("subject/a.js", "query(input)\n");
        sandbox.write("assize.toml", format!("policies = []\n{}", tables.concat()));
        Self(sandbox)
    }

    /// With an assessment that has begun, and runs nothing yet.
    pub(crate) fn started(tables: &[String]) -> Self {
        let scene = Self::new(tables);
        scene.ok(&[&["start"], &ASSESS[1..]].concat());
        scene
    }

    pub(crate) fn status(&self) -> Value {
        self.ok(&["status", "latest"])
    }

    /// The error code of a command that must be refused.
    #[track_caller]
    pub(crate) fn refusal(&self, args: &[&str], input: &str) -> Value {
        let (code, mut reply) = self.json(args, input);
        assert_eq!(code, 2, "{args:?}: {reply}");
        reply["error"]["code"].take()
    }

    pub(crate) fn claim(&self, role: &str, fence: &str) -> Value {
        self.ok(&["attempt", "claim", "latest", "--role", role, "--fence", fence])
    }

    /// How many entries of this kind the journal has.
    pub(crate) fn entries(&self, kind: &str) -> usize {
        let log = self.ok(&["log", "latest"]);
        log["entries"].as_array().unwrap().iter().filter(|entry| entry["kind"] == kind).count()
    }

    pub(crate) fn pids(&self, role: &str) -> Vec<i32> {
        self.read(&format!("{role}.pids")).lines().map(|pid| pid.parse().unwrap()).collect()
    }

    /// Waits for the role's first worker, and gives its pid.
    pub(crate) fn worker(&self, role: &str) -> i32 {
        until("a worker to start", || !self.pids(role).is_empty());
        self.pids(role)[0]
    }

    /// How many private copies of the subject are left.
    pub(crate) fn copies(&self) -> usize {
        let folders = fs::read_dir(self.store().folder().join("work")).into_iter().flatten();
        folders.map(|folder| fs::read_dir(folder.unwrap().path()).unwrap().count()).sum()
    }
}

/// Each attempt as its role, and its cause of failure or else its state.
pub(crate) fn attempts(view: &Value) -> Vec<String> {
    let line = |attempt: &Value| {
        let end = attempt["cause"].as_str().or(attempt["state"].as_str()).unwrap();
        format!("{} {end}", attempt["role"].as_str().unwrap())
    };
    view["attempts"].as_array().unwrap().iter().map(line).collect()
}

pub(crate) fn is_alive(pid: i32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

pub(crate) fn signal(process: &Background, signal: Signal) {
    kill_process(Pid::from_child(&process.0), signal).unwrap();
}

pub(crate) fn exit_code(mut process: Background) -> Option<i32> {
    until("a command to end", || process.0.try_wait().unwrap().is_some());
    process.0.wait().unwrap().code()
}
