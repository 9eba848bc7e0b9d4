//! All-or-nothing admission of a contribution.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    Attempt, Candidate, Context, Contribution, FileRow, Refusal, Role, State, is_clean_path,
    is_name, limits,
};

named! {
    /// Why a well-formed contribution was not admitted.
    pub enum Rejection {
        SourceAnchorUnbound = "SOURCE_ANCHOR_UNBOUND",
        EvidenceUnavailable = "EVIDENCE_UNAVAILABLE",
        CandidateAmbiguous = "CANDIDATE_AMBIGUOUS",
        LineageMismatch = "LINEAGE_MISMATCH",
    }
}

impl Rejection {
    pub(crate) fn meaning(self) -> &'static str {
        match self {
            Self::SourceAnchorUnbound => {
                "it needs anchors, each naming a file of the frozen subject by a clean relative \
                 path, with a non-empty span inside its bytes"
            }
            Self::EvidenceUnavailable => "its evidence cites a revision that is no record",
            Self::CandidateAmbiguous => "another candidate has the same id or fingerprint",
            Self::LineageMismatch => "its evidence cites a record of another role",
        }
    }
}

/// Admits a contribution and gives the rows that its anchors cite.
pub(crate) fn admit(
    state: &State,
    attempt: &Attempt,
    contribution: &Contribution,
    context: &Context,
) -> Result<Vec<FileRow>, Refusal> {
    let role = state.role_of(attempt);
    check_shape(state, role, contribution)?;
    crate::decide::check_citations(state, attempt, contribution)?;

    let files = match role.builtin().and_then(|builtin| builtin.report.as_ref()) {
        Some(_) => state.report_for(role).map_or(&[][..], std::slice::from_ref),
        None => &context.files,
    };
    let files: BTreeMap<_, _> = files.iter().map(|row| (&row.path, row)).collect();
    let mut ids = BTreeSet::new();
    let mut fingerprints = BTreeSet::new();
    let mut cited = BTreeMap::new();
    for candidate in &contribution.candidates {
        let reject = |code| Refusal::Rejected { code, candidate: candidate.id.clone() };
        if !ids.insert(&candidate.id) || !fingerprints.insert(candidate.fingerprint) {
            return Err(reject(Rejection::CandidateAmbiguous));
        }
        if candidate.anchors.is_empty() {
            return Err(reject(Rejection::SourceAnchorUnbound));
        }
        for anchor in &candidate.anchors {
            let row = files
                .get(&anchor.path)
                .filter(|row| row.kind.is_regular() && is_clean_path(&row.path))
                .filter(|row| anchor.start < anchor.end && anchor.end <= row.size)
                .ok_or_else(|| reject(Rejection::SourceAnchorUnbound))?;
            cited.insert(&row.path, *row);
        }
        for revision in &candidate.evidence {
            let author = context.records.get(revision).and_then(|id| state.attempts.get(id.0));
            if author.ok_or_else(|| reject(Rejection::EvidenceUnavailable))?.role != attempt.role {
                return Err(reject(Rejection::LineageMismatch));
            }
        }
    }
    Ok(cited.into_values().cloned().collect())
}

fn check_shape(state: &State, role: &Role, contribution: &Contribution) -> Result<(), Refusal> {
    let invalid = |why: &str| Err(Refusal::Invalid(why.into()));
    if state.candidates + contribution.candidates.len() > limits::FINDINGS {
        let why = format!("an assessment may have {} findings", limits::FINDINGS);
        return Err(Refusal::Limit(why));
    }
    if role.prints.is_some() != contribution.report.is_some() {
        return invalid("a role submits a report if, and only if, its `output` names one");
    }
    let builtin = role.builtin().is_some();
    if contribution.candidates.iter().any(|candidate| candidate.stated.is_some() != builtin) {
        return invalid("built-in roles state a rule and a severity, and no other role may");
    }

    let conditions = contribution.proofs.iter().map(|proof| &proof.condition);
    let mut names = contribution.candidates.iter().flat_map(names).chain(conditions);
    if !names.all(|name| is_name(name)) {
        return invalid(&format!(
            "an id, weakness, control, ecosystem or condition is one line of 1 to {} bytes",
            limits::NAME
        ));
    }

    // A contract is resolved before any proof of its candidate is seen.
    let proved = contribution.proofs.iter().map(|proof| &proof.candidate);
    for id in proved.chain(&contribution.challenges) {
        let resolved = state.progress.get(id.role).filter(|progress| progress.is_resolved());
        if resolved.is_none_or(|progress| id.index >= progress.candidates()) {
            return invalid(&format!("a proof or challenge cites `{id}`, which is no candidate"));
        }
    }
    Ok(())
}

fn names(candidate: &Candidate) -> impl Iterator<Item = &String> {
    [&candidate.id, &candidate.weakness, &candidate.control].into_iter().chain(&candidate.ecosystem)
}
