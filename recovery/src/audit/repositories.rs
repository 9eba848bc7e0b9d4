//! Checking what repositories and their assessments say of each other.

use assize_governance::repository::{Concluded, Repository};
use assize_store::{Error, Reader};

use super::{Fault, replay::Replay, reuse::load};
use crate::ledger::Assessment;

/// Why a repository's standing is not what its last whole run gives.
pub(super) fn standing_fault(
    reader: &Reader,
    repository: &Repository,
) -> Result<Option<String>, Error> {
    let Some(last) = &repository.standing.last else { return Ok(None) };
    let id = &last.assessment;
    let again = load(reader, id)?.and_then(|run| Concluded::new(id, &run.state, repository));
    let is_same = again.is_some_and(|again| Concluded { since: last.since, ..again } == *last);
    Ok((!is_same).then(|| format!("its standing is not what assessment {id} gives")))
}

/// The decisions that an assessment copied, and that were never made. One that came from another
/// store was checked there.
pub(super) fn acceptance_faults(reader: &Reader, replay: &Replay) -> Result<Vec<Fault>, Error> {
    let Assessment { id, state, head, .. } = &replay.assessment;
    let copies = state.trace.iter().flat_map(|trace| &trace.accepted);
    let mut copies: Vec<_> = copies.filter(|_| replay.received.is_none()).collect();
    copies.sort_by_key(|(_, copy)| &copy.assessment);
    let mut faults = Vec::new();
    for copies in copies.chunk_by(|(_, one), (_, next)| one.assessment == next.assessment) {
        let source = copies[0].1.assessment.as_deref().unwrap_or_default();
        let review = load(reader, source)?;
        for (finding, copy) in copies {
            let made = review.as_ref().and_then(|it| it.state.decisions.get(&copy.finding));
            let made = made.filter(|made| made.assessment.is_none());
            if !made.is_some_and(|it| (&it.decision, &it.by) == (&copy.decision, &copy.by)) {
                let why = format!("it has a decision on {finding} that {source} never made");
                faults.push(Fault::at(id, head.revision, why));
            }
        }
    }
    Ok(faults)
}
