//! Checking each reuse against the journal that it cites.

use std::collections::HashMap;

use assize_kernel::{Digest, Manifest, Reuse, Time, model::Call};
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

/// A call that took the reply which `source` got.
pub(super) struct CitedReply {
    pub(super) source: String,
    pub(super) call: Call,
    pub(super) revision: u64,
    /// A reply from before this was too old.
    pub(super) since: Time,
}

pub(super) fn load(reader: &Reader, id: &str) -> Result<Option<Assessment>, Error> {
    let loaded = reader.last(id)?.map(|head| Assessment::at(reader, id, head.revision));
    Ok(loaded.transpose()?.flatten())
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
        let why = match load(reader, source)? {
            Some(first) => fault(cited, &outputs, &first),
            None => Some("which this store does not have"),
        };
        let message = |why| format!("it reuses the work of {source}, {why}");
        faults.extend(why.map(|why| Fault::at(id, cited.revision, message(why))));
    }
    faults.extend(reply_faults(reader, replay)?);
    Ok(faults)
}

fn reply_faults(reader: &Reader, replay: &Replay) -> Result<Vec<Fault>, Error> {
    let is_of_this_store = |it: &&CitedReply| replay.received.is_none_or(|at| at < it.revision);
    let mut all: Vec<_> = replay.cited_replies.iter().filter(is_of_this_store).collect();
    all.sort_by_key(|cited| &cited.source);
    let mut faults = Vec::new();
    for of_one in all.chunk_by(|one, next| one.source == next.source) {
        let first = load(reader, &of_one[0].source)?;
        let calls = first.iter().flat_map(|first| first.state.calls.iter());
        let paid: HashMap<_, _> =
            calls.filter_map(|call| Some(((call.key, call.reply), call.settled_at?))).collect();
        for CitedReply { source, call, revision, since } in of_one {
            let why = match paid.get(&(call.key, call.reply)) {
                None => "which got no such reply to that text",
                Some(at) if at < since => "whose reply was too old",
                Some(_) => continue,
            };
            let message = format!("it reuses a call of {source}, {why}");
            faults.push(Fault::at(&replay.assessment.id, *revision, message));
        }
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
