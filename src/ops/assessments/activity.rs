//! What an assessment's running roles have been doing.

use std::collections::BTreeMap;

use assize_kernel::{AttemptId, Change, Time};
use assize_recovery as recovery;

use crate::{
    Assize, Permission, Result, Timestamp,
    ops::{Operation, caller::Caller},
    report::{paged::RecordCounts, redact::verbatim},
    text::time::timestamp,
};

/// The assessment's full id.
pub(crate) struct GetActivity(pub(crate) String);

/// By role, for those that are running.
pub(crate) struct Activities(pub(crate) BTreeMap<String, Activity>);

pub(crate) struct Activity {
    /// Those of all its attempts.
    pub(crate) records: u64,
    /// Its last start, record, result or heartbeat.
    pub(crate) last_at: Timestamp,
}

verbatim!(Activities);

impl Operation for GetActivity {
    const NEEDS: Permission = Permission::Read;
    type Answer = Activities;

    async fn run(self, caller: &Caller) -> Result<Activities> {
        let host = caller.server()?.clone();
        let id = self.0;
        let read = move |assize: &Assize| {
            let (assessment, context) = assize.ledger.observe(&id)?;
            let state = &assessment.state;
            let mut activities = BTreeMap::new();
            if state.running().next().is_none() {
                return Ok(Activities(activities));
            }
            let mut counts = host.paged().record_counts(&id);
            count(assize, &id, &mut counts)?;
            for attempt in &state.attempts {
                if state.running_in(attempt.role).next().is_none() {
                    continue;
                }
                let (records, recorded_at) = counts.by_attempt.get(&attempt.id).copied().unzip();
                let beat = context.heartbeats.get(&attempt.id).copied();
                let signs = [attempt.ended_at, recorded_at, beat].into_iter().flatten();
                let last_at = timestamp(signs.fold(attempt.started_at, Time::max));
                let role = state.role_of(attempt).id.clone();
                let activity = activities.entry(role).or_insert(Activity { records: 0, last_at });
                activity.records += records.unwrap_or(0);
                activity.last_at = activity.last_at.max(last_at);
            }
            host.paged().keep_record_counts(id, counts);
            Ok(Activities(activities))
        };
        caller.assize.blocking(read).await
    }
}

/// A state skips records, so they are counted from the journal, each of them once.
fn count(assize: &Assize, id: &str, counts: &mut RecordCounts) -> Result<()> {
    loop {
        let page = assize.store().read(|reader| reader.page(id, counts.revision))?;
        for entry in &page.entries {
            counts.revision = entry.head.revision;
            if entry.kind != "recorded" {
                continue;
            }
            let event = recovery::decode(id, entry)?;
            if let Change::Recorded { attempt } = event.change {
                let so_far =
                    |id: AttemptId| counts.by_attempt.get(&id).map_or(0, |(count, _)| *count);
                counts.by_attempt.insert(attempt, (so_far(attempt) + 1, event.at));
            }
        }
        if !page.more {
            return Ok(());
        }
    }
}
