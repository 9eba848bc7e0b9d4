//! The text of a contribution. It may hold secrets, so it is stored beside its entry, where it
//! can be left out of a bundle or erased, and never in the hashed payload.

use std::{collections::HashMap, sync::Arc};

use assize_analysis::{Advice, Details, Extent, Step};
use assize_kernel::{Command, Contribution, Digest, FileRow, Frame, NotText, text_of};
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
    /// What a scanner adds to its findings.
    #[serde(skip_serializing_if = "Imported::is_empty")]
    pub(crate) imported: Imported,
    /// The rest of what a worker wrote, for people to read.
    #[serde(skip_serializing_if = "serde_json::Map::is_empty")]
    pub(crate) remarks: serde_json::Map<String, serde_json::Value>,
}

/// The candidates' [`Details`], with each rule's advice written once.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Imported {
    advice: Vec<Arc<Advice>>,
    /// One for each candidate, or none at all.
    details: Vec<Detail>,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Detail {
    /// An index into the advice.
    #[serde(skip_serializing_if = "Option::is_none")]
    advice: Option<usize>,
    extent: Extent,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    flow: Vec<Step>,
}

impl Imported {
    pub(crate) fn new(all: Vec<Details>) -> Self {
        let mut imported = Self::default();
        if all.iter().all(|details| *details == Details::default()) {
            return imported;
        }
        let mut indexes = HashMap::new();
        for Details { advice, extent, flow } in all {
            let advice = advice.map(|advice| {
                *indexes.entry(Arc::as_ptr(&advice)).or_insert_with(|| {
                    imported.advice.push(advice);
                    imported.advice.len() - 1
                })
            });
            imported.details.push(Detail { advice, extent, flow });
        }
        imported
    }

    fn is_empty(&self) -> bool {
        self.details.is_empty()
    }

    /// Those of the candidate at `index`.
    pub(crate) fn details(&self, index: usize) -> Details {
        let Some(detail) = self.details.get(index) else { return Details::default() };
        let advice = detail.advice.and_then(|index| self.advice.get(index).cloned());
        Details { advice, extent: detail.extent, flow: detail.flow.clone() }
    }
}

/// The part of [`Prose`] that findings show.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct FindingText {
    pub(crate) claims: Vec<String>,
    pub(crate) imported: Imported,
}

impl FindingText {
    /// About how many bytes it takes.
    pub(crate) fn weight(&self) -> usize {
        let Imported { advice, details } = &self.imported;
        let step = |it: &Step| {
            size_of::<Step>() + it.file.len() + it.message.as_ref().map_or(0, String::len)
        };
        let claims = self.claims.iter().map(|claim| size_of::<String>() + claim.len());
        let help = advice.iter().flat_map(|it| it.help.iter().chain(&it.link)).map(|it| it.len());
        let flows = details.iter().flat_map(|detail| &detail.flow).map(step);
        size_of_val(&details[..]) + claims.chain(help).chain(flows).sum::<usize>()
    }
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
    let id = &assessment.id;
    let revision = attempt.revision;
    let Some(text) = reader.body(id, revision)? else { return Ok(T::default()) };
    // The state has the digest, so the entry itself, which may be very large, need not be read.
    if state.progress[role].text != Some(Digest::of(&text)) {
        let why = format!("the text of entry {revision} of {id} was changed");
        return Err(assize_store::Error::corrupt(why).into());
    }
    serde_json::from_slice(&text).map_err(|e| Error::new(ErrorCode::CorruptStore, e))
}

/// The text of a failed attempt.
pub(crate) struct Farewell {
    pub(crate) reason: String,
    /// The end of its standard error, redacted.
    pub(crate) stderr: String,
}

impl Farewell {
    /// The reason, and then any standard error after a NUL.
    pub(crate) fn encode(&self) -> Vec<u8> {
        let reason = self.reason.replace('\0', "\u{fffd}");
        if self.stderr.is_empty() { reason } else { format!("{reason}\0{}", self.stderr) }.into()
    }

    pub(crate) fn decode(body: &[u8]) -> Self {
        let text = text_of(body).unwrap_or_else(NotText::into_lossy);
        let (reason, stderr) = text.split_once('\0').unwrap_or((&text, ""));
        Self { reason: reason.into(), stderr: stderr.into() }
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

/// How the reason of an attempt begins if its output could not be read.
pub(crate) const MALFORMED: &str = "the output is no contribution";
