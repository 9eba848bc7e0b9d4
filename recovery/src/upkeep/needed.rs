//! The blobs that assessments cite, which a prune keeps and a transfer carries.

use std::collections::BTreeSet;

use assize_kernel::{Attempt, Digest, Role, Subject};
use assize_store::Reader;

use crate::{
    Error,
    audit::manifests_of,
    ledger::{Assessment, is_assessment},
};

/// The blobs that must stay, as of a place in the journal.
#[derive(Default)]
pub(super) struct Needed {
    pub(super) blobs: BTreeSet<Digest>,
    /// The manifests whose rows have been added already.
    expanded: BTreeSet<Digest>,
    place: i64,
}

impl Needed {
    pub(super) fn as_of(place: i64) -> Self {
        Self { place, ..Self::default() }
    }

    pub(super) fn add(
        &mut self,
        reader: &Reader,
        assessment: &Assessment,
        erased: bool,
    ) -> Result<(), Error> {
        let state = &assessment.state;
        let subject = &assessment.state.plan.subject;
        self.blobs.extend(manifests_of(subject));
        if !erased {
            let read = state.plan.roles.iter().filter_map(|role| state.report_for(role));
            let printed =
                state.progress.iter().filter_map(|p| p.contribution.as_ref()?.report.as_ref());
            self.blobs.extend(read.chain(printed).map(|report| report.digest));
            self.blobs.extend(state.roles_ever().flat_map(Role::files).map(|file| file.digest));
            self.blobs.extend(state.attempts.iter().filter_map(Attempt::output));
            self.blobs.extend(state.calls.iter().filter_map(|call| call.reply));
            self.add_listed(reader, state.reuses().map(|reuse| reuse.outputs))?;
            self.add_files(reader, subject)?;
        }
        // The comparison that is yet to come reads the baseline's files too.
        let baseline = state.plan.gate.baseline.as_ref();
        if let Some(baseline) = baseline.filter(|_| state.lacks_comparison() && !state.is_final()) {
            self.blobs.extend(baseline.bundle);
            if let Some(earlier) = load(reader, &baseline.assessment)? {
                self.add_files(reader, &earlier.state.plan.subject)?;
            }
        }
        Ok(())
    }

    /// Adds the kept files and the outlines. An earlier prune may have erased a baseline's.
    fn add_files(&mut self, reader: &Reader, subject: &Subject) -> Result<(), Error> {
        self.add_listed(reader, [subject.kept].into_iter().chain(subject.outlines))
    }

    /// Adds manifests, and all that they list.
    fn add_listed(
        &mut self,
        reader: &Reader,
        manifests: impl Iterator<Item = Digest>,
    ) -> Result<(), Error> {
        for digest in manifests {
            if self.expanded.insert(digest) && reader.has_blob(&digest)? {
                self.blobs.insert(digest);
                self.blobs.extend(reader.manifest(&digest)?.rows().iter().map(|row| row.digest));
            }
        }
        Ok(())
    }

    /// Adds what other processes have cited since.
    pub(super) fn catch_up(&mut self, reader: &Reader) -> Result<(), Error> {
        for moved in reader.moved_since(self.place)? {
            if let Some(assessment) = load(reader, &moved.stream)? {
                self.add(reader, &assessment, false)?;
            }
        }
        self.place = reader.end()?;
        Ok(())
    }
}

/// It goes by the journal alone, so that a damaged projection cannot cost data.
pub(super) fn load(reader: &Reader, stream: &str) -> Result<Option<Assessment>, Error> {
    let head = reader.last(stream)?.filter(|_| is_assessment(stream));
    Ok(head.map(|head| Assessment::at(reader, stream, head.revision)).transpose()?.flatten())
}
