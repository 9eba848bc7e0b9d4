//! The pure steps, each of which takes a revision and a transaction of its own.

use crate::{Change, Context, Lifecycle, State, Time, agenda::Mark, validation, verdict};

/// The next resolution, outcome, withdrawal, review or seal that the state calls for.
pub(crate) fn next_step(state: &State, context: &Context) -> Option<Change> {
    if !matches!(state.lifecycle, Lifecycle::Working | Lifecycle::InReview) {
        return None;
    }
    let name = |role: usize| state.plan.roles[role].id.clone();
    if let Some(role) = state.marked(Mark::Unresolved).next() {
        let matches = validation::resolve(state, role);
        return Some(Change::ContractsResolved { role: name(role), matches });
    }
    if let Some(role) = state.marked(Mark::Judged).next() {
        let outcomes = validation::outcomes(state, role);
        return Some(Change::OutcomesDerived { role: name(role), outcomes });
    }
    let is_unmatched = state.lacks_comparison() || state.lacks_trace();
    if state.marked(Mark::Unsettled).next().is_some() || is_unmatched {
        return None;
    }
    for (&finding, withdrawal) in &context.withdrawn {
        if state.decisions.get(&finding).is_some_and(|it| it.holds_until() != Time::EARLIEST) {
            return Some(Change::Withdrawn { finding, withdrawal: withdrawal.clone() });
        }
    }
    if state.under_review(context.now).next().is_some() {
        return (!state.is_in_review()).then_some(Change::ReviewOpened {});
    }
    Some(Change::Sealed(verdict::seal(state, context)))
}

impl State {
    /// Whether [`Command::Advance`](crate::Command::Advance) would change anything.
    pub fn can_advance(&self, now: Time) -> bool {
        next_step(self, &Context { now, ..Context::default() }).is_some()
    }
}
