//! What was checked, and what was not.

use std::collections::BTreeSet;

use assize_kernel::{Disposition, Obligation, State, counted};
use assize_recovery::Assessment;
use assize_store::Reader;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Units, units::seconds_left};
use crate::{
    CoverageStatus, Result,
    stored::prose::{self, CoverageText},
};

/// Gaps that `reason` spells out.
const IN_REASON: usize = 20;

/// How far one policy or role was carried out.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Coverage {
    /// The policy's or role's id.
    pub obligation: String,
    /// Whether all of it was checked.
    pub status: CoverageStatus,
    /// Whether it is a check that can earn a pass. The subject's own reports are none, unless their
    /// policy was named. Neither is a validator with `each`.
    pub counts: bool,
    /// For a gap, its causes in one line.
    pub reason: Option<String>,
    /// Each thing that was not checked.
    pub gaps: Vec<String>,
    /// What was checked.
    pub notes: Vec<String>,
}

impl Coverage {
    pub(super) fn new(reader: &Reader, loaded: &Assessment, owed: &Obligation) -> Result<Self> {
        let state = &loaded.state;
        let (mut gaps, mut notes): (Vec<_>, Vec<_>) =
            (state.gaps_of(owed).cloned().collect(), owed.notes.clone());
        for role in owed.roles.iter().filter_map(|id| state.role_index(id)) {
            let id = &state.plan.roles[role].id;
            let progress = &state.progress[role];
            let text: CoverageText = prose::read(reader, loaded, role)?;
            let partial =
                progress.contribution.as_ref().map(|c| c.disposition) == Some(Disposition::Partial);
            if progress.skipped {
                gaps.push(format!("role `{id}` was skipped"));
            } else if partial && text.gaps.is_empty() {
                gaps.push(format!("role `{id}` did only part of its work"));
            }
            // The limitations of complete work are worth showing, but are no gap.
            if partial { &mut gaps } else { &mut notes }.extend(text.gaps);
            notes.extend(Units::new(state, role).summary(seconds_left(state, role)));
            notes.extend(text.notes);
        }

        let attempts = state.calls.iter().map(|call| (call, &state.attempts[call.attempt.0]));
        let own = attempts.filter(|(_, attempt)| state.role_of(attempt).answers_to(&owed.id));
        let (reused, made): (Vec<_>, Vec<_>) = own.partition(|(call, _)| call.is_reused);
        if !reused.is_empty() {
            notes.push(format!("{} made, {} reused", counted(made.len(), "call"), reused.len()));
        }

        let mut builtins =
            owed.roles.iter().filter_map(|id| Some(&state.plan.roles[state.role_index(id)?]));
        let reads_subject = builtins.any(|role| role.builtin().is_some_and(|b| b.report.is_none()));
        if reads_subject && !state.plan.exclude.is_empty() {
            notes.push(format!("excluded {}", state.plan.exclude.join(", ")));
        }

        notes.extend(settings(state, owed));
        let own = state.role_index(&owed.id).map(|role| &state.plan.roles[role]);
        if own.is_some_and(|role| state.plan.is_run_for_candidates(role)) {
            notes.push("it is run only for files that have candidates".into());
        } else if owed.unasked {
            notes.push("the subject's own report is no check, unless its policy is named".into());
        }

        let reason = (!gaps.is_empty()).then(|| match gaps.split_at_checked(IN_REASON) {
            Some((first, [_, ..])) => {
                format!("{}; and {} more", first.join("; "), gaps.len() - IN_REASON)
            }
            _ => gaps.join("; "),
        });
        let obligation = owed.id.clone();
        let status = state.coverage(owed);
        Ok(Self { obligation, status, counts: !owed.unasked, reason, gaps, notes })
    }
}

/// What `[rules]` makes of the rules that a check has, or that it reported.
fn settings(state: &State, owed: &Obligation) -> Vec<String> {
    let settings = &state.plan.gate.rules;
    if settings.is_empty() {
        return vec![];
    }
    let built_in = assize_analysis::policy(&owed.id).into_iter().flat_map(|policy| policy.rules);
    let roles = owed.roles.iter().filter_map(|id| state.role_index(id));
    let reported = roles.flat_map(|role| state.findings_of(role)).filter_map(|it| it.rule());
    let rules: BTreeSet<_> = built_in.map(|rule| rule.id).chain(reported).collect();
    let set = settings.iter().filter(|(rule, _)| rules.contains(rule.as_str()));
    set.map(|(rule, setting)| format!("`{rule}` is set to {}", setting.name())).collect()
}
