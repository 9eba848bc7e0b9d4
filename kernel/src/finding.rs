//! A candidate together with all that has been decided about it.

use crate::{
    Candidate, CandidateId, Contract, Decided, Known, Outcome, RuleSetting, Severity, State, Twin,
};

#[derive(Clone, Copy, Debug)]
pub struct Finding<'a> {
    pub id: CandidateId,
    pub candidate: &'a Candidate,
    pub(crate) matches: &'a [usize],
    /// Its contract, if exactly one matched.
    pub contract: Option<&'a Contract>,
    pub outcome: Option<&'a Outcome>,
    /// Made in this assessment's review, or else in an earlier one of its repository.
    pub decided: Option<&'a Decided>,
    /// What it takes over from the baseline, if that had it.
    pub known: Option<&'a Known>,
    /// What the configuration makes of its rule.
    pub setting: Option<RuleSetting>,
    /// The scanners' findings that repeat it.
    pub twins: &'a [Twin],
    /// It repeats a built-in finding, and is shown and judged only as a part of that.
    is_twin: bool,
}

named! {
    /// What validation made of a candidate.
    #[non_exhaustive]
    pub enum FindingState {
        /// Its validators have not finished.
        Pending = "PENDING",
        /// Its claim was proved.
        Validated = "VALIDATED",
        /// Its claim was disproved.
        Rejected = "REJECTED",
        /// Neither was shown.
        Unresolved = "UNRESOLVED",
    }
}

impl<'a> Finding<'a> {
    pub fn rule(&self) -> Option<&'a str> {
        let stated = self.candidate.stated.as_ref().map(|stated| &*stated.rule);
        stated.or(self.contract.map(|contract| &*contract.id))
    }

    /// As the configuration sets it, or else the highest that any of its sources gives.
    pub fn severity(&self) -> Option<Severity> {
        if let Some(RuleSetting::Severity(severity)) = self.setting {
            return Some(severity);
        }
        let stated = self.candidate.stated.as_ref().map(|stated| stated.severity);
        let own = stated.or(self.contract.and_then(|contract| contract.severity));
        own.max(self.twins.iter().map(|twin| twin.severity).max())
    }

    pub fn path(&self) -> Option<&'a str> {
        match &self.candidate.stated {
            Some(stated) => stated.path.as_deref(),
            None => self.candidate.anchors.first().map(|anchor| &*anchor.path),
        }
    }

    /// Whether its path is a guess at the file that a scanner meant.
    pub fn is_guessed(&self) -> bool {
        self.candidate.stated.as_ref().is_some_and(|stated| stated.guessed)
    }

    pub fn state(&self) -> FindingState {
        match self.outcome {
            None => FindingState::Pending,
            Some(Outcome::Validated) => FindingState::Validated,
            Some(Outcome::Rejected) => FindingState::Rejected,
            Some(Outcome::Unresolved(_)) => FindingState::Unresolved,
        }
    }

    /// Whether this assessment's own review has decided it.
    pub fn is_decided_here(&self) -> bool {
        self.decided.is_some_and(|decided| decided.assessment.is_none())
    }

    pub(crate) fn is_off(&self) -> bool {
        self.setting == Some(RuleSetting::Off)
    }

    /// Whether it is a finding of the assessment in its own right.
    pub fn is_listed(&self) -> bool {
        !self.is_off() && !self.is_twin
    }

    pub fn is_validated(&self) -> bool {
        self.state() == FindingState::Validated
    }
}

impl State {
    pub fn finding(&self, id: CandidateId) -> Option<Finding<'_>> {
        let progress = self.progress.get(id.role)?;
        let candidate = progress.contribution.as_ref()?.candidates.get(id.index)?;
        let matches = progress.matches.as_ref().and_then(|all| all.get(id.index));
        let matches = matches.map_or(&[][..], Vec::as_slice);
        let contract = match matches {
            [only] => self.plan.contracts.get(*only),
            _ => None,
        };
        let outcome = progress.outcomes.as_ref().and_then(|all| all.get(id.index));
        let mut finding = Finding {
            id,
            candidate,
            matches,
            contract,
            outcome,
            decided: self.decisions.get(&id),
            known: self.comparison.as_ref().and_then(|comparison| comparison.known.get(&id)),
            setting: None,
            twins: self.twins.of.get(&id).map_or(&[], Vec::as_slice),
            is_twin: self.twins.all.contains(&id),
        };
        finding.setting = finding.rule().and_then(|rule| self.plan.gate.rules.get(rule)).copied();
        Some(finding)
    }

    /// Every candidate of a role, listed or not.
    pub fn findings_of(&self, role: usize) -> impl Iterator<Item = Finding<'_>> {
        (0..).map_while(move |index| self.finding(CandidateId { role, index }))
    }

    /// Every listed candidate, in the order of the plan's roles.
    pub fn findings(&self) -> impl Iterator<Item = Finding<'_>> {
        self.proposers().flat_map(|role| self.findings_of(role)).filter(Finding::is_listed)
    }
}
