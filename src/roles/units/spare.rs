//! Finding the units that need no run: those with a stored result, and a validator's idle ones.

use std::collections::BTreeMap;

use assize_kernel::{Command, Digest, FileKind, FileRow, Launch, Manifest, Plan, Reuse, Spared};
use assize_recovery::{Assessment, Request};
use assize_store::UnitResult;

use super::{Layout, key::Keys};
use crate::{Assize, Result, handle::BlobSink};

/// Units that are looked up in one snapshot of the store.
const PAGE: usize = 4096;

/// Gives `found` each of `units` that has a result which may be used now. It blocks.
pub(crate) fn reusable(
    assize: &Assize,
    plan: &Plan,
    layout: &Layout,
    launch: &Launch,
    units: &[u32],
    mut found: impl FnMut(u32, UnitResult),
) -> Result<()> {
    let Some(reuse_ms) = layout.role.reuse_ms().filter(|_| !plan.no_reuse) else { return Ok(()) };
    let keys = Keys::new(plan, layout, launch)?;
    for page in units.chunks(PAGE) {
        let wanted = page.iter().map(|&unit| keys.of(unit)).collect::<Result<Vec<_>>>()?;
        let (now, mut stored) = assize
            .store()
            .read(|reader| reader.unit_results(&wanted.concat()).map(|it| (reader.now(), it)))?;
        // A result from the future would stay young for longer than it may.
        let is_young = |result: &UnitResult| result.at <= now && now < result.at.plus(reuse_ms);
        for (&unit, keys) in page.iter().zip(wanted) {
            if let Some(result) = keys.iter().filter_map(|key| stored.remove(key)).find(is_young) {
                found(unit, result);
            }
        }
    }
    Ok(())
}

/// A result, as a row of the manifest that a reuse cites.
pub(super) fn listed(key: &Digest, output: Digest) -> FileRow {
    FileRow { path: key.to_string(), kind: FileKind::File, size: 0, digest: output }
}

impl Assize {
    /// The request that spares a role's untried units, as far as they can be. `launch` is `None` if
    /// its tool cannot start. It blocks.
    pub(crate) fn spare(
        &self,
        assessment: &Assessment,
        role: usize,
        launch: Option<Launch>,
    ) -> Result<Request> {
        let state = &assessment.state;
        let layout = Layout::of(self, assessment, role)?;
        let untried = state.progress[role].queue.iter().flat_map(|queue| queue.untried());
        let (idle, wanted): (Vec<_>, Vec<_>) = untried.partition(|&it| layout.is_idle(it));

        let mut by_source = BTreeMap::<String, (Vec<u32>, Vec<FileRow>)>::new();
        if let Some(launch) = &launch {
            reusable(self, &state.plan, &layout, launch, &wanted, |unit, result| {
                let (units, rows) = by_source.entry(result.assessment).or_default();
                units.push(unit);
                rows.push(listed(&result.key, result.output));
            })?;
        }

        let sink = BlobSink::new(self);
        let mut blobs: Vec<Digest> = Vec::new();
        let mut reused = Vec::new();
        for (assessment, (units, rows)) in by_source {
            blobs.extend(rows.iter().map(|row| row.digest));
            let outputs = sink.add(Manifest::new(rows).encode())?;
            blobs.push(outputs);
            reused.push(Reuse { assessment, units: units.into_iter().collect(), outputs });
        }
        sink.finish()?;
        blobs.sort_unstable();
        blobs.dedup();

        let spared = Spared {
            role: layout.role.id.clone(),
            launch: launch.unwrap_or_default(),
            reused,
            idle: idle.into_iter().collect(),
        };
        Ok(Request { blobs, ..self.request(Command::Spare(spared.into())) })
    }
}
