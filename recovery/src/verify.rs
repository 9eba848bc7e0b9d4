//! Verifying a store: its structure, its blobs, each stream, and the projections.

use std::collections::BTreeSet;

use assize_kernel::{Digest, State};
use assize_store::{
    Error, Reader, Store,
    migrations::{self, Progress},
};
use rayon::prelude::*;

use crate::{
    Assessment,
    evidence::{Blobs, Stored},
    replay::Replay,
};

const PAGE: usize = 512;

/// Something that replay found wrong.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    /// `None` for a fault of the store as a whole.
    pub stream: Option<String>,
    pub revision: Option<u64>,
    pub message: String,
}

impl Fault {
    pub fn of_store(message: impl ToString) -> Self {
        Self { stream: None, revision: None, message: message.to_string() }
    }

    pub fn at(stream: &str, revision: u64, message: impl ToString) -> Self {
        Self { stream: Some(stream.into()), revision: Some(revision), message: message.to_string() }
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
                self.faults.push(fault(message));
                Ok(None)
            }
            other => other.map(Some),
        }
    }
}

/// Replays one assessment. The state is the replayed one, if no fault was found.
pub fn verify_assessment(store: &Store, id: &str) -> Result<(Audit, Option<State>), Error> {
    let blobs = Blobs::new(store, None);
    replay(store, id, &Stored { blobs: &blobs, erased: false })
}

pub fn verify_store(store: &Store, progress: Progress) -> Result<Audit, Error> {
    let (structure, streams) = rayon::join(
        || {
            let mut audit = Audit::default();
            let faults = audit.note(store.structural_faults(), Fault::of_store)?;
            audit.faults.extend(faults.into_iter().flatten().map(Fault::of_store));
            Ok::<_, Error>(audit)
        },
        || {
            let mut audit = Audit::default();
            let walked = verify_contents(store, &mut audit, progress);
            audit.note(walked, Fault::of_store).map(|_| audit)
        },
    );
    Ok(structure?.merge(streams?))
}

fn verify_contents(store: &Store, audit: &mut Audit, progress: Progress) -> Result<(), Error> {
    let damaged = damaged_blobs(store, progress)?;
    let changed = |digest| Fault::of_store(format!("blob {digest} was changed"));
    audit.faults.extend(damaged.iter().map(changed));
    let blobs = Blobs::new(store, Some(damaged));

    let mut after = String::new();
    loop {
        let mut streams = store.read(|reader| reader.streams(&after, PAGE))?;
        let page = streams
            .par_iter()
            .map(|id| {
                Ok::<_, Error>(replay(store, id, &Stored { blobs: &blobs, erased: false })?.0)
            })
            .try_reduce(Audit::default, |a, b| Ok(a.merge(b)))?;
        *audit = std::mem::take(audit).merge(page);
        progress("replaying entries", audit.entries, 0);
        match streams.pop() {
            Some(last) => after = last,
            None => break,
        }
    }
    let stray = store.read(|reader| reader.stray_streams())?;
    let fault =
        |id: &String| Fault::at(id, 1, "a table names this stream, but its entries are gone");
    audit.faults.extend(stray.iter().map(fault));
    Ok(())
}

fn damaged_blobs(store: &Store, progress: Progress) -> Result<BTreeSet<Digest>, Error> {
    let (mut damaged, mut cursor, mut done) = (BTreeSet::new(), i64::MIN, 0);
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
        (cursor, done) = (last, done + page.len() as u64);
        progress("checking blobs", done, 0);
    }
}

fn replay(store: &Store, id: &str, evidence: &Stored) -> Result<(Audit, Option<State>), Error> {
    let mut audit = Audit { streams: 1, ..Audit::default() };
    let mut replay = Replay::new(id);
    loop {
        // The projections are read in the same snapshot as the last page.
        let more = store.read(|reader| {
            let page = reader.page(id, replay.assessment.head.revision)?;
            for entry in &page.entries {
                replay.step(entry, evidence).map_err(Error::corrupt)?;
            }
            if !page.more {
                audit.faults.extend(projection_fault(reader, &replay.assessment)?);
            }
            Ok(page.more)
        });
        audit.entries = replay.assessment.head.revision;
        let fault = |message| Fault::at(id, replay.assessment.head.revision + 1, message);
        if audit.note(more, fault)? != Some(true) {
            let state = audit.faults.is_empty().then_some(replay.assessment.state);
            return Ok((audit, state));
        }
    }
}

fn projection_fault(reader: &Reader, replayed: &Assessment) -> Result<Option<Fault>, Error> {
    let Assessment { id, head, .. } = replayed;
    let fault = |message: String| Ok(Some(Fault::at(id, head.revision, message)));
    match reader.head(id)? {
        Some(stored) if stored.revision > head.revision => {
            let stored = stored.revision;
            fault(format!("the journal ends here, but the store's head is at revision {stored}"))
        }
        stored if stored != Some(*head) => fault("the `heads` table does not match".into()),
        _ if reader.summary(id)? != Some(replayed.summary()) => {
            fault("the `assessments` or `labels` table does not match what replay gives".into())
        }
        _ => Ok(None),
    }
}
