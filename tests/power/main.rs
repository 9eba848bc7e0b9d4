//! Power cuts under the real library. A binary of its own, since it replaces SQLite's default VFS.
//!
//! `ASSIZE_SEED` picks the run, and `ASSIZE_POWER_LOSSES` its length.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod disk;
mod vfs;
mod workload;

use std::fs;

use assize::{Assessment, Assize, ErrorCode, Verify};
use fastrand::Rng;

use disk::Disk;
use vfs::{Call, Recorder};
use workload::{STEPS, Workload};

type Checked<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// Once it returns, no thread holds the store open.
fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

fn require(holds: bool, fault: String) -> Checked {
    if holds { Ok(()) } else { Err(fault.into()) }
}

fn id(answers: &[Assessment]) -> &str {
    answers.last().map_or("", |view| &view.id)
}

/// The size of the journal, which must verify.
async fn entries(assize: &Assize) -> Checked<u64> {
    let audit = assize.verify(Verify::default()).await?;
    require(audit.valid, format!("{audit:?}")).map(|()| audit.entries)
}

/// The workload with no fault.
struct Reference {
    old: bool,
    answers: Vec<Assessment>,
    /// The size of the journal before each step, and after the last.
    entries: Vec<u64>,
}

impl Reference {
    fn new(old: bool) -> Self {
        let workload = Workload::new(old, 0);
        let _recorder = Recorder::new(&workload.store);
        block_on(async {
            let assize = Assize::open(&workload.store).await.unwrap();
            let (mut answers, mut sizes) = (vec![], vec![entries(&assize).await.unwrap()]);
            for n in 0..STEPS.len() {
                answers.push(workload.step(&assize, n, id(&answers)).await.unwrap());
                sizes.push(entries(&assize).await.unwrap());
            }
            Self { old, answers, entries: sizes }
        })
    }

    /// The store holds every answer, and beyond them at most the one step that was under way.
    async fn check(&self, assize: &Assize, answers: &[Assessment]) -> Checked {
        for Assessment { id, revision, head, .. } in answers {
            let found = assize.status_at(id, *revision).await.is_ok_and(|view| view.head == *head);
            require(found, format!("revision {revision} was acknowledged, and is lost"))?;
        }
        let (done, found) = (answers.len(), entries(assize).await?);
        let allowed = self.entries[done]..=self.entries[STEPS.len().min(done + 1)];
        require(allowed.contains(&found), format!("{found} entries after {done} steps"))
    }
}

#[derive(Debug, Default)]
struct Reach {
    losses: u64,
    /// While the store was being created or migrated.
    opening: u64,
    /// While the log was being folded into the database on closing.
    closing: u64,
    /// Unsynced sectors, truncations and deletions.
    dropped: u64,
}

/// Takes the workload to its end. The power fails in every life of the store, so each life begins
/// with the recovery from the last, and repeats the step that had no answer.
fn survive(reference: &Reference, seed: u64, syncs_work: bool, reach: &mut Reach) -> Checked {
    let mut rng = Rng::with_seed(seed);
    // The largest records fill the log, so that it is folded in and reused while the store is open.
    let record_bytes = if rng.u8(..16) == 0 { 1_000_000 } else { rng.usize(..20_000) };
    let workload = Workload::new(reference.old, record_bytes);
    let mut answers = Vec::new();
    while answers.len() < STEPS.len() {
        let (disk, recorder) = (Disk::read(&workload.store), Recorder::new(&workload.store));
        let done = answers.len();
        // Where the opening ended, and then where each step was answered.
        let mut marks = Vec::new();
        block_on(async {
            let assize = Assize::open(&workload.store).await?;
            marks.push(recorder.position());
            reference.check(&assize, &answers).await?;
            for n in done..STEPS.len().min(done + rng.usize(1..8)) {
                let view = workload.step(&assize, n, id(&answers)).await?;
                marks.push(recorder.position());
                let gist = |view: &Assessment| (view.revision, view.state, view.verdict);
                require(gist(&view) == gist(&reference.answers[n]), format!("step {n}: {view:?}"))?;
                answers.push(view);
            }
            Checked::Ok(())
        })?;

        // Cuts favour a creation or a migration, and the moments just before and after a sync.
        let mut calls = recorder.finish();
        let syncs: Vec<_> =
            (0..calls.len()).filter(|&at| matches!(calls[at].1, Call::Sync)).collect();
        let cut = match rng.choice(syncs) {
            _ if marks[0] > 0 && rng.bool() => rng.usize(..marks[0]),
            Some(sync) if rng.bool() => sync + rng.usize(..2),
            _ => rng.usize(..=calls.len()),
        };
        calls.truncate(cut);
        calls.retain(|(_, call)| syncs_work || !matches!(call, Call::Sync));
        answers.truncate(done + marks[1..].iter().filter(|&&mark| mark <= cut).count());
        reach.dropped += disk.cut(&calls, [0.0, 0.5, 0.98, 1.0][rng.usize(..4)], &mut rng);
        reach.losses += 1;
        reach.opening += u64::from(cut < marks[0]);
        reach.closing += u64::from(cut > marks[marks.len() - 1]);
    }
    block_on(async { reference.check(&Assize::open(&workload.store).await?, &answers).await })
}

