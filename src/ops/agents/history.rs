//! Reading an agent's journal.

use assize_governance::trust::{self, AgentChange, Conduct, Record};
use assize_kernel::{Event, counted};
use assize_recovery::{self as recovery, stream_of};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Assize, Entry, Permission, Result,
    ops::{Operation, caller::Caller},
    text::time,
};

/// Gives the next entries of an agent's journal, and none at its end.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct AgentHistory {
    pub(crate) id: String,
    /// The revision after which they begin.
    #[serde(default)]
    pub(crate) after: u64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct AgentEntries {
    pub(crate) entries: Vec<Entry>,
}

impl Operation for AgentHistory {
    const NEEDS: Permission = Permission::Read;
    type Answer = AgentEntries;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<AgentEntries> {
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
            Ok(AgentEntries { entries })
        };
        assize.blocking(read).await
    }
}

impl Assize {
    /// The next entries of an agent's journal after a revision. Empty at its end.
    pub async fn agent_history(&self, id: &str, after: u64) -> Result<Vec<Entry>> {
        Ok(self.call(AgentHistory { id: id.into(), after }).await?.entries)
    }
}

fn summary(change: AgentChange) -> (&'static str, String) {
    match change {
        AgentChange::Registered(registration) => {
            ("registered", registration.capabilities.join(" "))
        }
        AgentChange::Recorded(Record {
            entry: Conduct::Intent { action, resource, light, reason, .. },
            ..
        }) => ("intent", format!("{light} for {action} {resource}: {reason}")),
        AgentChange::Recorded(Record {
            entry: Conduct::Signal { successes, failures, source, score_before },
            standing,
        }) => {
            let report = match (successes, failures) {
                (0, 0) => "a neutral report".into(),
                _ => {
                    let successes = counted(successes, "success");
                    format!("{successes} and {}", counted(failures, "failure"))
                }
            };
            ("signal", format!("{score_before} to {}, for {report}: {source}", standing.score))
        }
    }
}
