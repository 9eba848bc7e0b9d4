//! The step in which an assessment's findings are compared with its baseline's.

use std::{collections::BTreeMap, sync::Arc};

use assize_analysis::{Side, match_findings};
use assize_governance::repository::Repository;
use assize_kernel::{Command, Comparison, Finding, GateAt, Known, State, Time};
use assize_recovery::{Assessment, read_extract};
use assize_store::Reader;

use crate::{Assize, Error, Result, stored::outlines::Outlines};

impl Assize {
    /// The command that records a trace or a comparison, if one is due. A comparison also waits
    /// until its baseline has ended.
    pub(crate) async fn matching(&self, assessment: &Arc<Assessment>) -> Result<Option<Command>> {
        if !assessment.state.is_matching_due() {
            return Ok(None);
        }
        let assessment = assessment.clone();
        let command = move |this: &Self, reader: &Reader| {
            if assessment.state.is_trace_due() {
                return Ok(Some(Command::Trace(this.trace(reader, &assessment)?.into())));
            }
            let comparison = this.compare(reader, &assessment.state)?;
            Ok(comparison.map(|comparison| Command::Compare(comparison.into())))
        };
        self.patiently(move |this| this.store().read(|reader| command(this, reader))).await
    }

    fn compare(&self, reader: &Reader, state: &State) -> Result<Option<Comparison>> {
        let Some(baseline) = &state.plan.gate.baseline else { return Ok(None) };
        let (earlier, earlier_manifest, earlier_outlines) = match baseline.bundle {
            // A bundle gives the same result in any store, whatever source that happens to hold.
            Some(extract) => {
                let (earlier, manifest) = read_extract(&reader.blob(&extract)?)?;
                (earlier, manifest, None)
            }
            None => {
                let earlier = self.ledger.load(reader, &baseline.assessment)?.state.clone();
                let subject = &earlier.plan.subject;
                let manifest = reader.manifest(&subject.digest)?;
                let outlines = Outlines::new(reader, subject)?;
                (earlier, manifest, Some(outlines))
            }
        };
        if earlier.seal().is_none() {
            // A base that was canceled excuses nothing.
            return Ok(earlier.is_final().then(Comparison::default));
        }

        // This run may be of a clone, and so have no trace that tells it of these.
        let withdrawn = match earlier.plan.repository.as_ref().filter(|_| baseline.bundle.is_none())
        {
            Some(member) => {
                let repository = &self.ledger.folded::<Repository>(reader, &member.name)?.state;
                repository.withdrawals(&baseline.assessment, &earlier)
            }
            None => BTreeMap::new(),
        };
        let manifest = reader.manifest(&state.plan.subject.digest)?;
        let outlines = Outlines::new(reader, &state.plan.subject)?;
        let old = Side {
            state: &earlier,
            manifest: &earlier_manifest,
            outlines: &|file| earlier_outlines.as_ref().map_or(Ok(None), |stored| stored.get(file)),
        };
        let new = Side { state, manifest: &manifest, outlines: &|file| outlines.get(file) };
        let matching = match_findings(&old, &new)
            .map_err(|cause| Error::file("read", self.folder(), cause))?;

        let gate = state.gate(Time::default());
        let mut comparison = Comparison::default();
        for (old, new) in matching.known.iter().filter(|(old, _)| old.is_validated()) {
            let (Some(severity), Some(_)) = (old.severity(), new.severity()) else { continue };
            let exceptions = inherited_exceptions(&earlier, old, state, &gate, new);
            let was_denied = withdrawn.contains_key(&old.id)
                || [old, new].iter().any(|it| baseline.denied.contains(&it.candidate.fingerprint));
            let until = if was_denied { Some(Known::DENIED) } else { deadline(old) };
            comparison.known.insert(new.id, Known { severity, until, exceptions });
        }
        for (policy, scanners) in matching.missing_scanners {
            if state.plan.obligations.iter().any(|owed| owed.id == policy) {
                let gap = format!("the baseline has, and this lacks: {}", scanners.join(", "));
                comparison.gaps.insert(policy, gap);
            }
        }
        Ok(Some(comparison))
    }
}

/// A decision on a risk outlasts the assessment in which it was made.
fn deadline(old: &Finding) -> Option<Time> {
    match old.decided {
        Some(decided) => Some(decided.holds_until().max(Known::DENIED)),
        None => old.known.and_then(|known| known.until),
    }
}

/// The exceptions of `state` that do not match `new` as it is, but named it as it was.
fn inherited_exceptions(
    earlier: &State,
    old: &Finding,
    state: &State,
    gate: &GateAt,
    new: &Finding,
) -> Vec<usize> {
    let handed_down = old.known.map_or(&[][..], |known| &known.exceptions);
    let has_moved = old.candidate.fingerprint != new.candidate.fingerprint;
    if !has_moved && handed_down.is_empty() {
        return vec![];
    }
    let exceptions = &state.plan.gate.exceptions;
    let named_it = |&index: &usize| {
        let now = &exceptions[index];
        let mut before = handed_down.iter().filter_map(|&at| earlier.plan.gate.exceptions.get(at));
        gate.names(index, old)
            || before.any(|it| {
                (&it.rule, &it.path, it.fingerprint) == (&now.rule, &now.path, now.fingerprint)
            })
    };
    let tried =
        if handed_down.is_empty() { gate.shortlist(old) } else { (0..exceptions.len()).collect() };
    tried.into_iter().filter(named_it).filter(|&index| !gate.names(index, new)).collect()
}
