//! The text of a contribution. It may hold secrets, so it is stored beside its entry, where it
//! can be left out of a bundle or erased, and never in the hashed payload.

use std::sync::Arc;

use assize_kernel::{Command, Contribution, Digest, FileRow, Frame};
use assize_recovery::{Assessment, Request};
use assize_store::Reader;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Error, ErrorCode, Result};

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Prose {
    /// What was not checked.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) gaps: Vec<String>,
    /// What was.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) notes: Vec<String>,
    /// One for each candidate.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) claims: Vec<String>,
    /// The rest of what a worker wrote, for people to read.
    #[serde(skip_serializing_if = "serde_json::Map::is_empty")]
    pub(crate) remarks: serde_json::Map<String, serde_json::Value>,
}

/// The part of [`Prose`] that coverage shows, read without the claims.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct CoverageText {
    pub(crate) gaps: Vec<String>,
    pub(crate) notes: Vec<String>,
}

/// The text of a role's contribution. Empty if there is none, or if it was erased.
pub(crate) fn read<T: DeserializeOwned + Default>(
    reader: &Reader,
    assessment: &Assessment,
    role: usize,
) -> Result<T> {
    let state = &assessment.state;
    let completed = state.latest(role).filter(|_| state.progress[role].contribution.is_some());
    let Some(attempt) = completed else { return Ok(T::default()) };
    match assize_recovery::body(reader, &assessment.id, attempt.revision)? {
        Some(text) => {
            serde_json::from_slice(&text).map_err(|e| Error::new(ErrorCode::CorruptStore, e))
        }
        None => Ok(T::default()),
    }
}

/// A contribution that is ready for the kernel.
pub(crate) struct Submission {
    pub(crate) contribution: Contribution,
    pub(crate) prose: Prose,
    /// The manifest's rows for its anchors.
    pub(crate) files: Vec<FileRow>,
}

impl Submission {
    /// The request, and the digest by which a repeat of it is known.
    pub(crate) fn request(self, actor: &Arc<str>, fence: Digest) -> Result<(Request, Digest)> {
        let text = serde_json::to_vec(&self.prose).map_err(Error::internal)?;
        let facts = serde_json::to_vec(&self.contribution).map_err(Error::internal)?;
        let submission = Frame::new("assize.submission.v1").field(facts).field(&text).finish();
        let blobs = self.contribution.report.iter().map(|report| report.digest).collect();
        let command = Command::Submit { fence, submission, contribution: self.contribution.into() };
        let request = Request { files: self.files, blobs, ..Request::new(actor, command) };
        let silent = self.prose == Prose::default();
        Ok((if silent { request } else { request.with_body(text) }, submission))
    }
}
