//! Starting, steering and reading assessments.

pub(crate) mod activity;
pub(crate) mod assess;
pub(crate) mod cancel;
pub(crate) mod decide_risk;
pub(crate) mod diff;
pub(crate) mod finding_page;
pub(crate) mod findings;
pub(crate) mod history;
pub(crate) mod list;
pub(crate) mod log;
pub(crate) mod preflight;
pub(crate) mod resume;
pub(crate) mod run;
pub(crate) mod start;
pub(crate) mod status;

use assize_kernel::CandidateId;

use crate::{Error, ErrorCode, Result};

pub(super) fn finding_id(text: &str) -> Result<CandidateId> {
    let absent = |cause| format!("there is no finding `{text}`: {cause}");
    text.parse().map_err(|cause| Error::new(ErrorCode::NotFound, absent(cause)))
}
