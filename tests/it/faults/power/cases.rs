//! Each command under test, and what must hold of the files after a power cut in it.

use std::{fs, path::Path};

use assize_kernel::Digest;
use assize_store::{
    migrations,
    sqlite::{self, connect_read_only},
};
use serde_json::Value;

use super::tape::Tape;
use crate::{
    faults::trial::Checked,
    support::{Sandbox, project, scene::outside},
};

/// The folder that loses power.
pub(super) const DISK: &str = "disk";
const DATABASE: &str = "disk/store/assize.db";
const BACKUPS: &str = "disk/store/backups";
const COPY: &str = "disk/out/copy.db";

/// The digests of a journal's entries.
type Journal = Vec<String>;

pub(super) struct Case {
    pub(super) sandbox: Sandbox,
    pub(super) tape: Tape,
    /// The store's journal before the command, and after it.
    old: Option<Journal>,
    new: Option<Journal>,
    /// What was at `COPY` before the command.
    old_copy: Option<Vec<u8>>,
    /// The steps up to this version were taken elsewhere, and their backups are not here.
    inherited: u32,
    judge: fn(&Self, bool) -> Checked,
}

impl Case {
    fn new(sandbox: Sandbox, line: &str, judge: fn(&Self, bool) -> Checked) -> Self {
        let (old, old_copy) = (journal(&sandbox.path(DATABASE)), fs::read(sandbox.path(COPY)).ok());
        let tape = Tape::record(&sandbox, DISK, &line.split(' ').collect::<Vec<_>>());
        let new = journal(&sandbox.path(DATABASE));
        Self { sandbox, tape, old, new, old_copy, inherited: 0, judge }
    }

    pub(super) fn judge(&self, acknowledged: bool) -> Checked {
        (self.judge)(self, acknowledged)
    }

    fn call(&self, args: &[&str]) -> Checked<Value> {
        let (code, mut reply) = self.sandbox.json(args, "");
        require(code == 0, &format!("{args:?}: {reply}"))?;
        Ok(reply["value"].take())
    }

    /// The store is of one version, verifies, and has each backup that its history names.
    fn whole_store(&self) -> Checked<(u32, Option<Journal>)> {
        self.call(&["verify"])?;
        let path = self.sandbox.path(DATABASE);
        let database = connect_read_only(&path).map_err(|error| error.to_string())?;
        let schema = sqlite::inspect(&database).map_err(|error| error.to_string())?;
        let faults = sqlite::structural_faults(&database, schema.version());
        require(faults.is_ok_and(|it| it.is_empty()), "the store is between versions")?;
        for step in schema.history.iter().filter(|step| step.version > self.inherited) {
            let Some(name) = &step.backup else { continue };
            let bytes = fs::read(self.sandbox.path(BACKUPS).join(name)).ok();
            let is_whole = bytes.as_deref().map(digest) == step.backup_digest;
            require(is_whole, &format!("{name}, which its history names, is lost"))?;
        }
        Ok((schema.version(), journal(&path)))
    }
}

fn require(holds: bool, fault: &str) -> Checked {
    if holds { Ok(()) } else { Err(fault.into()) }
}

fn digest(bytes: &[u8]) -> String {
    Digest::of(bytes).to_string()
}

/// `None` if there is no sound database.
fn journal(database: &Path) -> Option<Journal> {
    let database = connect_read_only(database).ok()?;
    let check: String = database.query_row("PRAGMA integrity_check", [], |row| row.get(0)).ok()?;
    let mut query = database.prepare("SELECT hex(digest) FROM journal ORDER BY 1").ok()?;
    let digests = query.query_map([], |row| row.get(0)).ok()?.collect::<Result<_, _>>();
    digests.ok().filter(|_| check == "ok")
}

fn empty() -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.set("ASSIZE_STORE", "disk/store");
    fs::create_dir_all(sandbox.path("disk/out")).unwrap();
    sandbox
}

/// With a backup, and later entries that only its log holds, as after a kill.
fn used() -> Sandbox {
    let sandbox = empty();
    sandbox.write("subject/a.js", "query(input)\n");
    sandbox.write("assize.toml", format!("policies = []\n{}", outside("a", "")));
    sandbox.ok(&["start", "subject", "--config", "assize.toml"]);
    sandbox.ok(&["store", "backup", "-o", COPY]);
    let reader = connect_read_only(&sandbox.path(DATABASE)).unwrap();
    sqlite::inspect(&reader).unwrap();
    sandbox.ok(&["cancel", "latest"]);
    drop(reader);
    assert!(sandbox.path("disk/store/assize.db-wal").metadata().unwrap().len() > 0);
    sandbox
}

fn fixture(version: u32) -> Vec<u8> {
    fs::read(project(&format!("tests/fixtures/stores/v{version}/assize.db"))).unwrap()
}

pub(super) fn migration() -> Case {
    let sandbox = empty();
    sandbox.write(DATABASE, fixture(1));
    Case::new(sandbox, "store migrate", |case, acknowledged| {
        let (version, journal) = case.whole_store()?;
        require(journal == case.old, "the journal has changed")?;
        let stands = version == migrations::VERSION;
        require(stands || !acknowledged, "the acknowledged migration is lost")?;
        case.call(&["store", "migrate"]).map(drop)
    })
}

/// It replaces an earlier backup.
pub(super) fn backup() -> Case {
    Case::new(used(), "store backup -o disk/out/copy.db", |case, acknowledged| {
        let copy = fs::read(case.sandbox.path(COPY)).ok();
        if copy == case.old_copy {
            require(!acknowledged, "the acknowledged backup is lost")?;
        } else {
            let is_whole = copy.is_some_and(|copy| case.tape.answer["digest"] == digest(&copy));
            let is_whole = is_whole && journal(&case.sandbox.path(COPY)) == case.old;
            require(is_whole, "the backup is partial")?;
        }
        require(case.whole_store()?.1 == case.old, "the journal has changed")
    })
}

pub(super) fn restore() -> Case {
    Case::new(used(), "store restore disk/out/copy.db", judge_restore)
}

/// There is no store yet, and the backup must be migrated.
pub(super) fn restore_of_an_older_backup_elsewhere() -> Case {
    let (sandbox, inherited) = (empty(), migrations::VERSION - 1);
    sandbox.write(COPY, fixture(inherited));
    Case { inherited, ..Case::new(sandbox, "store restore disk/out/copy.db", judge_restore) }
}

fn judge_restore(case: &Case, acknowledged: bool) -> Checked {
    let is_there = case.sandbox.path(DATABASE).exists();
    let live = if is_there { case.whole_store()?.1 } else { None };
    if live == case.old {
        require(!acknowledged, "the acknowledged restore is lost")?;
        return case.call(&["store", "restore", COPY]).map(drop);
    }
    require(live == case.new, "the store is neither the old one nor the restored one")?;
    let kept = case.tape.answer["kept"].as_str();
    let kept = kept.and_then(|folder| journal(&case.sandbox.path(folder).join("assize.db")));
    require(kept == case.old, "the store that the restore replaced is lost")
}

pub(super) fn signing_key() -> Case {
    Case::new(used(), "key generate", |case, acknowledged| {
        if !case.sandbox.path("disk/store/signing.key").exists() {
            return require(!acknowledged, "the acknowledged key is lost");
        }
        let shown = case.call(&["key", "show"]).unwrap_or_default();
        require(shown == case.tape.answer, "the key is partial")
    })
}
