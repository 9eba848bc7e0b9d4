//! Coverage, the verdict, and the seal that binds them.

use serde::{Deserialize, Serialize};

use crate::{
    Context, Digest, Disposition, FindingState, Frame, GateAt, Obligation, Progress, Severity,
    State, Time,
};

/// The version of the rules by which a verdict follows from events. A plan keeps its own for good.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rules(pub u32);

impl Rules {
    /// A baseline is a list of fingerprints in the plan, and outweighs an expired exception.
    pub const FIRST: Self = Self(1);
    /// A baseline's findings are matched in a [`Comparison`](crate::Comparison).
    pub const CURRENT: Self = Self(2);
}

/// A plan that names no rules has the first.
impl Default for Rules {
    fn default() -> Self {
        Self::FIRST
    }
}

named! {
    /// The result of a sealed assessment.
    pub enum Verdict {
        /// Everything was checked, and nothing blocks.
        Satisfied = "SATISFIED",
        /// A validated finding blocks.
        Failed = "FAILED",
        /// Nothing blocks, but something was not checked or not resolved.
        Indeterminate = "INDETERMINATE",
    }
}

named! {
    /// How far an obligation was met.
    #[non_exhaustive]
    pub enum CoverageStatus {
        /// Its roles have not all finished.
        Pending = "PENDING",
        /// All of it was checked.
        Complete = "COMPLETE",
        /// Some of it was not checked.
        Gap = "GAP",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Seal {
    pub verdict: Verdict,
    pub rules: u32,
    /// When expiries were judged.
    pub judged_at: Time,
    pub subject: Digest,
    /// The digest of the first entry, which holds the plan.
    pub plan: Digest,
    pub coverage: Digest,
    pub findings: Digest,
    pub decisions: Digest,
    /// The digest of the entry before the seal.
    pub head: Digest,
}

impl State {
    /// The gate as the seal saw it, or else as it stands `now`.
    pub fn gate(&self, now: Time) -> GateAt<'_> {
        self.gate_at(self.seal().map_or(now, |seal| seal.judged_at))
    }

    /// Why an obligation is a gap, whatever its roles do.
    pub fn gaps_of<'a>(&'a self, obligation: &'a Obligation) -> impl Iterator<Item = &'a String> {
        let compared = self.comparison.as_ref().and_then(|it| it.gaps.get(&obligation.id));
        obligation.gap.iter().chain(compared)
    }

    pub fn coverage(&self, obligation: &Obligation) -> CoverageStatus {
        let roles = || obligation.roles.iter().map(|id| self.progress_of(id));
        let disposition = |role: &Progress| role.contribution.as_ref().map(|c| c.disposition);
        let is_gap =
            |role: &Progress| role.skipped || disposition(role) == Some(Disposition::Partial);
        if self.gaps_of(obligation).next().is_some() || roles().any(|role| role.is_none_or(is_gap))
        {
            CoverageStatus::Gap
        } else if roles().flatten().all(Progress::is_settled) {
            CoverageStatus::Complete
        } else {
            CoverageStatus::Pending
        }
    }
}

/// The digests here are framed field by field, so that they never depend on a serialiser.
pub(crate) fn seal(state: &State, context: &Context) -> Seal {
    let mut certain = state.plan.obligations.iter().any(|obligation| !obligation.unasked);
    let mut coverage = Frame::new("assize.coverage.v1");
    for obligation in &state.plan.obligations {
        let status = state.coverage(obligation);
        certain &= status == CoverageStatus::Complete;
        coverage.field(&obligation.id).field(status.name());
    }

    let gate = state.gate_at(context.now);
    let mut failed = false;
    let mut findings = Frame::new("assize.findings.v1");
    for finding in state.findings() {
        let blocks = gate.blocks(&finding);
        failed |= blocks;
        certain &= matches!(finding.state(), FindingState::Validated | FindingState::Rejected);
        findings
            .field(finding.candidate.fingerprint.0)
            .field(finding.rule().unwrap_or_default())
            .field(finding.severity().map_or("", Severity::name))
            .field(finding.state().name())
            .number(blocks.into());
    }

    let mut decisions = Frame::new("assize.decisions.v1");
    for (id, decided) in &state.decisions {
        let decision = &decided.decision;
        let terms = decision.accepted.as_ref();
        let controls = terms.map_or(&[][..], |terms| &terms.controls);
        decisions.field(id.to_string()).field(&decision.reason);
        decisions.field(terms.map_or(0, |terms| terms.expires.0).to_be_bytes());
        controls.iter().fold(decisions.number(controls.len() as u64), Frame::field);
        if let Some(assessment) = &decided.assessment {
            decided.by.iter().fold(decisions.field("from").field(assessment), Frame::field);
        }
        if let Some(withdrawal) = &decided.withdrawn {
            decisions.field("withdrawn").field(&withdrawal.by).field(&withdrawal.reason);
        }
    }

    let verdict = if failed {
        Verdict::Failed
    } else if certain {
        Verdict::Satisfied
    } else {
        Verdict::Indeterminate
    };
    Seal {
        verdict,
        rules: state.plan.rules.0,
        judged_at: context.now,
        subject: state.plan.subject.digest,
        plan: context.origin,
        coverage: coverage.finish(),
        findings: findings.finish(),
        decisions: decisions.finish(),
        head: context.head,
    }
}
