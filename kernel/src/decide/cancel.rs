//! Cancellation: a request that shuts out every later result, then the end, once all is quiet.

use super::{check_reason, lapsed};
use crate::{Cause, Change, Context, Lifecycle, Refusal, State};

pub(super) fn request(state: &State, reason: Option<String>) -> Result<Vec<Change>, Refusal> {
    check_reason(reason.as_deref())?;
    match state.lifecycle {
        Lifecycle::Canceled | Lifecycle::Sealed(_) => Err(Refusal::WrongStatus(state.status())),
        Lifecycle::Canceling { .. } => Ok(vec![]),
        Lifecycle::Created
        | Lifecycle::Working
        | Lifecycle::InReview
        | Lifecycle::HandedOver { .. } => Ok(vec![Change::CancelRequested { reason }]),
    }
}

pub(super) fn finish(state: &State, context: &Context) -> Result<Vec<Change>, Refusal> {
    match state.lifecycle {
        Lifecycle::Canceling { .. } if state.is_quiet(context) => Ok(vec![Change::Canceled {}]),
        Lifecycle::Canceling { .. } => Err(Refusal::NotQuiet),
        Lifecycle::Canceled => Ok(vec![]),
        _ => Err(Refusal::WrongStatus(state.status())),
    }
}

pub(super) fn revoke(state: &State) -> Vec<Change> {
    if matches!(state.lifecycle, Lifecycle::Canceling { .. }) {
        return vec![Change::Canceled {}];
    }
    let ended = state.running().map(|attempt| attempt.id);
    ended.map(|attempt| Change::failure(attempt, Cause::Restored)).collect()
}

impl State {
    /// Whether each outside worker has acknowledged the cancellation, or has lapsed.
    pub fn is_quiet(&self, context: &Context) -> bool {
        self.running().all(|attempt| {
            attempt.acknowledged
                || self.role_of(attempt).is_local()
                || lapsed(self, context).any(|(gone, _)| gone.id == attempt.id)
        })
    }
}
