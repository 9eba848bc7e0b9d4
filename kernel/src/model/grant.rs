//! What one attempt may be shown. A grant holds references, and never source.

use serde::{Deserialize, Serialize};

use super::Slice;
use crate::{AttemptId, Digest, FileRow, Frame, State};

named! {
    /// A kind of text that a model may be told.
    pub enum Category {
        Source = "source",
        /// The names of files that it is not shown.
        Paths = "paths",
        Hypotheses = "hypotheses",
        Candidates = "candidates",
        /// The other examiners' proofs.
        Proofs = "proofs",
        /// Its own malformed reply, for a repair.
        Reply = "reply",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Terms {
    pub subject: Digest,
    pub attempt: AttemptId,
    pub slices: Vec<Slice>,
    /// What justifies the slices that the plan does not have.
    pub requests: Vec<SliceRequest>,
    /// The revisions of the other roles' contributions that it sees.
    pub evidence: Vec<u64>,
    pub categories: Vec<Category>,
    pub destination: String,
    pub input_bytes: u32,
    pub output_tokens: u32,
}

/// Terms and their digest. One that is read has been checked against it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct Grant {
    terms: Terms,
    digest: Digest,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Unchecked {
    terms: Terms,
    digest: Digest,
}

impl TryFrom<Unchecked> for Grant {
    type Error = &'static str;

    fn try_from(Unchecked { terms, digest }: Unchecked) -> Result<Self, Self::Error> {
        Some(Self::new(terms)).filter(|it| it.digest == digest).ok_or("a grant was changed")
    }
}

impl Grant {
    pub fn new(terms: Terms) -> Self {
        let mut frame = Frame::new("assize.grant.v1");
        frame
            .field(terms.subject.0)
            .field(terms.attempt.to_string())
            .number(terms.slices.len() as u64);
        for Slice { path, digest, first, last } in &terms.slices {
            frame.field(path).field(digest.0).number((*first).into()).number((*last).into());
        }
        frame.number(terms.requests.len() as u64);
        for SliceRequest { grant, attempt, obligation, path, digest } in &terms.requests {
            frame
                .field(grant.0)
                .field(attempt.to_string())
                .field(obligation)
                .field(path)
                .field(digest.0);
        }
        terms
            .evidence
            .iter()
            .copied()
            .fold(frame.number(terms.evidence.len() as u64), Frame::number);
        let categories = terms.categories.iter().map(|category| category.name());
        categories.fold(frame.number(terms.categories.len() as u64), Frame::field);
        frame
            .field(&terms.destination)
            .number(terms.input_bytes.into())
            .number(terms.output_tokens.into());
        Self { digest: frame.finish(), terms }
    }

    pub fn terms(&self) -> &Terms {
        &self.terms
    }

    pub fn digest(&self) -> Digest {
        self.digest
    }
}

/// An attempt's request for a file that it was not shown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SliceRequest {
    /// The grant under which it asked.
    pub grant: Digest,
    pub attempt: AttemptId,
    pub obligation: String,
    pub path: String,
    /// What it expects the file to be.
    pub digest: Digest,
}

named! {
    pub enum RequestFault {
        Grant = "GRANT_UNKNOWN",
        Attempt = "ATTEMPT_MISMATCH",
        Obligation = "OBLIGATION_MISMATCH",
        File = "FILE_UNKNOWN",
        Target = "OUTSIDE_TARGET",
        Digest = "DIGEST_MISMATCH",
    }
}

impl SliceRequest {
    /// All that is wrong with it, coming from `attempt`. `row` is the manifest's, for its path.
    pub fn faults(
        &self,
        state: &State,
        attempt: AttemptId,
        row: Option<&FileRow>,
    ) -> Vec<RequestFault> {
        let role = state.attempts.get(attempt.0).map(|attempt| &state.role_of(attempt).id);
        let mut owed = state.plan.obligations.iter().filter(|owed| owed.id == self.obligation);
        let checks = [
            (
                RequestFault::Grant,
                state.calls_of(attempt).any(|(_, call)| call.grant == self.grant),
            ),
            (RequestFault::Attempt, self.attempt == attempt),
            (
                RequestFault::Obligation,
                owed.any(|owed| role.is_some_and(|id| owed.roles.contains(id))),
            ),
            (RequestFault::File, row.is_some_and(|row| row.kind.is_regular())),
            (RequestFault::Target, state.plan.targets_hold(&self.path)),
            (RequestFault::Digest, row.is_none_or(|row| row.digest == self.digest)),
        ];
        checks.into_iter().filter_map(|(fault, holds)| (!holds).then_some(fault)).collect()
    }
}
