//! An assessment's findings, compared with its baseline's.
//!
//! Matching needs the source of both, which a bundle does not hold. So the host matches, and the
//! journal keeps the result as a fact, as it keeps a contribution.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{CandidateId, Change, Refusal, Rules, Severity, State, Time, agenda::Mark, is_default};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Comparison {
    /// The findings that the baseline had already.
    pub known: BTreeMap<CandidateId, Known>,
    /// By obligation, the scanners that ran in the baseline and did not run here.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gaps: BTreeMap<String, String>,
}

/// What a finding takes over from the baseline's finding that it continues.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Known {
    pub severity: Severity,
    /// When the acceptance of its risk ends. From then on it blocks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub until: Option<Time>,
    /// The indexes of the plan's exceptions that name it by an earlier path or fingerprint.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exceptions: Vec<usize>,
}

impl Known {
    /// The `until` of a denied risk.
    pub const DENIED: Time = Time(0);
}

impl State {
    /// Whether it has a baseline with which its findings have yet to be compared.
    pub fn lacks_comparison(&self) -> bool {
        self.plan.gate.baseline.is_some()
            && self.plan.rules != Rules::FIRST
            && self.comparison.is_none()
    }

    fn is_comparison_due(&self) -> bool {
        self.lacks_comparison() && self.has_all_outcomes()
    }

    /// Whether the next step is for a host to match its findings with earlier ones.
    pub fn is_matching_due(&self) -> bool {
        self.is_comparison_due() || self.is_trace_due()
    }

    /// Whether it is open, and every finding is in and has its outcome.
    pub(crate) fn has_all_outcomes(&self) -> bool {
        let mut unfinished = self.marked(Mark::Unsettled).chain(self.marked(Mark::Undecided));
        self.is_open() && unfinished.next().is_none()
    }
}

pub(crate) fn record(state: &State, comparison: Arc<Comparison>) -> Result<Vec<Change>, Refusal> {
    // Another process may have compared first, or canceled, while this one was matching.
    if state.comparison.is_some() || state.require_open().is_err() {
        return Ok(vec![]);
    }
    if !state.is_comparison_due() {
        return Err(Refusal::Invalid("no comparison with a baseline is due".into()));
    }
    let plan = &state.plan;
    for (&id, known) in &comparison.known {
        let finding = state.finding(id).ok_or(Refusal::UnknownFinding(id))?;
        if finding.severity().is_none_or(|severity| severity > known.severity) {
            return Err(Refusal::Invalid(format!("`{id}` is more severe than in the baseline")));
        }
        if known.exceptions.iter().any(|&index| index >= plan.gate.exceptions.len()) {
            return Err(Refusal::Invalid(format!("`{id}` cites an exception that the plan lacks")));
        }
    }
    let is_owed = |id: &String| plan.obligations.iter().any(|owed| owed.id == *id);
    if !comparison.gaps.keys().all(is_owed) {
        return Err(Refusal::Invalid("a gap names no obligation of the plan".into()));
    }
    Ok(vec![Change::Compared(comparison)])
}
