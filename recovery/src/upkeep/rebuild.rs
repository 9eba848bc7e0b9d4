//! Making the projections again from the journal.

use std::{collections::BTreeSet, sync::Arc};

use assize_store::{Scope, Store, Writer, migrations::Progress};

use crate::{
    Error,
    audit::{Fault, StoreChange, StoreHistory, faults_that_hide_entries, require_sound_record},
    ledger::{Assessment, is_assessment},
};

const PAGE: usize = 1024;

/// Gives the faults that it repaired. A store with any other fault is left as it is, but for
/// its index of places, without which that fault could not have been found.
pub fn rebuild(store: &Store, actor: Arc<str>, progress: Progress) -> Result<Vec<Fault>, Error> {
    let mut faults = faults_that_hide_entries(store)?;
    if !faults.is_empty() {
        progress("indexing the journal", 0, 0);
        store.write_in(Scope::Store, |writer| writer.reindex()).wait()?;
    }
    faults.extend(require_sound_record(store, progress)?);
    progress("rebuilding the projections", 0, 0);
    let repaired: BTreeSet<_> = faults.iter().filter_map(|fault| fault.stream.clone()).collect();
    let written = store.write_in(Scope::Store, move |writer| {
        project(writer)?;
        StoreChange::Rebuilt { repaired: repaired.into_iter().collect() }.append(writer, &actor)
    });
    Ok(written.wait().map(|()| faults)?)
}

fn project(writer: &Writer) -> Result<(), assize_store::Error> {
    writer.reindex()?;
    writer.clear_projections()?;
    let history = StoreHistory::load(writer)?;
    let mut after = i64::MIN;
    loop {
        let page = writer.arrivals(after, PAGE)?;
        for (_, stream) in &page {
            let head = writer.last(stream)?.unwrap_or_default();
            writer.add_head(stream, head)?;
            if is_assessment(stream)
                && let Some(assessment) = Assessment::at(writer, stream, head.revision)?
            {
                writer.add_summary(&history.summary(&assessment))?;
            }
        }
        let Some((last, _)) = page.last() else { return Ok(()) };
        after = *last;
    }
}
