//! How far a role's units have come.

use assize_kernel::State;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A role's units of work. Without `each`, it has one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Units {
    /// How many there are.
    pub total: u32,
    /// Those that need no more work, the reused ones too.
    pub done: u32,
    /// Those whose result came from an earlier assessment.
    pub reused: u32,
}

impl Units {
    pub(super) fn new(state: &State, role: usize) -> Self {
        let progress = &state.progress[role];
        match &progress.queue {
            Some(queue) => Self { total: queue.total, done: queue.done, reused: queue.reused },
            None => Self { total: 1, done: progress.contribution.is_some().into(), reused: 0 },
        }
    }

    /// The counts in words, with an estimate of the `seconds_left`. `None` if they say nothing new.
    pub(crate) fn summary(self, seconds_left: Option<u64>) -> Option<String> {
        let Self { total, done, reused } = self;
        if total == 1 {
            return (reused == 1).then(|| "reused".into());
        }
        let mut text = format!("{done} of {total} units done, {reused} reused");
        if done < total {
            text += &format!(", {} left", total - done);
        }
        let estimate = seconds_left.map(|seconds| match seconds {
            ..120 => format!(", about {seconds} s"),
            120..7200 => format!(", about {} min", seconds / 60),
            _ => format!(", about {} h", seconds / 3600),
        });
        Some(text + &estimate.unwrap_or_default())
    }
}

/// What a role's other units will take, at the pace of those so far and of its attempts now.
pub(super) fn seconds_left(state: &State, role: usize) -> Option<u64> {
    let queue = state.progress[role].queue.as_ref()?;
    let at_once = state.running_in(role).count() as u64;
    let work_ms = queue.worked_ms.saturating_mul(queue.left().into());
    Some(work_ms.checked_div(u64::from(queue.worked) * at_once)?.div_ceil(1000))
}
