//! Verifying a store: its structure, its blobs, each stream, and the projections.

use std::{collections::BTreeSet, fmt};

use assize_governance::{
    Fold,
    lease::{
        Lease,
        account::{Account, Census},
    },
    repository::Repository,
    token::Token,
    trust::Agent,
};
use assize_kernel::Digest;
use assize_store::{
    Error, Head, IndexFault, Reader, Store, Summary,
    migrations::{self, Progress},
};
use rayon::prelude::*;

use super::{
    STORE_STREAM, StoreHistory,
    evidence::{Blobs, Stored},
    missions,
    replay::{Replay, unchain},
    repositories,
    store_history::PrunedLease,
};
use crate::ledger::{Assessment, Folded, is_assessment, kind, stream_of};

const PAGE: usize = 512;
const WRONG_FENCE: &str = "its `fence` column does not match its payload";

/// Something that replay found wrong.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    /// `None` for a fault of the store as a whole.
    pub stream: Option<String>,
    pub revision: Option<u64>,
    pub message: String,
    /// It is in a table that can be made again from the journal.
    pub in_projection: bool,
}

impl Fault {
    pub fn of_store(message: impl ToString) -> Self {
        Self { stream: None, revision: None, message: message.to_string(), in_projection: false }
    }

    pub fn at(stream: &str, revision: u64, message: impl ToString) -> Self {
        Self { stream: Some(stream.into()), revision: Some(revision), ..Self::of_store(message) }
    }

    fn projected(stream: &str, revision: u64, message: impl ToString) -> Self {
        Self { in_projection: true, ..Self::at(stream, revision, message) }
    }
}

impl From<IndexFault> for Fault {
    fn from(fault: IndexFault) -> Self {
        let unlike = |tables| format!("the index of {tables} does not match the journal");
        match fault {
            IndexFault::Gap(stream, revision) => {
                Self::at(&stream, revision, "it is missing, or another entry stands in its turn")
            }
            // Replay reads through this index, so with it damaged the record is not known to be sound.
            IndexFault::Places(stream, revision) => Self::at(&stream, revision, unlike("places")),
            IndexFault::Keys(stream, revision) => {
                Self::projected(&stream, revision, unlike("keys"))
            }
            IndexFault::StrayRow => Self {
                in_projection: true,
                ..Self::of_store("an index of the journal has a row that is of no stream")
            },
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((stream, revision)) = self.stream.as_ref().zip(self.revision) {
            write!(f, "entry {revision} of {stream}: ")?;
        }
        f.write_str(&self.message)
    }
}

#[derive(Debug, Default)]
pub struct Audit {
    pub streams: u64,
    pub entries: u64,
    pub faults: Vec<Fault>,
}

impl Audit {
    fn merge(mut self, other: Self) -> Self {
        self.streams += other.streams;
        self.entries += other.entries;
        self.faults.extend(other.faults);
        self
    }

