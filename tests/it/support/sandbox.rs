//! A scratch folder with a store, and the built command to drive it.

use std::{
    fs,
    io::Write,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    process::{Child, Command, Output, Stdio},
    time::{Duration, Instant},
};

use assize_store::{Location, Store, postgres::Address};
use landlock::{AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr};
use serde_json::Value;
use tempfile::TempDir;

/// A file or folder of this repository.
pub(crate) fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// What lies outside the scratch folder, so that a confined role can be given all of that. Each is
/// linked into it under the same name.
const APART: [&str; 2] = ["store", "home"];

/// Without it, every test but those of confinement runs its roles unconfined.
pub(crate) fn has_landlock() -> bool {
    let required = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    required.handle_access(AccessFs::ReadFile).is_ok()
}

/// It writes past the test harness, which would hide the line.
pub(crate) fn skipped() {
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    let _ = writeln!(std::io::stderr(), "SKIPPED {test}: this kernel has no Landlock");
}

/// Commands run in the scratch folder, so arguments name its files by relative paths.
pub(crate) struct Sandbox(TempDir, pub(crate) String, Vec<(String, String)>);

/// The URL of a new schema, if `.ci/postgres` has started a server.
pub(crate) fn new_postgres() -> Option<String> {
    let server = std::env::var("ASSIZE_TEST_POSTGRES").ok()?;
    let schema = format!("s{}", fastrand::u64(..));
    postgres_script(&server, &format!("CREATE SCHEMA {schema}"));
    Some(format!("{server}&options=-csearch_path%3D{schema}"))
}

pub(crate) fn postgres_script(url: &str, sql: &str) {
    Address::parse(url).unwrap().connect().unwrap().script(sql).unwrap();
}

impl Sandbox {
    pub(crate) fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let store = new_postgres().unwrap_or(folder.path().join("store").display().to_string());
        let mut sandbox = Self(folder, store, vec![]);
        fs::create_dir(sandbox.path("")).unwrap();
        for name in APART {
            symlink(sandbox.path(name), sandbox.path("").join(name)).unwrap();
        }
        if !has_landlock() {
            sandbox.set("ASSIZE_NO_SANDBOX", "1");
        }
        sandbox
    }

    /// Gives every later command a variable.
    pub(crate) fn set(&mut self, name: &str, value: &str) {
        self.2.push((name.into(), value.into()));
    }

    /// Has every later command find the programs of this folder first.
    pub(crate) fn put_on_path(&mut self, name: &str) {
        let path = format!("{}:{}", self.path(name).display(), std::env::var("PATH").unwrap());
        self.set("PATH", &path);
    }

    /// The store itself, on whichever engine it is.
    pub(crate) fn store(&self) -> Store {
        let location = Location::postgres(&self.1, self.path("home/.local/share/assize/postgres"));
        Store::open(location.unwrap_or(Location::Folder(self.path("store"))), &|_, _, _| ())
            .unwrap()
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        let is_apart = APART.iter().any(|apart| Path::new(name).starts_with(apart));
        let folder = if is_apart { self.0.path().into() } else { self.0.path().join("here") };
        folder.join(name).components().collect()
    }

    /// Writes a program for `sh`.
    pub(crate) fn script(&self, name: &str, text: &str) {
        self.write(name, format!("#!/bin/sh\n{text}\n"));
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// `assize` on the store `store`, with nothing of the user's environment but `PATH`.
    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let binary = Path::new(env!("CARGO_BIN_EXE_assize"));
        let inherited = std::env::var_os("PATH").unwrap_or_default();
        let path = binary.parent().map(PathBuf::from).into_iter();
        let path = std::env::join_paths(path.chain(std::env::split_paths(&inherited))).unwrap();
        let mut command = Command::new(binary);
        command.args(args).current_dir(self.path("")).env_clear().env("PATH", path);
        command
            .env("HOME", self.path("home"))
            .env("ASSIZE_STORE", &self.1)
            .env("HERE", self.path(""))
            .envs(self.2.iter().cloned());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub(crate) fn run(&self, args: &[&str], input: &str) -> Output {
        let mut child = self.command(args).spawn().unwrap();
        // A command that refuses early does not read its input.
        let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        child.wait_with_output().unwrap()
    }

    /// The exit code and the JSON envelope.
    pub(crate) fn json(&self, args: &[&str], input: &str) -> (i32, Value) {
        let output = self.run(&[&["--json"], args].concat(), input);
        let reply = serde_json::from_slice(&output.stdout);
        (output.status.code().unwrap(), reply.unwrap_or_else(|_| panic!("{args:?}: {output:?}")))
    }

    /// The value of a command that must exit with `code`.
    #[track_caller]
    pub(crate) fn exits(&self, code: i32, args: &[&str]) -> Value {
        let (found, mut reply) = self.json(args, "");
        assert_eq!((found, &reply["ok"]), (code, &Value::Bool(true)), "{args:?}: {reply}");
        reply["value"].take()
    }

    #[track_caller]
    pub(crate) fn ok(&self, args: &[&str]) -> Value {
        self.exits(0, args)
    }

    pub(crate) fn spawn(&self, args: &[&str]) -> Background {
        let mut command = self.command(args);
        Background(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }
}

/// A command that is killed, with SIGKILL, when this is dropped.
pub(crate) struct Background(pub(crate) Child);

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Waits for a condition. The limit only keeps a broken test from hanging.
#[track_caller]
pub(crate) fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(120), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
