//! Reading an agent's journal.

use assize_governance::trust::{self, AgentChange, Conduct, Record};
use assize_kernel::{Event, counted};
use assize_recovery::{self as recovery, stream_of};
use serde::{Deserialize, Serialize};

use crate::{
    Assize, Entry, Permission, Result,
    ops::{Operation, caller::Caller},
    text::time,
};

#[derive(Serialize, Deserialize)]
struct AgentHistory {
    id: String,
    after: u64,
}

impl Operation for AgentHistory {
    const NEEDS: Permission = Permission::Read;
    type Answer = Vec<Entry>;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Vec<Entry>> {
        let read = move |assize: &Assize| {
            assize.registered_agent(&self.id)?;
            let stream = stream_of::<trust::Agent>(&self.id);
            let mut entries = Vec::new();
            for stored in assize.store().read(|reader| reader.page(&stream, self.after))?.entries {
                let Event { actor, at, change, .. } = recovery::decode(&stream, &stored)?;
                let (kind, summary) = summary(change);
                entries.push(Entry {
                    revision: stored.head.revision,
                    kind: kind.into(),
                    actor,
                    at: time::timestamp(at),
                    digest: stored.head.digest.to_string(),
                    summary,
                });
            }
            Ok(entries)
        };
        assize.blocking(read).await
    }
}

impl Assize {
    /// The next entries of an agent's journal after a revision. Empty at its end.
    pub async fn agent_history(&self, id: &str, after: u64) -> Result<Vec<Entry>> {
        self.call(AgentHistory { id: id.into(), after }).await
    }
}

fn summary(change: AgentChange) -> (&'static str, String) {
    match change {
        AgentChange::Registered(registration) => {
            ("registered", registration.capabilities.join(" "))
        }
        AgentChange::Recorded(Record {
            entry: Conduct::Intent { action, resource, light, reason },
            ..
        }) => ("intent", format!("{light} for {action} {resource}: {reason}")),
        AgentChange::Recorded(Record {
            entry: Conduct::Signal { successes, failures, source, score_before },
            standing,
        }) => (
            "signal",
            format!(
                "{score_before} to {}, for {} and {}: {source}",
                standing.score,
                counted(successes, "success"),
                counted(failures, "failure")
            ),
        ),
    }
}
