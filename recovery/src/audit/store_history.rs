//! The store's own stream: what was done to it as a whole.

use std::collections::{BTreeMap, BTreeSet};

use assize_governance::{Fold, Refusal};
use assize_kernel::{Digest, Event, Time};
use assize_store::{Error, Reader, Store, Summary, Writer};
use serde::{Deserialize, Serialize};

use super::PublicKey;
use crate::ledger::{self, Assessment, Folded};

pub const STORE_STREAM: &str = "store";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum StoreChange {
    /// `backup` is the digest of its file, and `kept` the folder with the database it replaced.
    Restored {
        backup: Digest,
        kept: Option<String>,
    },
    Imported {
        assessment: String,
        head: Digest,
        signer: PublicKey,
    },
    Pruned {
        before: Time,
        assessments: Vec<String>,
        backups: Vec<String>,
        /// Each with the revision up to which its text went. An ended lease still journals denials.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        leases: BTreeMap<String, u64>,
    },
    /// `repaired` names the streams whose projections were wrong.
    Rebuilt {
        repaired: Vec<String>,
    },
}

impl StoreChange {
    pub(crate) fn append(self, writer: &Writer, actor: &str) -> Result<(), Error> {
        ledger::append(writer, STORE_STREAM, &Event::new(writer.now(), actor, self))
    }
}

/// Which assessments and leases may lack their source and text.
#[derive(Clone, Debug, Default)]
pub(crate) struct StoreHistory {
    pub(crate) pruned: BTreeSet<String>,
    pub(crate) pruned_leases: BTreeMap<String, PrunedLease>,
    /// Each with the head that its bundle had.
    pub(crate) imported: BTreeMap<String, Digest>,
}

/// The last prune of a lease.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PrunedLease {
    /// Entries after this one have their text.
    pub(crate) revision: u64,
    pub(crate) at: Time,
}

impl StoreHistory {
    pub(crate) fn load(reader: &Reader) -> Result<Self, Error> {
        let mut folded = Folded::default();
        let head = reader.last(STORE_STREAM)?;
        folded.catch_up(reader, STORE_STREAM, head.unwrap_or_default()).map(|()| folded.state)
    }

    pub(crate) fn is_erased(&self, id: &str) -> bool {
        self.pruned.contains(id) || self.imported.contains_key(id)
    }

    /// What the projections should hold of an assessment.
    pub(crate) fn summary(&self, assessment: &Assessment) -> Summary {
        if self.imported.contains_key(&assessment.id) {
            imported_summary(assessment)
        } else {
            assessment.summary()
        }
    }

    /// Why this stream cannot be true of an assessment.
    pub(crate) fn fault(&self, assessment: &Assessment) -> Option<&'static str> {
        if self.imported.get(&assessment.id).is_some_and(|head| *head != assessment.head.digest) {
            Some("it is not the journal that was imported")
        } else if self.pruned.contains(&assessment.id) && !assessment.state.is_final() {
            Some("it was pruned, though it has not ended")
        } else {
            None
        }
    }
}

impl Fold for StoreHistory {
    const PREFIX: &'static str = STORE_STREAM;
    type Change = StoreChange;

    fn check(&self, _: &Event<StoreChange>, _: Option<&[u8]>) -> Result<(), Refusal> {
        Ok(())
    }

    fn apply(&mut self, _: u64, event: Event<StoreChange>) {
        match event.change {
            StoreChange::Imported { assessment, head, .. } => {
                self.imported.insert(assessment, head);
            }
            StoreChange::Pruned { assessments, leases, .. } => {
                self.pruned.extend(assessments);
                for (id, revision) in leases {
                    self.pruned_leases.insert(id, PrunedLease { revision, at: event.at });
                }
            }
            StoreChange::Restored { .. } | StoreChange::Rebuilt { .. } => {}
        }
    }
}

/// Whether an assessment's source and text were pruned, or never imported.
pub fn is_erased(store: &Store, id: &str) -> Result<bool, Error> {
    Ok(store.read(StoreHistory::load)?.is_erased(id))
}

/// A stranger's start key must not answer a start here, so it is not projected.
pub(crate) fn imported_summary(assessment: &Assessment) -> Summary {
    Summary { start_key: None, ..assessment.summary() }
}
