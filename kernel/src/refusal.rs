//! Every reason for which the kernel says no.

use crate::{CandidateId, PlanError, Rejection, Stage, Status};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error(transparent)]
    BadPlan(#[from] PlanError),
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Limit(String),
    #[error("the plan has no role `{0}`")]
    UnknownRole(String),
    #[error("there is no finding `{0}`")]
    UnknownFinding(CandidateId),
    #[error("candidate `{candidate}` was not admitted ({code}): {}", code.meaning())]
    Rejected { code: Rejection, candidate: String },
    #[error("expected revision {0}")]
    WrongRevision(u64),
    #[error("the assessment has moved on since you saw it")]
    Outdated,
    #[error("the assessment's state does not allow this command")]
    WrongStatus(Status),
    #[error("another runner owns this assessment and is alive")]
    Owned,
    #[error("another runner has taken this assessment over")]
    Deposed,
    #[error("this assessment was handed over to another store")]
    HandedOver,
    #[error("role `{0}` is {1}")]
    WrongStage(String, Stage),
    #[error("there is nothing to reopen, run or finish")]
    NothingToResume,
    #[error("a worker has neither stopped nor let its lease run out")]
    NotQuiet,
    #[error("finding `{0}` is not waiting for a decision")]
    NotUnderReview(CandidateId),
    #[error("calls in flight hold the rest of the budget")]
    BudgetHeld,
    #[error("this fence belongs to no running attempt")]
    StaleFence,
    #[error("cancellation was requested")]
    Canceled,
}
