//! Saying where an assessment stands.

use assize_kernel::{Attempt, Context, Time};
use assize_recovery as recovery;
use assize_store::Reader;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Assessment, Assize, Error, ErrorCode, Permission, Result,
    ops::{Operation, caller::Caller},
};

/// Says where an assessment stands. Only a SEALED one has a verdict, and only SATISFIED is a pass.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct GetAssessment {
    /// The assessment's id.
    pub(crate) id: String,
    /// Show it as it was at this revision.
    pub(crate) at: Option<u64>,
}

impl Operation for GetAssessment {
    const NEEDS: Permission = Permission::Read;
    type Answer = Assessment;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Assessment> {
        let Some(revision) = self.at else { return assize.standing(&self.id).await };
        let read = move |assize: &Assize, id: String| {
            let view = assize.store().read(|reader| past(reader, &id, revision))?;
            Ok(assize.as_permitted(view))
        };
        assize.with_id(&self.id, read).await
    }
}

/// An assessment as it was at a revision, and the time of that.
pub(super) fn state_at(
    reader: &Reader,
    id: &str,
    revision: u64,
) -> Result<(recovery::Assessment, Time)> {
    let absent = || Error::new(ErrorCode::NotFound, format!("{id} has no revision {revision}"));
    let past = recovery::Assessment::at(reader, id, revision)?.ok_or_else(absent)?;
    let entry = reader.entry(id, revision)?.ok_or_else(absent)?;
    Ok((past, recovery::decode::<serde::de::IgnoredAny>(id, &entry)?.at))
}

fn past(reader: &Reader, id: &str, revision: u64) -> Result<Assessment> {
    let (past, now) = state_at(reader, id, revision)?;
    // Who was alive then is not in the journal, so nothing shows as lapsed or owned.
    let heartbeats = past.state.running().map(|attempt| (attempt.id, now)).collect();
    let is_local = |attempt: &Attempt| past.state.plan.roles[attempt.role].is_local();
    let owner_alive = past.state.running().any(is_local);
    let context = Context { now, owner_alive, heartbeats, ..Context::default() };
    Ok(Assessment { owned: false, ..Assessment::new(reader, &past, &context)? })
}

impl Assize {
    /// Where an assessment stands.
    pub async fn status(&self, id: &str) -> Result<Assessment> {
        self.call(GetAssessment { id: id.into(), at: None }).await
    }

    /// Where an assessment stood at a past revision.
    pub async fn status_at(&self, id: &str, revision: u64) -> Result<Assessment> {
        self.call(GetAssessment { id: id.into(), at: Some(revision) }).await
    }
}
