//! Which of a role's units are done, and which come next.

use std::sync::Arc;

use rpds::{RedBlackTreeMapSync, RedBlackTreeSetSync, VectorSync};

use super::{Spans, Spared};
use crate::{Attempt, AttemptId, Cause, Role};

/// A batch that fails by itself is cut into this many, until the unit at fault is alone.
const PIECES: u32 = 8;
/// Once this many batches have no retry left, the program is at fault, and no other is tried.
const MOST_EXHAUSTED: usize = 10;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Queue {
    pub total: u32,
    /// Finished, reused or idle.
    pub done: u32,
    pub reused: u32,
    /// Finished by this assessment's attempts.
    pub worked: u32,
    /// The time that those attempts took, together.
    pub worked_ms: u64,
    pub spared: VectorSync<Arc<Spared>>,
    /// Whether a host has looked for units to spare, since the role was last resumed.
    pub(crate) is_spared: bool,
    /// The runs of units that no attempt has had, from start to end.
    untried: RedBlackTreeMapSync<u32, u32>,
    pub(crate) running: RedBlackTreeSetSync<AttemptId>,
    /// What waits for another try, by its first unit.
    again: RedBlackTreeMapSync<u32, Batch>,
}

/// The units of one attempt.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Batch {
    pub(crate) units: Spans,
    /// The failed attempt that had just these.
    pub(crate) parent: Option<AttemptId>,
    /// Since its role was last reopened.
    pub(crate) failures: u32,
}

impl Queue {
    /// `None` for a role without units.
    pub(crate) fn of(role: &Role) -> Option<Self> {
        let total = role.units.as_ref()?.total;
        let untried = (total > 0).then_some((0, total)).into_iter().collect();
        Some(Self { total, untried, ..Self::default() })
    }

    pub fn left(&self) -> u32 {
        self.total.saturating_sub(self.done)
    }

    /// The units that no attempt has had, in order.
    pub fn untried(&self) -> impl Iterator<Item = u32> {
        self.untried.iter().flat_map(|(&start, &end)| start..end)
    }

    /// What the next attempt would get. Retries come first, so that a broken program shows early.
    pub(crate) fn next(&self, role: &Role) -> Option<Batch> {
        if self.exhausted(role).count() >= MOST_EXHAUSTED {
            return None;
        }
        let retry = self.again.values().find(|batch| batch.failures <= role.retries);
        retry.cloned().or_else(|| {
            let units: Spans = self.untried().take(role.units.as_ref()?.batch as usize).collect();
            (!units.is_empty()).then(|| Batch { units, ..Batch::default() })
        })
    }

    pub(crate) fn waiting(&self) -> impl Iterator<Item = &Batch> {
        self.again.values()
    }

    pub(crate) fn exhausted(&self, role: &Role) -> impl Iterator<Item = &Batch> {
        self.waiting().filter(|batch| batch.failures > role.retries)
    }

    /// Gives how often these units have failed.
    pub(crate) fn start(&mut self, attempt: AttemptId, units: &Spans) -> u32 {
        self.running.insert_mut(attempt);
        let first = units.iter().next().unwrap_or_default();
        let failures = self.again.get(&first).map(|batch| batch.failures);
        if !self.again.remove_mut(&first) {
            self.take(units);
        }
        failures.unwrap_or_default()
    }

    pub(crate) fn finish(&mut self, attempt: &Attempt) {
        let took = attempt.ended_at.map_or(0, |end| end.since(attempt.started_at));
        self.running.remove_mut(&attempt.id);
        self.done = self.done.saturating_add(attempt.units.len());
        self.worked = self.worked.saturating_add(attempt.units.len());
        self.worked_ms = self.worked_ms.saturating_add(took);
    }

    pub(crate) fn fail(&mut self, attempt: &Attempt) {
        use Cause::{BadOutput, Exit, GaveUp, Timeout};
        self.running.remove_mut(&attempt.id);
        let units = &attempt.units;
        if units.len() > 1 && matches!(attempt.cause, Some(Exit | Timeout | BadOutput | GaveUp)) {
            let all: Vec<_> = units.iter().collect();
            for piece in all.chunks(units.len().div_ceil(PIECES) as usize) {
                self.put_back(Batch { units: piece.iter().copied().collect(), ..Batch::default() });
            }
        } else {
            let failures = attempt.failures.saturating_add(1);
            self.put_back(Batch { units: units.clone(), parent: Some(attempt.id), failures });
        }
    }

    pub(crate) fn reopen(&mut self) {
        for batch in self.again.clone().values() {
            self.put_back(Batch { failures: 0, ..batch.clone() });
        }
    }

    fn put_back(&mut self, batch: Batch) {
        let first = batch.units.iter().next().unwrap_or_default();
        self.again.insert_mut(first, batch);
    }

    /// False if one of them has been tried, spared or named twice.
    pub(crate) fn spare(&mut self, spared: &Arc<Spared>) -> bool {
        let mut is_sound = self.take(&spared.idle);
        self.done = self.done.saturating_add(spared.idle.len());
        for reuse in &spared.reused {
            is_sound &= self.take(&reuse.units);
            self.done = self.done.saturating_add(reuse.units.len());
            self.reused = self.reused.saturating_add(reuse.units.len());
        }
        self.spared.push_back_mut(spared.clone());
        self.is_spared = true;
        is_sound
    }

    /// Takes units out of the untried ones. False if they were not all there.
    fn take(&mut self, units: &Spans) -> bool {
        units.ranges().all(|wanted| {
            let around = self.untried.range(..=wanted.start).next_back();
            let Some((&start, &end)) = around.filter(|(_, end)| wanted.end <= **end) else {
                return false;
            };
            self.untried.remove_mut(&start);
            for (start, end) in [(start, wanted.start), (wanted.end, end)] {
                if start < end {
                    self.untried.insert_mut(start, end);
                }
            }
            !wanted.is_empty()
        })
    }
}
