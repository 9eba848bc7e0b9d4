//! The model's own reading of admission, validation, the gate and the verdict, as far as the
//! workload exercises them.

use assize_kernel::*;

use super::model::{Model, ensure};
use crate::fixture::DAY;

impl Model {
    pub(super) fn is_fit(&self, role: &str, work: &Contribution) -> bool {
        work.candidates.iter().all(|candidate| {
            let own = |revision| self.records.get(revision).is_some_and(|author| author == role);
            candidate.stated.is_none()
                && candidate.anchors.iter().all(|at| at.path == "src/a.rs" && at.end <= 10)
                && candidate.evidence.iter().all(own)
                && work.candidates.iter().filter(|other| other.id == candidate.id).count() == 1
        })
    }

    fn candidates(&self) -> impl Iterator<Item = (CandidateId, &Candidate)> {
        self.plan.roles.iter().enumerate().flat_map(|(role, planned)| {
            let own = self.roles[&planned.id].done.iter().flat_map(|work| &work.candidates);
            own.enumerate().map(move |(index, candidate)| (CandidateId { role, index }, candidate))
        })
    }

    fn contract(&self, candidate: &Candidate) -> Option<&Contract> {
        let mut matching = self.plan.contracts.iter().filter(|c| c.control == candidate.control);
        matching.next().filter(|_| matching.next().is_none())
    }

    /// Whether the claim holds, if that was shown either way.
    fn truth(&self, id: CandidateId, candidate: &Candidate) -> Option<bool> {
        let contract = self.contract(candidate)?;
        let witnesses = |purpose, condition: &str| {
            let result = ProofResult::Proved;
            let wanted = Proof { candidate: id, purpose, condition: condition.into(), result };
            let others = contract.validators.iter().filter(|v| **v != self.plan.roles[id.role].id);
            let works = others.filter_map(|validator| self.roles[validator].done.as_ref());
            works.filter(|work| work.proofs.contains(&wanted)).count() as u32
        };
        let controlled =
            contract.negative_controls.iter().all(|c| witnesses(Purpose::NegativeControl, c) > 0);
        let pro = witnesses(Purpose::ClaimValidation, &contract.claim);
        match (pro, witnesses(Purpose::ClaimRejection, &contract.rejections[0])) {
            (count, 0) | (0, count) if controlled && count >= contract.min_lineages => {
                Some(pro > 0)
            }
            _ => None,
        }
    }

    fn blocks(&self, id: CandidateId, candidate: &Candidate, now: Time) -> bool {
        let (gate, print) = (&self.plan.gate, candidate.fingerprint);
        let severity = self.contract(candidate).and_then(|contract| contract.severity);
        let before = gate.baseline.as_ref().and_then(|old| old.findings.get(&print).copied());
        let accepted = self.decisions.get(&id).and_then(|decision| decision.accepted.as_ref());
        self.truth(id, candidate) == Some(true)
            && severity >= gate.fail_on
            && severity > before
            && gate.exceptions.iter().all(|e| e.fingerprint != Some(print) || e.expires <= now)
            && accepted.is_none_or(|terms| terms.expires <= now)
    }

    pub(super) fn check_outcomes(&self, role: &str, outcomes: &[Outcome]) -> Result<(), String> {
        let own = self.candidates().filter(|(id, _)| self.plan.roles[id.role].id == role);
        let expected: Vec<_> = own.map(|(id, candidate)| self.truth(id, candidate)).collect();
        let given = outcomes.iter().map(|outcome| match outcome {
            Outcome::Unresolved(_) => None,
            decided => Some(*decided == Outcome::Validated),
        });
        ensure!(given.eq(expected.iter().copied()), "the proofs give {expected:?}");
        Ok(())
    }

    pub(super) fn check_risk(
        &self,
        id: CandidateId,
        decision: &RiskDecision,
        now: Time,
    ) -> Result<(), String> {
        let found = self.candidates().find(|&(at, c)| at == id && self.blocks(id, c, now));
        let (_, candidate) = found.ok_or("what was decided did not block")?;
        let days = match self.contract(candidate).and_then(|contract| contract.severity) {
            Some(Severity::Critical) => 0,
            Some(Severity::High) => 7,
            _ => 30,
        };
        let fair =
            |terms: &Acceptance| now < terms.expires && terms.expires <= now.plus(days * DAY);
        ensure!(decision.accepted.as_ref().is_none_or(fair), "a risk was accepted past its limit");
        Ok(())
    }

    pub(super) fn check_verdict(&self, given: Verdict, now: Time) -> Result<(), String> {
        let blocking: Vec<_> =
            self.candidates().filter(|&(id, c)| self.blocks(id, c, now)).collect();
        let reviewed = blocking.iter().all(|(id, _)| self.decisions.contains_key(id));
        ensure!(reviewed || !self.plan.gate.review, "sealed before the review was over");
        let whole = |work: &Contribution| work.disposition == Disposition::Complete;
        let checked = self.roles.values().all(|work| work.done.as_deref().is_some_and(whole))
            && self.plan.obligations.iter().all(|obligation| obligation.gap.is_none())
            && self.candidates().all(|(id, candidate)| self.truth(id, candidate).is_some());
        let expected = match (blocking.is_empty(), checked) {
            (false, _) => Verdict::Failed,
            (true, false) => Verdict::Indeterminate,
            (true, true) => Verdict::Satisfied,
        };
        ensure!(given == expected, "sealed as {given}, not {expected}");
        Ok(())
    }
}
