//! An assessment's state, loaded from its stream.

use assize_kernel::{Digest, Event, State, apply};
use assize_store::{Error, Head, Reader, Summary};

use super::{decode, entry};

/// The state is valid at this head, and at no other.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Assessment {
    pub id: String,
    pub state: State,
    pub head: Head,
    /// The digest of the first entry.
    pub(crate) origin: Digest,
    pub(crate) start_key: Option<Digest>,
    /// The bytes of payload that the state was folded from. It grows with each change of state.
    pub weight: usize,
}

impl Assessment {
    pub(crate) fn new(id: &str) -> Self {
        Self { id: id.into(), ..Self::default() }
    }

    /// The assessment as it was at a revision, if it has reached that one.
    pub fn at(reader: &Reader, id: &str, revision: u64) -> Result<Option<Self>, Error> {
        let Some(head) = reader.head_at(id, revision)? else { return Ok(None) };
        let mut assessment = Self::new(id);
        assessment.catch_up(reader, head)?;
        Ok(Some(assessment))
    }

    /// Folds the entries up to `target`. Each one folded is checked against the one before it;
    /// records are skipped, and are left for `verify` to check.
    pub(crate) fn catch_up(&mut self, reader: &Reader, target: Head) -> Result<(), Error> {
        let id = self.id.clone();
        for entry in entry::changes(reader, &id, self.head, target)? {
            self.fold(entry.head, &decode(&id, &entry)?);
            self.weight += entry.payload.len();
        }
        if self.origin == Digest::default() {
            return Err(Error::corrupt(format!("the chain of {id} breaks at entry 1")));
        }
        self.head = target;
        self.state.revision = target.revision;
        Ok(())
    }

    pub(crate) fn fold(&mut self, head: Head, event: &Event) {
        if head.revision == 1 {
            self.origin = head.digest;
            self.start_key = event.idempotency.map(|idempotency| idempotency.key);
        }
        self.head = head;
        apply(&mut self.state, head.revision, event);
    }

    pub(crate) fn summary(&self) -> Summary {
        let plan = &self.state.plan;
        Summary {
            stream: self.id.clone(),
            created_at: self.state.created_at,
            subject: plan.subject.name.clone(),
            commit: plan.subject.commit.clone(),
            start_key: self.start_key,
            status: self.state.status(),
            verdict: self.state.seal().map(|seal| seal.verdict),
            labels: plan.labels.clone(),
        }
    }
}
