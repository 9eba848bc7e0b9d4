//! The store as a whole, and the results of work on it.

use std::path::PathBuf;

use assize_store::{Size, Store};
use serde::{Deserialize, Serialize};

use crate::{Fault, PublicKey, Timestamp, Verdict};

/// A store's schema, history and size.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StoreStatus {
    /// Random, and the same in every backup.
    pub id: String,
    /// The version of its schema.
    pub schema_version: u32,
    /// One for each version, oldest first.
    pub migrations: Vec<Migration>,
    /// How many assessments it has.
    pub assessments: u64,
    /// How many journal entries.
    pub entries: u64,
    /// How many blobs.
    pub blobs: u64,
    /// The size of its database.
    pub bytes: u64,
}

/// One step of a store's schema.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Migration {
    /// The version before it.
    pub from: u32,
    /// The version after it.
    pub to: u32,
    /// When.
    #[serde(serialize_with = "crate::text::time::write")]
    pub applied_at: Timestamp,
    /// Its backup's name in the `backups` folder. A new store needed none.
    pub backup: Option<String>,
    /// The digest of its row, which covers every row before it.
    pub digest: String,
}

impl StoreStatus {
    pub(crate) fn new(store: &Store, size: Size) -> Self {
        let schema = store.schema();
        let Size { assessments, entries, blobs, bytes } = size;
        let migrations = schema.history.iter().map(|row| Migration {
            from: row.version - 1,
            to: row.version,
            applied_at: row.applied_at.parse().unwrap_or_default(),
            backup: row.backup.clone(),
            digest: row.digest.clone(),
        });
        let id = schema.store_id().into();
        let schema_version = schema.version();
        Self {
            id,
            schema_version,
            migrations: migrations.collect(),
            assessments,
            entries,
            blobs,
            bytes,
        }
    }
}

/// The schema versions before and after a store is opened.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MigrationPlan {
    /// 0 if there is no store yet.
    pub from: u32,
    /// The version that this build writes.
    pub to: u32,
}

/// A verified copy of the database.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Backup {
    /// Its file.
    pub path: PathBuf,
    /// The BLAKE3 digest of that file.
    pub digest: String,
}

/// A file of signed heads.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Checkpoint {
    /// Where it is.
    pub path: PathBuf,
    /// How many heads it has.
    pub streams: u64,
    /// Who signed it.
    pub signer: PublicKey,
}

/// What a restore did.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Restored {
    /// The entries of the backup, all of which were replayed.
    pub entries: u64,
    /// The attempts that were running when the backup was made, and are now failed.
    pub ended_attempts: u64,
    /// The folder with the database that was replaced.
    pub kept: Option<PathBuf>,
    /// Whether that database was of another store than the backup.
    pub other_store: bool,
}

/// An assessment that came from a bundle.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Imported {
    /// Its id.
    pub id: String,
    /// False if the store had it already.
    pub added: bool,
    /// Its verdict, as replay gives it.
    pub verdict: Option<Verdict>,
    /// Who signed the bundle.
    pub signer: PublicKey,
    /// Whether that is one of the keys that the caller gave.
    pub signer_checked: bool,
}

/// What a rebuild did.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Rebuilt {
    /// What was wrong with the projections.
    pub repaired: Vec<Fault>,
}

/// What a prune erased.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Pruned {
    /// If true, it is what a prune would erase.
    pub dry_run: bool,
    /// The assessments that lost their text and source.
    pub assessments: Vec<String>,
    /// The leases that lost their requests and responses.
    pub leases: Vec<String>,
    /// How many blobs went.
    pub blobs: u64,
    /// Their size.
    pub bytes: u64,
    /// The migration backups that went.
    pub backups: Vec<String>,
    /// What stays in the `backups` folder, and may still hold what was erased.
    pub backups_left: Vec<String>,
}
