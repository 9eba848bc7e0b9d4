//! A kill, a full disk or an I/O error at each call by which a command changes a file.
//!
//! These tests need strace, so `.ci/faults` runs them. Of each operation they take
//! `ASSIZE_FAULT_POINTS` syncs and as many other calls, which `ASSIZE_SEED` picks.

mod operations;
mod power;
mod strace;
mod trial;

use std::fs;

use fastrand::Rng;

use strace::{Fault, Point, Traced};
use trial::Trial;

fn sweep(name: &str, trial: &Trial) {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let seed = setting("ASSIZE_SEED", 1);
    let most = setting("ASSIZE_FAULT_POINTS", 2) as usize;
    let mut rng = Rng::with_seed(seed);
    let (syncs, others): (Vec<_>, Vec<_>) = trial.points.iter().partition(|point| point.is_sync());
    assert!(!syncs.is_empty() && !others.is_empty(), "the trace was not understood");

    let mut faults = Vec::new();
    let mut tally = String::new();
    for fault in [Fault::Kill, Fault::Full, Fault::Io] {
        for (kind, points) in [("syncs", &syncs), ("writes", &others)] {
            let mut hits = 0;
            for point in rng.choose_multiple(points.iter().copied(), most.min(points.len())) {
                let Traced { reply, hit, .. } = trial.run(Some((fault, point)));
                if hit {
                    hits += 1;
                }
                // strace cannot fail a call if an earlier thread has counted as far on that file.
                let missed = !hit && fault == Fault::Kill && point.is_sync();
                let found = trial.judge(fault, &reply).err().or(missed.then(|| "missed".into()));
                faults.extend(found.map(|found| format!("{fault:?} at {point:?}: {found}")));
            }
            tally += &format!(" {fault:?} at {hits} of {} {kind};", points.len());
        }
    }
    println!("{name}:{tally}");
    assert!(faults.is_empty(), "ASSIZE_SEED={seed}\n{}", faults.join("\n"));
}

macro_rules! sweeps {
    ($($operation:ident),*) => {$(
        #[test]
        #[ignore = "needs strace"]
        fn $operation() {
            sweep(stringify!($operation), &operations::$operation());
        }
    )*};
}

sweeps!(create, start, submit, seal, cancel, resume, migration, backup, restore);

/// The syncs of the log: of its header, then of each commit, and last before it is folded in.
fn log_syncs(trial: &Trial) -> Vec<&Point> {
    trial.points.iter().filter(|point| point.is_sync() && point.file.ends_with("-wal")).collect()
}

#[test]
#[ignore = "needs strace"]
fn a_commit_whose_sync_failed_can_be_there_and_is_settled_by_its_key() {
    // The first commit stores the finding's text. Since it cannot be folded in, the log stays.
    let trial = operations::submit();
    let Traced { reply, hit, .. } = trial.run(Some((Fault::Full, log_syncs(&trial)[2])));
    assert!(hit && reply["error"]["code"] == "OUTCOME_UNKNOWN", "{reply}");
    assert_eq!(trial.scene.entries("contribution_admitted"), 1);
    trial.judge(Fault::Full, &reply).unwrap();
}

#[test]
#[ignore = "needs strace"]
fn a_full_disk_during_a_migration_leaves_the_old_version() {
    let trial = operations::migration();
    for file in ["backups/partial", "assize.db-wal"] {
        let write = trial.points.iter().filter(|p| p.call == "pwrite64" && p.file.ends_with(file));
        let Traced { reply, .. } = trial.run(Some((Fault::Full, write.take(4).last().unwrap())));
        assert!(reply["error"]["message"].as_str().unwrap().contains("disk space"), "{reply}");
        assert!(trial.rows("SELECT user_version || '' FROM pragma_user_version").contains("1"));
        assert!(!trial.scene.path("store/backups/partial").exists());
        trial.judge(Fault::Full, &reply).unwrap();
    }
}

/// Each fault strikes after the commit, while only the log holds it. Then the log is taken away.
#[test]
#[ignore = "needs strace"]
fn a_planted_loss_is_caught() {
    let trial = operations::submit();
    let acknowledged = trial.run(None).reply;
    for fault in [Fault::Kill, Fault::Full, Fault::Io] {
        assert!(trial.run(Some((fault, log_syncs(&trial).pop().unwrap()))).hit);
        fs::remove_file(trial.scene.path("store/assize.db-wal")).unwrap();
        let found = trial.judge(fault, &acknowledged).unwrap_err();
        assert!(found.contains("the acknowledged command is lost"), "{found}");
    }
    trial.scene.write("store/assize.db", "");
    assert_eq!(trial.judge(Fault::Kill, &acknowledged).unwrap_err(), "an earlier entry is lost");
}

#[test]
#[ignore = "needs strace"]
fn a_command_that_applies_twice_is_caught() {
    let trial = Trial::new(operations::start().scene, "start subject", "");
    let reply = trial.run(None).reply;
    assert!(trial.judge(Fault::Kill, &reply).unwrap_err().contains("it ends as"));
}
