//! A person's decision on a blocking finding.

use super::{check_reason, open};
use crate::{
    Acceptance, CandidateId, Change, Context, Finding, Refusal, RiskDecision, Severity, State, Time,
};

const DAY_MS: u64 = 24 * 60 * 60 * 1000;
const MOST_CONTROLS: usize = 32;

pub(super) fn decide(
    state: &State,
    id: CandidateId,
    decision: RiskDecision,
    context: &Context,
) -> Result<Vec<Change>, Refusal> {
    open(state)?;
    let finding = state.finding(id).ok_or(Refusal::UnknownFinding(id))?;
    let blocks = state.plan.gate.at(context.now).blocks(&finding);
    if !state.review_open || !blocks || finding.decision.is_some() {
        return Err(Refusal::NotUnderReview(id));
    }
    check_reason(Some(&decision.reason))?;
    if decision.reason.trim().is_empty() {
        return Err(Refusal::Invalid("a risk decision needs a reason".into()));
    }
    if let Some(terms) = &decision.accepted {
        check_terms(terms, finding.severity().unwrap_or(Severity::Critical), context.now)?;
    }
    Ok(vec![Change::RiskDecided { finding: id, decision }])
}

fn check_terms(terms: &Acceptance, severity: Severity, now: Time) -> Result<(), Refusal> {
    let days = match severity {
        Severity::Info | Severity::Low | Severity::Medium => 30,
        Severity::High => 7,
        Severity::Critical => {
            let why = "one person cannot accept a CRITICAL risk: that takes two authenticated \
                       approvers with break-glass permission";
            return Err(Refusal::Invalid(why.into()));
        }
    };
    if terms.expires <= now || terms.expires > now.plus(days * DAY_MS) {
        let why =
            format!("accepting a {severity} risk needs an expiry within the next {days} days");
        return Err(Refusal::Invalid(why));
    }
    if terms.controls.is_empty() || terms.controls.iter().any(|text| text.trim().is_empty()) {
        return Err(Refusal::Invalid("accepting a risk needs a compensating control".into()));
    }
    if terms.controls.len() > MOST_CONTROLS {
        return Err(Refusal::Limit(format!("an acceptance may name {MOST_CONTROLS} controls")));
    }
    terms.controls.iter().try_for_each(|control| check_reason(Some(control)))
}

impl State {
    /// The blocking findings that a review has yet to decide. None if no review was planned.
    pub fn under_review(&self, now: Time) -> impl Iterator<Item = Finding<'_>> {
        let gate = self.plan.gate.review.then(|| self.plan.gate.at(now));
        gate.into_iter().flat_map(|gate| {
            self.findings()
                .filter(move |finding| finding.decision.is_none() && gate.blocks(finding))
        })
    }
}
