//! What an attempt found, without its prose. The prose is stored beside the entry.

use serde::{Deserialize, Deserializer, Serialize};

use crate::{CandidateId, Digest, FileRow, Severity, is_default};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Contribution {
    pub disposition: Disposition,
    #[serde(default, skip_serializing_if = "is_default")]
    pub candidates: Vec<Candidate>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub proofs: Vec<Proof>,
    /// Other roles' candidates that it questions. A challenge alone decides nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub challenges: Vec<CandidateId>,
    /// The frozen output of a role that prints a report.
    #[serde(default, skip_serializing_if = "is_default")]
    pub report: Option<FileRow>,
    /// The numbers of the calls that its attempt made to a model.
    #[serde(default, skip_serializing_if = "is_default")]
    pub calls: Vec<usize>,
    /// The names of the tools that wrote the report which it read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tools: Vec<String>,
    /// Its report leaves out the findings up to this severity, none of which could block.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lists_above: Option<Severity>,
}

impl Contribution {
    pub fn empty(disposition: Disposition) -> Self {
        Self {
            disposition,
            candidates: vec![],
            proofs: vec![],
            challenges: vec![],
            report: None,
            calls: vec![],
            tools: vec![],
            lists_above: None,
        }
    }
}

named! {
    /// Whether a role did all of its work. PARTIAL is a gap.
    pub enum Disposition {
        Complete = "COMPLETE",
        Partial = "PARTIAL",
    }
}

/// A possible finding.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Candidate {
    /// The worker's own name for it.
    pub id: String,
    pub weakness: String,
    pub control: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub ecosystem: Option<String>,
    #[serde(deserialize_with = "without_spare_room")]
    pub anchors: Vec<Anchor>,
    /// Revisions of the role's own records.
    #[serde(default, skip_serializing_if = "is_default")]
    pub evidence: Vec<u64>,
    pub fingerprint: Digest,
    #[serde(default, skip_serializing_if = "is_default")]
    pub line: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub stated: Option<Stated>,
    /// `None` under the first rules, where the fingerprint is all that is known.
    #[serde(default, skip_serializing_if = "is_default")]
    pub identity: Option<Identity>,
}

/// Most candidates have one anchor, and a list that is read has room for four.
fn without_spare_room<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Anchor>, D::Error> {
    let mut read = Vec::deserialize(input)?;
    let mut exact = Vec::with_capacity(read.len());
    exact.append(&mut read);
    Ok(exact)
}

/// What a finding is, apart from where it is. It holds no digest of a secret.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Identity {
    /// Of what is wrong, such as an action's name or the text of the flagged line.
    pub what: Digest,
    /// Of each write scope or advisory that it has. With a further one, it is a new finding.
    #[serde(default, skip_serializing_if = "is_default")]
    pub parts: Vec<Digest>,
    /// How many lines, from its first, must stay as they are. 0 if it is about no line's text.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lines: u32,
    /// Of the other lines of a wide finding. They may be edited, so this only tells apart two
    /// findings that nothing else links.
    #[serde(default, skip_serializing_if = "is_default")]
    pub further: Option<Digest>,
    /// Its `lines` hold a secret, so `what` says nothing of them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret: bool,
    /// The tool that found it, as an index into its contribution's `tools`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tool: usize,
}

/// A span of bytes in a frozen file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Anchor {
    pub path: String,
    pub start: u64,
    pub end: u64,
}

/// What only a built-in role may say of its candidate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stated {
    pub rule: String,
    pub severity: Severity,
    #[serde(default, skip_serializing_if = "is_default")]
    pub advisory: bool,
    /// The file to show, which for a report's entry is not the anchor's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub path: Option<String>,
    /// Nothing shows that the scanner meant this file, so no exception's path covers it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub guessed: bool,
    /// For a scanner's rule, the built-in rules that find the same thing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub same_as: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Proof {
    pub candidate: CandidateId,
    pub purpose: Purpose,
    pub condition: String,
    pub result: ProofResult,
}

named! {
    pub enum Purpose {
        ClaimValidation = "CLAIM_VALIDATION",
        ClaimRejection = "CLAIM_REJECTION",
        NegativeControl = "NEGATIVE_CONTROL",
    }
}

named! {
    pub enum ProofResult {
        Proved = "PROVED",
        NotProved = "NOT_PROVED",
        Inconclusive = "INCONCLUSIVE",
    }
}
