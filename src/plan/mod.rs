//! From a request to start to the first commit: freezing the subject, and planning its roles.

mod baseline;
mod begin;
mod change;
mod membership;
mod prepare;
mod reports;
mod scanners;
mod start;

pub use baseline::Baseline;
pub use change::Expected;
pub(crate) use scanners::{applicable, count_units};
pub use start::{Profile, Start};
