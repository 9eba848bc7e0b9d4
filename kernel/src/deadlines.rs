//! The dates on which an assessment depends, and which of them its entries have seen pass.

use std::{collections::BTreeSet, sync::Arc};

use crate::{Change, Event, Time};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Deadlines {
    ahead: Arc<BTreeSet<Time>>,
    passed: Option<Time>,
}

impl Deadlines {
    /// The latest one that an entry has seen pass.
    pub fn passed(&self) -> Option<Time> {
        self.passed
    }

    /// The first one after `now` that no entry has seen pass.
    pub fn next_after(&self, now: Time) -> Option<Time> {
        self.ahead.range(now.plus(1)..).next().copied()
    }

    /// An entry sees only the deadlines that were set by then. One that is set after the clock has
    /// stepped back may lie before an earlier entry, and is still to come.
    pub(crate) fn apply(&mut self, event: &Event) {
        match &event.change {
            Change::Recorded { .. } => return,
            Change::Created { plan } => {
                self.add(plan.gate.exceptions.iter().map(|it| it.expires));
                self.add(plan.deep.iter().flat_map(|deep| &deep.destinations).map(|it| it.until));
            }
            Change::Compared(comparison) => {
                self.add(comparison.known.values().filter_map(|it| it.until))
            }
            Change::Traced(trace) => self.add(trace.accepted.values().map(|it| it.holds_until())),
            Change::RiskApproved { decision, .. } | Change::RiskDecided { decision, .. } => {
                self.add(decision.accepted.iter().map(|it| it.expires));
            }
            _ => {}
        }
        while self.ahead.first().is_some_and(|&first| first <= event.at) {
            self.passed = self.passed.max(Arc::make_mut(&mut self.ahead).pop_first());
        }
    }

    fn add(&mut self, deadlines: impl Iterator<Item = Time>) {
        Arc::make_mut(&mut self.ahead).extend(deadlines);
    }
}
