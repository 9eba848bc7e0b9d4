//! What the roles that a role follows have said, in terms that are the same in every assessment.

use assize_kernel::{Anchor, CandidateId, ProofResult, Purpose, Role};
use assize_recovery::Assessment;
use assize_store::Reader;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    Result,
    stored::prose::{self, Prose},
};

/// It reads as a part of a contribution.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Said {
    hypotheses: Value,
    pub(super) candidates: Vec<Candidate>,
    pub(super) proofs: Vec<Proof>,
}

#[derive(Clone, Deserialize)]
pub(super) struct Candidate {
    pub(super) weakness: String,
    pub(super) claim: String,
    pub(super) anchors: Vec<Anchor>,
}

#[derive(Clone, Deserialize)]
pub(super) struct Proof {
    pub(super) candidate: CandidateId,
    pub(super) purpose: Purpose,
    pub(super) result: ProofResult,
    pub(super) evidence: String,
}

/// Each role that one follows, with what it said.
pub(super) type Heard<'a> = Vec<(&'a Role, Said)>;

fn texts(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

impl Said {
    pub(super) fn stored(reader: &Reader, assessment: &Assessment, role: usize) -> Result<Self> {
        let state = &assessment.state;
        let Prose { claims, remarks, .. } = prose::read(reader, assessment, role)?;
        let mut remarks = Value::Object(remarks);
        let candidates = state.findings_of(role).zip(claims).map(|(finding, claim)| Candidate {
            weakness: finding.candidate.weakness.clone(),
            claim,
            anchors: finding.candidate.anchors.clone(),
        });
        let proofs = state.progress[role].contribution.iter().flat_map(|it| &it.proofs);
        let proofs = proofs.zip(texts(&remarks["evidence"])).map(|(proof, evidence)| Proof {
            candidate: proof.candidate,
            purpose: proof.purpose,
            result: proof.result,
            evidence: evidence.into(),
        });
        let proofs = proofs.collect();
        Ok(Self {
            hypotheses: remarks["hypotheses"].take(),
            candidates: candidates.collect(),
            proofs,
        })
    }

    /// Each begins with the name of its file, and a colon.
    pub(super) fn hypotheses(&self) -> impl Iterator<Item = &str> {
        texts(&self.hypotheses["hypotheses"])
    }
}
