//! Reading the results of all of a role's units, its own and the reused ones.

use std::collections::BTreeMap;

use assize_kernel::{Attempt, Digest, Manifest, Spared};
use assize_recovery::Assessment;

use super::{Layout, Merger, Output, key::Keys, spare::listed};
use crate::{Assize, Error, ErrorCode, Result, handle::BlobSink, stored::prose::Submission};

/// Outputs that are read in one snapshot of the store.
const PAGE: usize = 64;

/// The contribution of a role whose units are all done. It blocks.
pub(crate) fn gathered(
    assize: &Assize,
    assessment: &Assessment,
    role: usize,
) -> Result<Submission> {
    let state = &assessment.state;
    let layout = Layout::of(assize, assessment, role)?;
    let mut units_of = BTreeMap::<(Digest, bool), Vec<u32>>::new();
    for attempt in state.finishers(role) {
        let output = attempt.output().unwrap_or_default();
        units_of.entry((output, false)).or_default().extend(attempt.units.iter());
    }
    for spared in state.progress[role].queue.iter().flat_map(|queue| &queue.spared) {
        each_reused(assize, assessment, &layout, spared, |unit, output| {
            units_of.entry((output, true)).or_default().push(unit);
        })?;
    }
    list_results(assize, state.finishers(role))?;
    let mut parts: Vec<_> = units_of.into_iter().collect();
    parts.iter_mut().for_each(|(_, units)| units.sort_unstable());
    parts.sort_by_key(|(_, units)| units.first().copied());

    let mut merger = Merger::new(layout);
    for page in parts.chunks(PAGE) {
        assize.store().read(|reader| {
            page.iter().try_for_each(|((output, is_reused), units)| {
                merger.add(Output::decode(reader.blob(output)?)?, units, *is_reused)
            })
        })?;
    }
    merger.submission(assize, assessment)
}

/// Stores the list that a reuse of these results would cite. So the assessment that did the work
/// bears its cost, and one that changes little adds little.
fn list_results<'a>(assize: &Assize, finishers: impl Iterator<Item = &'a Attempt>) -> Result<()> {
    let mut rows = Vec::new();
    for attempt in finishers {
        let output = attempt.output().unwrap_or_default();
        rows.extend(
            attempt.keys.iter().flat_map(|keys| keys.iter()).map(|key| listed(key, output)),
        );
    }
    if rows.is_empty() {
        return Ok(());
    }
    let sink = BlobSink::new(assize);
    sink.add(Manifest::new(rows).encode())?;
    sink.finish()
}

/// Gives `found` each reused unit and its output. It fails for one that was given the result of
/// other work than its own.
fn each_reused(
    assize: &Assize,
    assessment: &Assessment,
    layout: &Layout,
    spared: &Spared,
    mut found: impl FnMut(u32, Digest),
) -> Result<()> {
    let keys = Keys::new(&assessment.state.plan, layout, &spared.launch)?;
    for reuse in &spared.reused {
        let outputs = assize.store().read(|reader| reader.manifest(&reuse.outputs))?;
        for unit in reuse.units.iter() {
            let row = keys.of(unit)?.iter().find_map(|key| outputs.get(&key.to_string()));
            let row = row.ok_or_else(|| {
                let path = layout.row(unit).map_or("the subject", |row| &row.path);
                let why =
                    format!("role `{}` reused the result of other work for {path}", spared.role);
                Error::new(ErrorCode::CorruptStore, why)
            })?;
            found(unit, row.digest);
        }
    }
    Ok(())
}

/// Checks that each unit which was spared could be, by making its key again. It blocks.
pub(crate) fn check_keys(assize: &Assize, assessment: &Assessment) -> Result<()> {
    let state = &assessment.state;
    for (role, progress) in state.progress.iter().enumerate() {
        for spared in progress.queue.iter().flat_map(|queue| &queue.spared) {
            let layout = Layout::of(assize, assessment, role)?;
            each_reused(assize, assessment, &layout, spared, |_, _| ())?;
            if !spared.idle.iter().all(|unit| layout.is_idle(unit)) {
                let why = format!("role `{}` passed over a file that has candidates", spared.role);
                return Err(Error::new(ErrorCode::CorruptStore, why));
            }
        }
    }
    Ok(())
}
