//! A decision on a risk, with who made it and what became of it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{
    Acceptance, CandidateId, Finding, Refusal, RiskDecision, Severity, Time, decide::check_reason,
    is_default,
};

const DAY_MS: u64 = 24 * 60 * 60 * 1000;
const MOST_CONTROLS: usize = 32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Decided {
    /// The assessment in whose review it was made. `None` in that assessment's own state.
    pub assessment: Option<String>,
    /// The finding's id there.
    pub finding: CandidateId,
    /// One actor, or both approvers of a CRITICAL risk.
    pub by: Vec<String>,
    pub at: Time,
    pub decision: RiskDecision,
    #[serde(default, skip_serializing_if = "is_default")]
    pub withdrawn: Option<Withdrawal>,
}

/// The early end of an acceptance.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Withdrawal {
    pub by: String,
    pub at: Time,
    pub reason: String,
}

impl Decided {
    /// The first instant at which it does not let its finding through. After a denial or a
    /// withdrawal that lies before any reading of a clock, so no step back can undo either.
    pub fn holds_until(&self) -> Time {
        let terms = self.decision.accepted.as_ref().filter(|_| self.withdrawn.is_none());
        terms.map_or(Time::EARLIEST, |terms| terms.expires)
    }

    /// Whether both are one decision, which was made in another assessment's review.
    pub fn is_copy_of(&self, other: &Self) -> bool {
        (&self.assessment, self.finding) == (&other.assessment, other.finding)
    }

    /// When it was denied or withdrawn.
    pub fn refused_at(&self) -> Option<Time> {
        let denied_at = self.decision.accepted.is_none().then_some(self.at);
        denied_at.or(self.withdrawn.as_ref().map(|withdrawal| withdrawal.at))
    }

    /// Whether it is a denial, or an acceptance whose terms suffice for this finding's severity.
    pub fn fits(&self, finding: &Finding) -> bool {
        let Some(terms) = &self.decision.accepted else { return true };
        let Some(severity) = finding.severity() else { return false };
        let approvers = if severity == Severity::Critical { 2 } else { 1 };
        self.by.len() >= approvers && terms.check(severity, self.at).is_ok()
    }
}

impl Acceptance {
    /// For a risk of this severity, the most days and the fewest controls.
    pub fn limits(severity: Severity) -> (u64, usize) {
        match severity {
            Severity::Info | Severity::Low | Severity::Medium => (30, 1),
            Severity::High => (7, 1),
            Severity::Critical => (1, 2),
        }
    }

    /// The most days, in words.
    pub fn longest(severity: Severity) -> String {
        match Self::limits(severity) {
            (1, _) => "24 hours".into(),
            (days, _) => format!("{days} days"),
        }
    }

    pub fn check(&self, severity: Severity, now: Time) -> Result<(), Refusal> {
        let (days, controls) = Self::limits(severity);
        let needs =
            |what| Err(Refusal::Invalid(format!("accepting a {severity} risk needs {what}")));
        if self.expires <= now {
            return needs("an expiry that is not in the past");
        }
        if self.expires > now.plus(days * DAY_MS) {
            return needs(&*format!("an expiry within the next {}", Self::longest(severity)));
        }
        let distinct: BTreeSet<_> = self.controls.iter().map(|text| text.trim()).collect();
        if distinct.len() < controls || distinct.contains("") {
            let one = controls == 1;
            return needs(if one { "a compensating control" } else { "two compensating controls" });
        }
        if self.controls.len() > MOST_CONTROLS {
            return Err(Refusal::Limit(format!("an acceptance may name {MOST_CONTROLS} controls")));
        }
        self.controls.iter().try_for_each(|control| check_reason(Some(control)))
    }
}