    /// Damage is a result of verifying. Other errors mean that it could not be done.
    fn note<T>(
        &mut self,
        result: Result<T, Error>,
        fault: impl FnOnce(String) -> Fault,
    ) -> Result<Option<T>, Error> {
        match result {
            Err(Error::Database(migrations::Error::Corrupt(message))) => {
                self.faults.push(fault(message.to_string()));
                Ok(None)
            }
            other => other.map(Some),
        }
    }
}

/// Replays one assessment, and gives it as far as it was sound.
pub fn verify_assessment(store: &Store, id: &str) -> Result<(Audit, Assessment), Error> {
    with_history(store, |history, own| {
        let (mut audit, assessment) = replay(store, id, history, &Blobs::new(store, None))?;
        audit.faults.extend(own.faults);
        let unplaced = audit.note(store.read(|it| it.index_faults(Some(id))), Fault::of_store)?;
        audit.faults.extend(unplaced.into_iter().flatten().map(Fault::from));
        Ok((audit, assessment))
    })
}

pub fn verify_store(store: &Store, progress: Progress) -> Result<Audit, Error> {
    let (structure, streams) = rayon::join(
        || verify_structure(store),
        || {
            with_history(store, |history, mut audit| {
                let walked = verify_contents(store, history, &mut audit, progress);
                audit.note(walked, Fault::of_store).map(|_| (audit, ()))
            })
        },
    );
    let (structure, index) = structure?;
    let mut audit = structure.merge(streams?.0);
    audit.faults.extend(index.into_iter().map(Fault::from));
    Ok(audit)
}

/// The faults of the database, and if it has none, those of the journal's index.
fn verify_structure(store: &Store) -> Result<(Audit, Vec<IndexFault>), Error> {
    let mut audit = Audit::default();
    let faults = audit.note(store.structural_faults(), Fault::of_store)?;
    audit.faults.extend(faults.into_iter().flatten().map(Fault::of_store));
    if !audit.faults.is_empty() {
        return Ok((audit, vec![]));
    }
    let index = audit.note(store.read(|reader| reader.index_faults(None)), Fault::of_store)?;
    Ok((audit, index.unwrap_or_default()))
}

/// The faults of the journal's index, if they keep replay from reading a journal that has no gap.
pub(crate) fn faults_that_hide_entries(store: &Store) -> Result<Vec<Fault>, Error> {
    let (_, index) = verify_structure(store)?;
    let hides = index.iter().any(|fault| matches!(fault, IndexFault::Places(..)));
    let has_gap = index.iter().any(|fault| matches!(fault, IndexFault::Gap(..)));
    Ok(if hides && !has_gap { index.into_iter().map(Fault::from).collect() } else { vec![] })
}

/// Gives the faults of the projections, and refuses a store with any other.
pub(crate) fn require_sound_record(store: &Store, progress: Progress) -> Result<Vec<Fault>, Error> {
    let faults = verify_store(store, progress)?.faults;
    match faults.iter().find(|fault| !fault.in_projection) {
        Some(fault) => Err(Error::corrupt(fault.to_string())),
        None => Ok(faults),
    }
}

/// Gives `verify` the store's own stream and its audit. A prune or an import beside it can look
/// like damage, so after one it starts again.
fn with_history<T>(
    store: &Store,
    verify: impl Fn(&StoreHistory, Audit) -> Result<(Audit, T), Error>,
) -> Result<(Audit, T), Error> {
    let last = || store.read(|reader| reader.last(STORE_STREAM)).ok();
    loop {
        let before = last();
        let (own, history) = replay_other::<StoreHistory>(store, STORE_STREAM, 0)?;
        let (audit, value) = verify(&history, own)?;
        if audit.faults.is_empty() || last() == before {
            return Ok((audit, value));
        }
    }
}

fn verify_contents(
    store: &Store,
    history: &StoreHistory,
    audit: &mut Audit,
    progress: Progress,
) -> Result<(), Error> {
    let damaged = damaged_blobs(store, progress)?;
    let changed = |digest| Fault::of_store(format!("blob {digest} was changed"));
    audit.faults.extend(damaged.iter().map(changed));
    audit.faults.extend(damaged_parts(store)?);
    let blobs = Blobs::new(store, Some(damaged));
    let verify = |stream: &String| match &**stream {
        STORE_STREAM => Ok(Audit::default()),
        id if is_assessment(id) => Ok(replay(store, id, history, &blobs)?.0),
        name if name.starts_with(Agent::PREFIX) => Ok(replay_other::<Agent>(store, name, 0)?.0),
        name if name.starts_with(Lease::PREFIX) => {
            let pruned = history.pruned_leases.get(&name[Lease::PREFIX.len()..]);
            Ok(replay_other::<Lease>(store, name, pruned.map_or(0, |it| it.revision))?.0)
        }
        name if name.starts_with(Account::PREFIX) => Ok(replay_other::<Account>(store, name, 0)?.0),
        Census::PREFIX => Ok(replay_other::<Census>(store, stream, 0)?.0),
        name if name.starts_with(Token::PREFIX) => Ok(replay_other::<Token>(store, name, 0)?.0),
        name if name.starts_with(Repository::PREFIX) => replay_repository(store, name),
        other => {
            let faults = vec![Fault::at(other, 1, "Assize keeps no stream of such a name")];
            Ok::<_, Error>(Audit { streams: 1, entries: 0, faults })
        }
    };

    let mut after = String::new();
    loop {
        let mut streams = store.read(|reader| reader.streams(&after, PAGE))?;
        let page =
            streams.par_iter().map(verify).try_reduce(Audit::default, |a, b| Ok(a.merge(b)))?;
        *audit = std::mem::take(audit).merge(page);
        progress("replaying entries", audit.entries, 0);
        match streams.pop() {
            Some(last) => after = last,
            None => break,
        }
    }

    // It takes each stream to be sound, and would only repeat the fault of one that is not.
    if audit.faults.iter().all(|fault| fault.in_projection) {
        match missions::faults(store, history) {
            Ok(faults) => audit.faults.extend(faults),
            Err(crate::Error::Store(error)) => return Err(error),
            Err(broken_line) => audit.faults.push(Fault::of_store(broken_line)),
        }
    }

    store.read(|reader| {
        for id in reader.stray_streams()? {
            let why = "a table names this stream, but its entries are gone";
            audit.faults.push(Fault::projected(&id, 1, why));
        }
        for id in reader.misplaced()? {
            audit.faults.push(Fault::projected(
                &id,
                1,
                "the `assessments` table has it out of order",
            ));
        }
        for id in history.pruned.iter().chain(history.imported.keys()) {
            if reader.head_at(id, 1)?.is_none() {
                audit.faults.push(Fault::at(id, 1, "it was pruned or imported, and is now gone"));
            }
        }
        for (id, &PrunedLease { revision, .. }) in &history.pruned_leases {
            let stream = stream_of::<Lease>(id);
            if reader.head_at(&stream, revision)?.is_none() {
                audit.faults.push(Fault::at(&stream, revision, "it was pruned, and is now gone"));
            }
        }
        Ok(())
    })
}

fn damaged_blobs(store: &Store, progress: Progress) -> Result<BTreeSet<Digest>, Error> {
    let mut damaged = BTreeSet::new();
    let mut cursor = i64::MIN;
    let mut done = 0;
    loop {
        let page = store.read(|reader| {
            let page = reader.blobs(cursor, PAGE)?;
            for (_, digest) in &page {
                match reader.blob(digest) {
                    Err(Error::Database(migrations::Error::Corrupt(_))) => {
                        _ = damaged.insert(*digest)
                    }
                    other => _ = other?,
                }
            }
            Ok::<_, Error>(page)
        })?;
        let Some(&(last, _)) = page.last() else { return Ok(damaged) };
        cursor = last;
        done += page.len() as u64;
        progress("checking blobs", done, 0);
    }
}

/// A part that no blob lists is checked too, since the next manifest may share it.
fn damaged_parts(store: &Store) -> Result<Vec<Fault>, Error> {
    let needless = store.read(|reader| reader.blobs_with_needless_parts())?;
    let listing =
        |digest| Fault::of_store(format!("the list of parts of blob {digest} was changed"));
    let mut faults: Vec<_> = needless.iter().map(listing).collect();
    let mut cursor = i64::MIN;
    loop {
        let page = store.read(|reader| reader.checked_parts(cursor, PAGE))?;
        let Some(&(last, ..)) = page.last() else { return Ok(faults) };
        cursor = last;
        for (_, digest, _) in page.iter().filter(|(.., is_sound)| !is_sound) {
            faults.push(Fault::of_store(format!("part {digest} of a manifest was changed")));
        }
    }
}

fn replay(
    store: &Store,
    id: &str,
    history: &StoreHistory,
    blobs: &Blobs,
) -> Result<(Audit, Assessment), Error> {
    let evidence = Stored { blobs, erased: history.is_erased(id) };
    let mut audit = Audit { streams: 1, ..Audit::default() };
    let mut replay = Replay::new(id);
    loop {
        // The projections are read in the same snapshot as the last page.
        let more = store.read(|reader| {
            let page = reader.page(id, replay.assessment.head.revision)?;
            for entry in &page.entries {
                let fence = replay.step(entry, &evidence).map_err(Error::corrupt)?;
                if reader.has_fences() && entry.fence != fence {
                    audit.faults.push(Fault::at(id, entry.head.revision, WRONG_FENCE));
                }
            }
            if !page.more {
                let head = replay.assessment.head;
                let summary = history.summary(&replay.assessment);
                audit.faults.extend(
                    history.fault(&replay.assessment).map(|why| Fault::at(id, head.revision, why)),
                );
                check_projections(reader, id, head, Some(summary), &mut audit)?;
                if !history.imported.contains_key(id) {
                    audit.faults.extend(repositories::acceptance_faults(reader, &replay)?);
                }
                if !evidence.erased {
                    audit.faults.extend(super::reuse::faults(reader, &replay, &evidence)?);
                }
            }
            Ok(page.more)
        });
        audit.entries = replay.assessment.head.revision;
        let fault = |message| Fault::at(id, replay.assessment.head.revision + 1, message);
        if audit.note(more, fault)? != Some(true) {
            return Ok((audit, replay.assessment));
        }
    }
}

fn replay_repository(store: &Store, stream: &str) -> Result<Audit, Error> {
    let (mut audit, repository) = replay_other::<Repository>(store, stream, 0)?;
    let last = audit.entries;
    let fault = |why| Fault::at(stream, last, why);
    let found = store.read(|reader| repositories::standing_fault(reader, &repository));
    let why = audit.note(found, fault)?.flatten();
    audit.faults.extend(why.map(fault));
    Ok(audit)
}

/// Replays a stream that is no assessment. It need not exist. Up to the revision `pruned`, its
/// text may be missing.
fn replay_other<F: Fold>(store: &Store, stream: &str, pruned: u64) -> Result<(Audit, F), Error> {
    let mut audit = Audit::default();
    let mut folded = Folded::<F>::default();
    loop {
        let more = store.read(|reader| {
            let page = reader.page(stream, folded.head.revision)?;
            for entry in &page.entries {
                let is_pruned = entry.head.revision <= pruned;
                let event =
                    unchain(stream, folded.head, entry, is_pruned).map_err(Error::corrupt)?;
                if kind(&event.change) != entry.kind {
                    return Err(Error::corrupt("its `kind` column does not match its payload"));
                }
                if entry.fence.is_some() {
                    return Err(Error::corrupt(WRONG_FENCE));
                }
                let invalid = |why| Error::corrupt(format!("`{}` is not valid: {why}", entry.kind));
                folded.state.check(&event, entry.body.as_deref()).map_err(invalid)?;
                folded.state.apply(entry.head.revision, event);
                folded.head = entry.head;
            }
            if !page.more && folded.head.revision > 0 {
                check_projections(reader, stream, folded.head, None, &mut audit)?;
            }
            Ok(page.more)
        });
        if audit.note(more, |why| Fault::at(stream, folded.head.revision + 1, why))? != Some(true) {
            break;
        }
    }
    audit.streams = folded.head.revision.min(1);
    audit.entries = folded.head.revision;
    Ok((audit, folded.state))
}

fn check_projections(
    reader: &Reader,
    stream: &str,
    head: Head,
    summary: Option<Summary>,
    audit: &mut Audit,
) -> Result<(), Error> {
    let compare = || {
        Err(Error::corrupt(match reader.head(stream)? {
            Some(Head { revision, .. }) if revision > head.revision => {
                format!("the journal ends here, but the store's head is at revision {revision}")
            }
            stored if stored != Some(head) => "the `heads` table does not match".into(),
            _ if reader.summary(stream)? != summary => {
                "the `assessments` or `labels` table does not match what replay gives".into()
            }
            _ => return Ok(()),
        }))
    };
    audit.note(compare(), |why| Fault::projected(stream, head.revision, why)).map(drop)
}
