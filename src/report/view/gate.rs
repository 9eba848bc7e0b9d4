//! The terms on which findings are let through.

use std::collections::{BTreeMap, BTreeSet};

use assize_kernel::{State, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{CoverageStatus, FindingState, Severity, Timestamp, text::time::timestamp};

/// What decides whether a validated finding blocks.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Gate {
    /// The lowest severity that blocks. If `None`, all do.
    pub fail_on: Option<Severity>,
    /// Each rule that the configuration sets, with `advisory`, `off` or a severity.
    pub rules: BTreeMap<String, String>,
    /// Those of the `rules` that are neither built in nor a contract, and that no scanner reported.
    pub unused_rules: Vec<String>,
    /// The assessment whose findings are known.
    pub baseline: Option<String>,
    /// Whether blocking findings wait for a person's decision.
    pub review: bool,
    /// In the order of the configuration.
    pub exceptions: Vec<Exception>,
}

/// An exception of the configuration, and what became of it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Exception {
    /// The rule that it names.
    pub rule: Option<String>,
    /// The glob that it names.
    pub path: Option<String>,
    /// The fingerprint that it names.
    pub fingerprint: Option<String>,
    /// Why it was made.
    pub reason: String,
    /// Who approved it, as the configuration says.
    pub approved_by: Option<String>,
    /// The first instant at which it no longer holds.
    #[schemars(with = "String")]
    #[serde(serialize_with = "crate::text::time::write")]
    pub expires: Timestamp,
    /// Whether it had expired at the seal, or before the seal, has now.
    pub expired: bool,
    /// How many findings it names, less the disproved ones.
    pub findings: usize,
    /// Whether it names no finding, though every check is complete.
    pub unused: bool,
}

impl Gate {
    pub(super) fn new(state: &State, now: Time) -> Self {
        let terms = &state.plan.gate;
        let gate = state.gate(now);
        let mut counts = vec![0; terms.exceptions.len()];
        for finding in state.findings().filter(|f| f.state() != FindingState::Rejected) {
            gate.exceptions(&finding).for_each(|(index, _)| counts[index] += 1);
        }
        let judged_at = state.seal().map_or(now, |seal| seal.judged_at);
        let mut owed = state.plan.obligations.iter();
        let complete = owed.all(|owed| state.coverage(owed) == CoverageStatus::Complete);
        let exceptions =
            terms.exceptions.iter().zip(counts).map(|(exception, findings)| Exception {
                rule: exception.rule.clone(),
                path: exception.path.clone(),
                fingerprint: exception.fingerprint.map(|digest| digest.to_string()),
                reason: exception.reason.clone(),
                approved_by: exception.approved_by.clone(),
                expires: timestamp(exception.expires),
                expired: exception.expires <= judged_at,
                findings,
                unused: complete && findings == 0,
            });
        Self {
            unused_rules: if complete { unused_rules(state) } else { vec![] },
            fail_on: terms.fail_on,
            rules: terms.rules.iter().map(|(rule, to)| (rule.clone(), to.name().into())).collect(),
            baseline: terms.baseline.as_ref().map(|baseline| baseline.assessment.clone()),
            review: terms.review,
            exceptions: exceptions.collect(),
        }
    }
}

fn unused_rules(state: &State) -> Vec<String> {
    let mut unused: BTreeSet<_> = state.plan.gate.rules.keys().map(String::as_str).collect();
    if unused.is_empty() {
        return vec![];
    }
    let built_in = assize_analysis::POLICIES.iter().flat_map(|it| it.rules).map(|rule| rule.id);
    let contracts = state.plan.contracts.iter().map(|contract| contract.id.as_str());
    let found = (0..state.progress.len()).flat_map(|role| state.findings_of(role));
    for rule in built_in.chain(contracts).chain(found.filter_map(|finding| finding.rule())) {
        unused.remove(rule);
    }
    unused.into_iter().map(String::from).collect()
}
