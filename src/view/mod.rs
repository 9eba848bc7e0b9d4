//! What the library gives back. With `--json`, the command line prints these as they are.

mod assessment;
mod coverage;
mod diff;
mod finding;
mod gate;
mod journal;
mod listing;
mod preflight;
mod source;
mod store;
mod unexamined;
mod usage;
mod words;

use assize_kernel::{Time, path_bytes};
use serde::Serializer;

pub use assessment::{Assessment, Attempt, Role, Subject, Tally};
pub use coverage::Coverage;
pub use diff::Diff;
pub(crate) use finding::findings;
pub use finding::{AlsoFound, Approval, Finding, FlowStep};
pub use gate::{Exception, Gate};
pub use journal::{Entry, Fault, Verification};
pub use listing::{Listed, Listing};
pub use preflight::{Check, Preflight};
pub use source::Excerpt;
pub(crate) use source::add_source;
pub use store::{
    Backup, Checkpoint, Imported, Migration, MigrationPlan, Pruned, Rebuilt, Restored, StoreStatus,
};
pub use unexamined::Unexamined;
pub use usage::{Budget, Egress, Recipient, SentFile, Usage};

use crate::Timestamp;

pub(crate) fn timestamp(time: Time) -> Timestamp {
    let nearest = if time.0 < 0 { Timestamp::MIN } else { Timestamp::MAX };
    Timestamp::from_millisecond(time.0).unwrap_or(nearest)
}

/// Always with three decimal places, so that times sort as text.
pub(crate) fn time_text<S: Serializer>(at: &Timestamp, out: S) -> Result<S::Ok, S::Error> {
    out.collect_str(&format_args!("{at:.3}"))
}

pub(crate) fn optional_time_text<S: Serializer>(
    at: &Option<Timestamp>,
    out: S,
) -> Result<S::Ok, S::Error> {
    match at {
        Some(at) => time_text(at, out),
        None => out.serialize_none(),
    }
}

pub(crate) fn time(timestamp: Timestamp) -> Time {
    Time(timestamp.as_millisecond())
}

/// A manifest's path for people, with U+FFFD for bytes that are not UTF-8.
pub(crate) fn shown_path(path: &str) -> String {
    String::from_utf8_lossy(&path_bytes(path)).into_owned()
}
