//! Task leases: what an agent may do for one task, decided just before each effect.

pub mod account;
mod decide;
mod delta;
mod judge;
mod mission;
mod pattern;
mod request;
mod state;
mod terms;
mod upstream;
mod words;

pub use decide::{Case, Circumstances, Decision, too_large};
pub use delta::{Delta, delta};
pub use judge::{Code, Judgement, Rules, Ruling, judge};
pub use mission::{Amount, Budget, Mission};
pub use request::Request;
pub use state::{
    Activity, Approval, Ask, Denial, Derived, Judged, Lease, LeaseChange, Origin, Record, Via,
    clock,
};
pub use terms::{Derivation, Fact, Terms, Tool};
pub use upstream::{USUAL_KIND, plain_terms, pointer};

/// Leases in one line of delegation.
pub const LONGEST_CHAIN: usize = 8;
/// Bytes of a lease's terms, of a request, or of a recorded response.
pub const LARGEST: usize = 1 << 20;
