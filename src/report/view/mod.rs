//! What the library gives back. Every surface gives these as JSON as they are.

mod access;
mod agent;
mod assessment;
mod coverage;
mod decision;
mod diff;
mod filter;
mod finding;
mod finding_list;
mod gate;
mod journal;
mod listing;
mod preflight;
mod program;
mod scope;
mod source;
mod standing;
mod store;
mod unexamined;
mod units;
mod usage;
mod verification;
mod waiver;
mod words;

pub(crate) use access::{REPOSITORY_LABEL, unknown_repository};
pub use access::{Repository, Token};
pub use agent::{Agent, Intent, Signal};
pub use assessment::{Assessment, Attempt, Role, Subject, Tally};
pub use coverage::Coverage;
pub use decision::{Decided, FirstSeen, Withdrawal};
pub use diff::Diff;
pub use filter::FindingFilter;
pub use finding::{AlsoFound, Approval, Finding, FlowStep};
pub(crate) use finding_list::{FindingList, Rank, StoredFindings, findings};
pub use gate::{Exception, Gate};
pub use journal::Entry;
pub use listing::{Listed, Listing};
pub use preflight::{Check, Preflight};
pub use program::{Launch, Program, Update};
pub(crate) use scope::NOT_SELECTED;
pub use scope::{Awaited, Scope};
pub use source::Excerpt;
pub(crate) use source::add_source;
pub use standing::{Point, Problem, ProblemKind, Standing};
pub use store::{
    Backup, Checkpoint, Imported, Migration, MigrationPlan, Pruned, Rebuilt, Restored, StoreStatus,
};
pub use unexamined::Unexamined;
pub use units::Units;
pub use usage::{Budget, Egress, Recipient, SentFile, Usage};
pub use verification::{Fault, Rerun, RerunResult, Verification};
pub use waiver::ListedWaiver;
