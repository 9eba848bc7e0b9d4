//! One command on a prepared store, and what must hold however that command ends.

use std::{collections::BTreeSet, fs, path::Path, process::Command};

use assize_store::sqlite::{self, connect_read_only};
use serde_json::{Value, json};

use super::strace::{Fault, Point, Traced, trace};
use crate::support::scene::Scene;

pub(super) type Checked<T = ()> = Result<T, String>;

/// The entries that a repeat or a resume must never add again.
const EFFECTS: &str = "SELECT kind || ' ' || count(*) FROM journal WHERE key IS NOT NULL OR kind IN
    ('created', 'recorded', 'contribution_admitted', 'sealed', 'canceled') GROUP BY kind";
const DIGESTS: &str = "SELECT hex(digest) FROM journal";
/// Where a backup goes, and where a restore comes from.
pub(super) const COPY: &str = "out/copy.db";

fn require(holds: bool, fault: impl FnOnce() -> String) -> Checked {
    if holds { Ok(()) } else { Err(fault()) }
}

/// Empty if there is no such database.
fn rows(database: &Path, sql: &str) -> BTreeSet<String> {
    let read = || {
        let database = connect_read_only(database).ok()?;
        let mut query = database.prepare(sql).ok()?;
        query.query_map([], |row| row.get(0)).ok()?.collect::<Result<_, _>>().ok()
    };
    read().unwrap_or_default()
}

pub(super) struct Trial {
    pub(super) scene: Scene,
    args: Vec<&'static str>,
    /// The entries that were acknowledged before the command.
    earlier: BTreeSet<String>,
    /// From a run with no fault: its calls, its effects, and how the assessment then ends.
    pub(super) points: Vec<Point>,
    effects: BTreeSet<String>,
    ending: Value,
}

impl Trial {
    pub(super) fn new(mut scene: Scene, line: &'static str, input: &str) -> Self {
        // These faults never pass.
        scene.set("ASSIZE_PATIENCE", "0");
        scene.write("input", input);
        for folder in ["store", "out", "prepared"] {
            fs::create_dir_all(scene.path(folder)).unwrap();
        }
        copy(&scene, &["../store", "out", "prepared"]);
        let earlier = rows(&scene.path("store/assize.db"), DIGESTS);
        let args = line.split(' ').collect();
        let effects = BTreeSet::new();
        let ending = Value::Null;
        let mut trial = Self { scene, args, earlier, points: vec![], effects, ending };
        let clean = trial.run(None);
        assert_eq!(clean.reply["ok"], true, "{line}: {}", clean.reply);
        trial.points = clean.points;
        trial.effects = trial.rows(EFFECTS);
        trial.ending = trial.finish().unwrap();
        trial
    }

    /// Runs the command on the store as it was prepared.
    pub(super) fn run(&self, aim: Option<(Fault, &Point)>) -> Traced {
        self.reset();
        trace(&self.scene, &self.args, aim)
    }

    pub(super) fn reset(&self) {
        ["store", "out"].iter().for_each(|name| fs::remove_dir_all(self.scene.path(name)).unwrap());
        copy(&self.scene, &["prepared/store", ".."]);
        copy(&self.scene, &["prepared/out", "."]);
    }

    pub(super) fn rows(&self, sql: &str) -> BTreeSet<String> {
        rows(&self.scene.path("store/assize.db"), sql)
    }

    /// Judges the store that a run left, then repeats the command and ends the assessment.
    pub(super) fn judge(&self, fault: Fault, reply: &Value) -> Checked {
        let acknowledged = reply["ok"] == true;
        let clear =
            matches!(reply["error"]["code"].as_str(), Some("UNAVAILABLE" | "OUTCOME_UNKNOWN"));
        require(acknowledged || clear || fault == Fault::Kill, || format!("unclear: {reply}"))?;
        if self.args == ["store", "migrate"] {
            self.is_one_version_whole()?;
        }
        self.verify()?;
        require(self.earlier.is_subset(&self.kept()), || "an earlier entry is lost".into())?;
        let effects = self.rows(EFFECTS);
        require(!acknowledged || effects == self.effects, || {
            format!("the acknowledged command is lost: {effects:?}")
        })?;
        if self.args.starts_with(&["store", "backup"]) {
            let copy = self.scene.path(COPY);
            let whole = rows(&copy, DIGESTS) == self.earlier
                && rows(&copy, "PRAGMA integrity_check") == BTreeSet::from(["ok".into()]);
            require(whole || !(acknowledged || copy.exists()), || "the backup is partial".into())?;
            let _ = fs::remove_file(copy);
        }

        self.call(&self.args, &self.scene.read("input"))?;
        let ending = self.finish()?;
        require(ending == self.ending, || format!("it ends as {ending}, not {}", self.ending))
    }

    /// Looks before the next opening finishes a migration.
    fn is_one_version_whole(&self) -> Checked {
        let faults = connect_read_only(&self.scene.path("store/assize.db")).and_then(|database| {
            sqlite::structural_faults(&database, sqlite::inspect(&database)?.version())
        });
        let whole = faults.as_ref().is_ok_and(Vec::is_empty) && self.rows(DIGESTS) == self.earlier;
        require(whole, || format!("the store is between versions: {faults:?}"))
    }

    /// The live journal. What a restore replaces must be kept whole among the backups.
    fn kept(&self) -> BTreeSet<String> {
        let live = self.rows(DIGESTS);
        if !self.args.starts_with(&["store", "restore"]) || live == self.earlier {
            return live;
        }
        let backups = fs::read_dir(self.scene.path("store/backups")).into_iter().flatten();
        let mut journals =
            backups.map(|kept| rows(&kept.unwrap().path().join("assize.db"), DIGESTS));
        journals.find(|journal| *journal == self.earlier).unwrap_or_default()
    }

    /// Resumes the newest assessment to its end, and gives all that a fault must not change.
    fn finish(&self) -> Checked<Value> {
        let mut view = self.call(&["status", "latest"], "")?;
        if view["state"] != "SEALED" && view["state"] != "CANCELED" {
            view = self.call(&["resume", "latest", "--force"], "")?;
        }
        self.verify()?;
        let findings = self.call(&["findings", "latest"], "")?;
        let findings = findings["findings"].as_array().unwrap().iter();
        let gist = |finding: &Value| json!([finding["fingerprint"], finding["state"]]).to_string();
        let findings: Vec<_> = findings.map(gist).collect();
        Ok(json!([view["state"], view["verdict"], findings, self.rows(EFFECTS)]))
    }

    fn verify(&self) -> Checked {
        // A fault may come before there is a database, and `verify` creates none.
        self.call(&["store", "status"], "")?;
        let audit = self.call(&["verify"], "")?;
        require(audit["valid"] == true, || format!("it does not verify: {audit}"))
    }

    fn call(&self, args: &[&str], input: &str) -> Checked<Value> {
        let (_, mut reply) = self.scene.json(args, input);
        require(reply["ok"] == true, || format!("{args:?}: {reply}"))?;
        Ok(reply["value"].take())
    }
}

/// No process has the store open, so a copy of its files is whole.
fn copy(scene: &Scene, args: &[&str]) {
    let status = Command::new("cp").arg("-a").args(args).current_dir(scene.path("")).status();
    assert!(status.unwrap().success());
}
