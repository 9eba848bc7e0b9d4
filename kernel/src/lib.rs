//! The state machine of an assessment. It has no I/O, clock, randomness, async or SQL.
//!
//! [`decide`] turns a command into changes, [`apply`] folds a stored event into the [`State`],
//! and [`audit`] checks that a stored event is one that `decide` would have given.

#[macro_use]
mod named;

mod admission;
mod agenda;
mod apply;
mod audit;
mod command;
mod comparison;
mod contribution;
mod deadlines;
mod decide;
mod decided;
mod digest;
mod due;
mod event;
mod finding;
mod gate;
mod ids;
mod lifecycle;
pub mod limits;
mod manifest;
pub mod model;
mod plan;
mod plan_check;
mod program;
mod refusal;
mod severity;
mod state;
mod text;
mod trace;
mod twins;
mod units;
mod validation;
mod verdict;

pub use admission::Rejection;
pub use apply::apply;
pub use audit::audit;
pub use command::{Command, Context, Decision, Finish, Outage, Resume};
pub use comparison::{Comparison, Known};
pub use contribution::{
    Anchor, Candidate, Contribution, Disposition, Identity, Proof, ProofResult, Purpose, Stated,
};
pub use deadlines::Deadlines;
pub use decide::{decide, lapsed};
pub use decided::{Decided, Withdrawal};
pub use digest::{Digest, Frame, NotADigest};
pub use due::Due;
pub use event::{Acceptance, Cause, Change, EVENT_FORMAT, Event, Idempotency, RiskDecision};
pub use finding::{Finding, FindingState};
pub use gate::{Baseline, Exception, Gate, GateAt, RuleSetting, Waiver, glob};
pub use ids::{AttemptId, BadId, CandidateId, Time};
pub use lifecycle::{Lifecycle, Status};
pub use manifest::{FileKind, FileRow, Manifest, is_clean_path, is_within, path_bytes, path_text};
pub use named::UnknownName;
pub use plan::{
    Base, Builtin, Contract, Mode, Obligation, Plan, Preset, Report, ReportKind, Role, Subject,
    Worker,
};
pub use plan_check::PlanError;
pub use program::{Launch, Program, Replaced, Restriction, path_in, tidy};
pub use refusal::Refusal;
pub use severity::Severity;
pub use state::{Attempt, AttemptState, Progress, Stage, State};
pub use text::{NotText, counted, is_name, text_of};
pub use trace::{Membership, Partial, Sighting, Trace};
pub use twins::{Twin, Twins};
pub use units::{Chore, Queue, Reuse, Spans, Spared, Units};
pub use validation::{Missing, Outcome};
pub use verdict::{CoverageStatus, Rules, Seal, Verdict};

/// Payloads leave out what has its default, so that a new optional field changes no old entry.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
