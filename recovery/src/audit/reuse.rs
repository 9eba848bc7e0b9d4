//! Checking each reuse against the journal that it cites.

use std::collections::HashMap;

use assize_kernel::{Digest, Manifest, Reuse, Time};
use assize_store::{Error, Reader};

use super::{
    Fault,
    evidence::Stored,
    replay::{Evidence, Replay},
};
use crate::ledger::Assessment;

/// A reuse, as replay met it.
pub(super) struct Cited {
    pub(super) reuse: Reuse,
    pub(super) revision: u64,
    /// A result from before this was too old.
    pub(super) since: Time,
}

/// For an assessment that still has its results. What it reused in another store, before a
/// transfer, was checked there.
pub(super) fn faults(
    reader: &Reader,
    replay: &Replay,
    stored: &Stored,
) -> Result<Vec<Fault>, Error> {
    let id = &replay.assessment.id;
    let mut faults = Vec::new();
    for (_, cited) in &replay.cited {
        let outputs = stored.manifest(&cited.reuse.outputs).map_err(Error::corrupt)?;
        stored.files(outputs.rows()).map_err(Error::corrupt)?;
        if replay.received.is_some_and(|revision| cited.revision < revision) {
            continue;
        }
        let source = &cited.reuse.assessment;
        let first = reader.last(source)?.map(|head| Assessment::at(reader, source, head.revision));
        let why = match first.transpose()?.flatten() {
            Some(first) => fault(cited, &outputs, &first),
            None => Some("which this store does not have"),
        };
        let message = |why| format!("it reuses the work of {source}, {why}");
        faults.extend(why.map(|why| Fault::at(id, cited.revision, message(why))));
    }
    Ok(faults)
}

fn fault(cited: &Cited, outputs: &Manifest, first: &Assessment) -> Option<&'static str> {
    let mut done = HashMap::<(Digest, Digest), Time>::new();
    for attempt in &first.state.attempts {
        if let (Some(keys), Some(output), Some(at)) =
            (&attempt.keys, attempt.output(), attempt.ended_at)
        {
            done.extend(keys.iter().map(|key| ((*key, output), at)));
        }
    }
    if outputs.rows().len() != cited.reuse.units.len() as usize {
        return Some("but not with one result for each unit");
    }
    outputs.rows().iter().find_map(|row| {
        match row.path.parse().ok().and_then(|key| done.get(&(key, row.digest))) {
            None => Some("which has no such result"),
            Some(at) => (*at < cited.since).then_some("whose result was too old"),
        }
    })
}
