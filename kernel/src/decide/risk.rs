//! A person's decision on a blocking finding.

use super::check_reason;
use crate::{
    Acceptance, CandidateId, Change, Context, Finding, Refusal, RiskDecision, Severity, State, Time,
};

pub(super) fn decide(
    state: &State,
    id: CandidateId,
    decision: RiskDecision,
    context: &Context,
) -> Result<Vec<Change>, Refusal> {
    state.require_open()?;
    let finding = state.finding(id).ok_or(Refusal::UnknownFinding(id))?;
    let blocks = state.gate(context.now).blocks(&finding);
    if !state.is_in_review() || !blocks || finding.is_decided_here() {
        return Err(Refusal::NotUnderReview(id));
    }
    check_reason(Some(&decision.reason))?;
    if decision.reason.trim().is_empty() {
        return Err(Refusal::Invalid("a risk decision needs a reason".into()));
    }
    if let Some(terms) = &decision.accepted {
        let severity = finding.severity().unwrap_or(Severity::Critical);
        terms.check(severity, context.now)?;
        if severity == Severity::Critical && !seconds(terms, state.approvals.get(&id), context.now)?
        {
            return Ok(vec![Change::RiskApproved { finding: id, decision }]);
        }
    }
    Ok(vec![Change::RiskDecided { finding: id, decision }])
}

/// Whether `terms` are the second approval. An approver may replace their own first one.
fn seconds(terms: &Acceptance, first: Option<&Acceptance>, now: Time) -> Result<bool, Refusal> {
    if terms.approver.is_none() {
        let why = "accepting a CRITICAL risk takes two approvers, each with a token that has \
                   break-glass permission";
        return Err(Refusal::Invalid(why.into()));
    }
    match first.filter(|first| now < first.expires && first.approver != terms.approver) {
        None => Ok(false),
        Some(first) if (first.expires, &first.controls) == (terms.expires, &terms.controls) => {
            Ok(true)
        }
        Some(_) => Err(Refusal::Invalid(
            "the second approver must give the expiry and controls that the finding shows".into(),
        )),
    }
}

impl State {
    /// The blocking findings that a review has yet to decide. None if no review was planned.
    pub fn under_review(&self, now: Time) -> impl Iterator<Item = Finding<'_>> {
        let gate = self.plan.gate.review.then(|| self.gate_at(now));
        gate.into_iter().flat_map(|gate| {
            self.findings()
                .filter(move |finding| !finding.is_decided_here() && gate.blocks(finding))
        })
    }
}
