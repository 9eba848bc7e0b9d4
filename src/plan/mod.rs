//! From a request to start to the first commit: freezing the subject, and planning its roles.

mod baseline;
mod begin;
mod change;
mod check;
mod membership;
#[cfg(feature = "cli")]
mod parcel;
mod prepare;
mod reports;
mod scanners;
mod start;
mod upload;

pub use baseline::Baseline;
pub use change::Expected;
#[cfg(feature = "cli")]
pub(crate) use parcel::Parcel;
pub(crate) use scanners::{applicable, count_units};
pub use start::{Profile, Start};
pub(crate) use upload::{Received, Upload};
