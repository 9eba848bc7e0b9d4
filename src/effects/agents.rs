//! Reading and extending an agent's stream.

use std::sync::Arc;

use assize_governance::trust::{self, AgentChange, Record};
use assize_kernel::{Digest, Event, Time};
use assize_recovery::{self as recovery, Folded, stream_of};
use assize_store::{Head, Scope};

use crate::{Assize, Error, ErrorCode, Result, error::Advice};

impl Assize {
    /// The state of an agent that is registered. It blocks.
    pub(crate) fn registered_agent(&self, id: &str) -> Result<Arc<Folded<trust::Agent>>> {
        let stored = self.store().read(|reader| self.ledger.folded::<trust::Agent>(reader, id))?;
        if stored.state.registration.is_none() {
            let error = Error::new(ErrorCode::NotFound, format!("there is no agent `{id}`"));
            return Err(error.advising(Advice::RegisterAgent));
        }
        Ok(stored)
    }

    /// Appends a record, or gives the one that the key wrote before.
    pub(crate) async fn record_conduct(
        &self,
        id: &str,
        key: Option<&str>,
        digest: Digest,
        record: impl FnOnce(&trust::Agent, Time) -> Record + Clone + Send + 'static,
    ) -> Result<(Record, Head)> {
        let stream = stream_of::<trust::Agent>(id);
        let idempotency = self.idempotency(stream.as_bytes(), key, digest)?;
        let id = id.to_owned();
        let actor = self.actor.clone();
        let recorded = self.ledger.write(Scope::of(&stream, idempotency), move |session| {
            if let Some(first) = session.earlier(&stream, idempotency)?
                && let AgentChange::Recorded(record) = recovery::decode(&stream, &first)?.change
            {
                return Ok((record, first.head));
            }
            let now = session.now();
            let record = record(&session.folded::<trust::Agent>(&id)?.state, now);
            let change = AgentChange::Recorded(record.clone());
            let event = Event { idempotency, ..Event::new(now, &actor, change) };
            Ok((record, session.extend::<trust::Agent>(&id, event, None)?.head))
        });
        Ok(recorded.await?)
    }
}
