//! What an assessment's entries do to its registered repository, in the same transaction, and what
//! that repository has to say before a seal.

use std::collections::BTreeMap;

use assize_governance::repository::{Concluded, Repository, RepositoryChange, Risk};
use assize_kernel::{CandidateId, Change, Decided, Event, Withdrawal};

use super::{Assessment, Session};
use crate::Error;

impl Session<'_> {
    /// `after` has the event folded in.
    pub(crate) fn update_repository(&self, after: &Assessment, event: &Event) -> Result<(), Error> {
        let Assessment { id, state, .. } = after;
        let concerns_it = match event.change {
            Change::RiskDecided { .. } => true,
            Change::Created { .. } | Change::Canceled {} | Change::Sealed(_) => {
                state.plan.is_whole()
            }
            _ => false,
        };
        let Some(member) = state.plan.repository.as_ref().filter(|_| concerns_it) else {
            return Ok(());
        };
        let repository = &self.folded::<Repository>(&member.name)?.state;
        if !repository.has(member) {
            return Ok(());
        }
        let standing = &repository.standing;
        let recorded = |next| RepositoryChange::Recorded(Box::new(next));
        let change = match event.change {
            Change::RiskDecided { finding, .. } => {
                risk(after, finding).map(|risk| RepositoryChange::Decided(risk.into()))
            }
            Change::Created { .. } => standing.after_start(id).map(recorded),
            Change::Canceled {} => standing.after_cancel(event.at, id).map(recorded),
            _ => Concluded::new(id, state, repository)
                .and_then(|run| standing.after_seal(run))
                .map(recorded),
        };
        let Some(change) = change else { return Ok(()) };
        let event = Event::new(event.at, &event.actor, change);
        self.extend::<Repository>(&member.name, event, None).map(drop)
    }

    /// The findings whose acceptances its repository has withdrawn. A withdrawal and a seal both
    /// hold the repository's stream, so no seal relies on an acceptance that was withdrawn before it.
    pub(crate) fn withdrawn(
        &self,
        Assessment { id, state, .. }: &Assessment,
    ) -> Result<BTreeMap<CandidateId, Withdrawal>, Error> {
        let member = state.plan.repository.as_ref().filter(|_| !state.decisions.is_empty());
        let Some(member) = member else { return Ok(BTreeMap::new()) };
        Ok(self.folded::<Repository>(&member.name)?.state.withdrawals(id, state))
    }
}

fn risk(Assessment { id, state, .. }: &Assessment, finding: CandidateId) -> Option<Risk> {
    let finding = state.finding(finding)?;
    let first = state.first_seen(id, finding.id)?;
    Some(Risk {
        decided: Decided { assessment: Some(id.clone()), ..finding.decided?.clone() },
        fingerprint: finding.candidate.fingerprint,
        rule: finding.rule().map(String::from),
        path: finding.path().map(String::from),
        line: finding.candidate.line,
        severity: finding.severity(),
        first_seen: (first.assessment.into(), first.finding),
    })
}
