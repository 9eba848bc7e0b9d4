//! A page of assessments.

use std::collections::BTreeMap;

use assize_kernel::Change;
use assize_store::{Reader, Summary};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Awaited, Scope};
use crate::{Result, Status, Timestamp, Verdict, text::time::timestamp};

/// The result of [`Assize::list`](crate::Assize::list).
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Listing {
    /// Newest first.
    pub assessments: Vec<Listed>,
    /// Gives the next page, if there is one.
    pub cursor: Option<String>,
}

/// An assessment, in brief.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Listed {
    /// A UUID.
    pub id: String,
    /// Where it stands.
    pub state: Status,
    /// Whether its runner is gone and left work undone.
    pub interrupted: bool,
    /// Whom it waits for, if anybody.
    pub waits_for: Option<Awaited>,
    /// Whether a role's program was updated while it ran.
    pub updated: bool,
    /// The number of entries in its journal.
    pub revision: u64,
    /// `None` until it is sealed.
    pub verdict: Option<Verdict>,
    /// When it was created.
    #[schemars(with = "String")]
    #[serde(serialize_with = "crate::text::time::write")]
    pub created_at: Timestamp,
    /// The name of its subject's folder.
    pub name: String,
    /// Its subject's commit.
    pub commit: Option<String>,
    /// How much of a repository it speaks for.
    #[serde(default)]
    pub scope: Scope,
    /// The labels that it was started with.
    pub labels: BTreeMap<String, String>,
}

impl Listed {
    pub(crate) fn new(reader: &Reader, row: Summary) -> Result<Self> {
        // One damaged assessment must not hide the others. Its status and its verification tell of it.
        let first = reader.entry(&row.stream, 1)?;
        let scope = match first.and_then(|it| assize_recovery::decode(&row.stream, &it).ok()) {
            Some(assize_kernel::Event { change: Change::Created { plan }, .. }) => {
                Scope::new(&plan)
            }
            _ => Scope::default(),
        };
        Ok(Self {
            scope,
            waits_for: None,
            revision: reader.head(&row.stream)?.unwrap_or_default().revision,
            updated: reader.has_update(&row.stream)?,
            id: row.stream,
            state: row.status,
            interrupted: false,
            verdict: row.verdict,
            created_at: timestamp(row.created_at),
            name: row.subject,
            commit: row.commit,
            labels: row.labels,
        })
    }
}
