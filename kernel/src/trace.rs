//! What an assessment takes over from the earlier ones of its registered repository.
//!
//! As with a baseline, the host matches the findings, and the journal keeps the result as a fact.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{CandidateId, Change, Decided, Digest, Refusal, State, Time, is_default};

/// The registered repository that a plan assesses.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Membership {
    pub name: String,
    /// Tells it from a repository of the same name in another store, or in another folder.
    pub origin: Digest,
    /// The revision of the repository's stream that last changed what it assesses.
    pub registration: u64,
    /// The digest of the configuration with which it began.
    #[serde(default, skip_serializing_if = "is_default")]
    pub config: Digest,
    /// `None` for a whole run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub partial: Option<Partial>,
}

named! {
    /// Why a run of a registered repository does not say how that stands.
    #[non_exhaustive]
    pub enum Partial {
        /// It has uncommitted changes.
        Uncommitted = "uncommitted",
        /// Its commit is not known to be the tip of the repository's own branch.
        Branch = "branch",
        /// It has another configuration than the registered one.
        Configuration = "configuration",
        /// It was limited to targets.
        Targets = "targets",
        /// It has another selection of policies.
        Policies = "policies",
        /// A given report took the place of one that the repository holds.
        Report = "report",
        /// It has a baseline.
        Baseline = "baseline",
        /// It assesses a change.
        Change = "change",
        /// Its files were uploaded.
        Upload = "upload",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Trace {
    /// The assessments in which findings were first seen, each with its time.
    #[serde(skip_serializing_if = "is_default")]
    pub sightings: Vec<(String, Time)>,
    /// For each finding that is not new, an index into `sightings`, and its id there.
    #[serde(skip_serializing_if = "is_default")]
    pub seen: BTreeMap<CandidateId, (usize, CandidateId)>,
    /// Copies of the repository's acceptances of these findings, or of the withdrawals and denials
    /// that stand in their place.
    #[serde(skip_serializing_if = "is_default")]
    pub accepted: BTreeMap<CandidateId, Decided>,
    /// Earlier assessments with findings that this one could have missed. The next one looks there too.
    #[serde(skip_serializing_if = "is_default")]
    pub unchecked: Vec<String>,
}

/// Where a finding was first seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sighting<'a> {
    pub assessment: &'a str,
    pub at: Time,
    pub finding: CandidateId,
}

impl State {
    /// Whether it is of a registered repository, and its findings have yet to be traced.
    pub(crate) fn lacks_trace(&self) -> bool {
        self.plan.repository.is_some() && self.trace.is_none()
    }

    pub fn is_trace_due(&self) -> bool {
        self.lacks_trace() && self.has_all_outcomes()
    }

    /// `own_id` is this assessment's. `None` until its findings are traced.
    pub fn first_seen<'a>(&'a self, own_id: &'a str, finding: CandidateId) -> Option<Sighting<'a>> {
        let trace = self.trace.as_ref()?;
        let Some(&(index, finding)) = trace.seen.get(&finding) else {
            return Some(Sighting { assessment: own_id, at: self.created_at, finding });
        };
        let (assessment, at) = trace.sightings.get(index)?;
        Some(Sighting { assessment, at: *at, finding })
    }
}

pub(crate) fn record(state: &State, trace: Arc<Trace>) -> Result<Vec<Change>, Refusal> {
    // Another process may have traced first, or canceled, while this one was matching.
    if state.trace.is_some() || state.require_open().is_err() {
        return Ok(vec![]);
    }
    if !state.is_trace_due() {
        return Err(Refusal::Invalid("no trace of the findings is due".into()));
    }
    for (&id, &(index, _)) in &trace.seen {
        if state.finding(id).is_none() || index >= trace.sightings.len() {
            return Err(Refusal::Invalid(format!("`{id}` cannot have been seen there")));
        }
    }
    for (&id, decided) in &trace.accepted {
        let finding = state.finding(id).ok_or(Refusal::UnknownFinding(id))?;
        if decided.assessment.is_none() || !decided.fits(&finding) {
            return Err(Refusal::Invalid(format!("no review could have decided `{id}` so")));
        }
    }
    Ok(vec![Change::Traced(trace)])
}