#[test]
fn nothing_acknowledged_is_lost_or_applied_twice() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (mut seed, losses) = (setting("ASSIZE_SEED", 1), setting("ASSIZE_POWER_LOSSES", 100));
    let (references, mut reach) = ([false, true].map(Reference::new), Reach::default());
    while reach.losses < losses {
        let result = survive(&references[seed as usize % 2], seed, true, &mut reach);
        result.unwrap_or_else(|fault| panic!("ASSIZE_SEED={seed}: {fault}"));
        seed += 1;
    }
    println!("{reach:?}");
    assert!(reach.dropped > 0);
}

/// This is what `synchronous=OFF` does.
#[test]
fn a_store_that_never_syncs_is_caught_losing_data() {
    let reference = Reference::new(false);
    let mut faults =
        (0..20).filter_map(|seed| survive(&reference, seed, false, &mut Reach::default()).err());
    assert!(faults.any(|fault| fault.to_string().contains("was acknowledged, and is lost")));
}

#[test]
fn a_commit_whose_sync_failed_is_settled_by_its_key_after_a_power_cut() {
    for reached_the_disk in [false, true] {
        let workload = Workload::new(false, 0);
        let (disk, recorder) = (Disk::read(&workload.store), Recorder::new(&workload.store));
        let (before, cut) = block_on(async {
            let assize = Assize::open(&workload.store).await.unwrap();
            let id = workload.step(&assize, 0, "").await.unwrap().id;
            let before = workload.step(&assize, 1, &id).await.unwrap();
            recorder.fail_syncs(true);
            let failed = workload.step(&assize, 2, &id).await.unwrap_err();
            assert_eq!(failed.code(), ErrorCode::OutcomeUnknown);

            let cut = recorder.position();
            recorder.fail_syncs(false);
            (before, cut)
        });
        disk.cut(&recorder.finish()[..cut], f64::from(reached_the_disk), &mut Rng::with_seed(0));
        assert!(fs::exists(workload.store.join("assize.db-wal")).unwrap());

        block_on(async {
            let assize = Assize::open(&workload.store).await.unwrap();
            let found = assize.status(&before.id).await.unwrap().revision;
            assert_eq!(found, before.revision + u64::from(reached_the_disk));
            let settled = workload.step(&assize, 2, &before.id).await.unwrap();
            assert_eq!(settled.revision, before.revision + 1);
        });
    }
}

#[test]
fn a_commit_whose_sync_failed_cannot_come_back_once_another_was_answered() {
    let workload = Workload::new(false, 0);
    let (disk, recorder) = (Disk::read(&workload.store), Recorder::new(&workload.store));
    let (before, cut) = block_on(async {
        let assize = Assize::open(&workload.store).await.unwrap();
        let id = workload.step(&assize, 0, "").await.unwrap().id;
        let before = workload.step(&assize, 1, &id).await.unwrap();
        recorder.fail_syncs(true);
        workload.step(&assize, 2, &id).await.unwrap_err();
        recorder.fail_syncs(false);
        // This writes nothing of its own, and its answer rests on the failed commit being absent.
        let mut guard = assize::Guard::default();
        guard.expect_revision = Some(before.revision + 1);
        assert_eq!(assize.cancel(&id, None, guard).await.unwrap_err().code(), ErrorCode::Conflict);
        (before, recorder.position())
    });
    disk.cut(&recorder.finish()[..cut], 1.0, &mut Rng::with_seed(0));
    let after = block_on(async { Assize::open(&workload.store).await?.status(&before.id).await });
    assert_eq!(after.unwrap().revision, before.revision);
}
