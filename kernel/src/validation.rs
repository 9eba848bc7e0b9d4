//! Contract resolution, and the outcome that proofs give under the resolved contract.

use std::{collections::BTreeSet, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{
    Candidate, Contract, Finding, Plan, Proof, ProofResult, Purpose, Role, State,
    model::Independence,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Outcome {
    Validated,
    Rejected,
    Unresolved(Vec<Missing>),
}

named! {
    /// Why a candidate is unresolved.
    #[non_exhaustive]
    pub enum Missing {
        /// No contract matches it.
        NoContract = "NO_CONTRACT",
        /// More than one contract matches it.
        SeveralContracts = "SEVERAL_CONTRACTS",
        /// There is proof both for and against it.
        Contested = "CONTESTED",
        /// A negative control of its contract was not proved.
        NegativeControl = "NEGATIVE_CONTROL_MISSING",
        /// There is no qualifying proof either way.
        Proof = "PROOF_MISSING",
        /// Too few independent roles gave proof.
        Lineages = "TOO_FEW_LINEAGES",
    }
}

/// The contracts that match each candidate of a role. Proofs play no part.
pub(crate) fn resolve(state: &State, role: usize) -> Arc<[Vec<usize>]> {
    let matching = |candidate: &Candidate| {
        let contracts = state.plan.contracts.iter().enumerate();
        contracts.filter(|(_, c)| matches(state, c, candidate)).map(|(index, _)| index).collect()
    };
    state.findings_of(role).map(|finding| matching(finding.candidate)).collect()
}

fn matches(state: &State, contract: &Contract, candidate: &Candidate) -> bool {
    // Judged at creation, so that a crash and a late resume cannot change the result.
    let at = state.created_at;
    contract.weakness == candidate.weakness
        && contract.control == candidate.control
        && contract.severity.is_none() == candidate.stated.is_some()
        && contract.mode.is_none_or(|mode| mode == state.plan.subject.mode)
        && (contract.ecosystem.is_none() || contract.ecosystem == candidate.ecosystem)
        && contract.valid_from.is_none_or(|from| from <= at)
        && contract.valid_until.is_none_or(|until| at < until)
}

/// Whether every validator of a role's candidates has completed or was skipped.
pub(crate) fn is_due(state: &State, role: usize) -> bool {
    let examines = |judge: &Role| {
        judge.model().is_none_or(|it| it.examines.as_ref() == Some(&state.plan.roles[role].id))
    };
    let is_awaited =
        |&judge: &usize| !state.progress[judge].is_settled() && examines(&state.plan.roles[judge]);
    !validators(state, role).any(|judge| is_awaited(&judge))
}

/// The roles that may prove a role's candidates. One may come more than once.
fn validators(state: &State, role: usize) -> impl Iterator<Item = usize> {
    let contracts = state.progress[role].contracts.iter();
    contracts.flat_map(|&contract| state.validators_of(contract)).copied()
}

/// What must differ between two roles, for their proofs to be independent under a contract.
fn lineage<'a>(plan: &'a Plan, role: &'a Role, contract: &Contract) -> &'a str {
    match (role.model(), plan.destination_of(role), contract.independence) {
        (_, Some(destination), Independence::ModelFamily) => &destination.family,
        (Some(model), ..) => &model.definition,
        _ => &role.id,
    }
}

pub(crate) fn outcomes(state: &State, role: usize) -> Arc<[Outcome]> {
    let mut proofs = vec![Vec::new(); state.progress[role].candidates()];
    // A role never validates its own candidates.
    for author in validators(state, role).filter(|&by| by != role).collect::<BTreeSet<_>>() {
        for proof in
            state.progress[author].contribution.iter().flat_map(|contribution| &contribution.proofs)
        {
            let wanted = proof.candidate.role == role && proof.result == ProofResult::Proved;
            if wanted && let Some(list) = proofs.get_mut(proof.candidate.index) {
                list.push((&state.plan.roles[author], proof));
            }
        }
    }
    state
        .findings_of(role)
        .zip(proofs)
        .map(|(finding, proofs)| outcome(&state.plan, &finding, proofs))
        .collect()
}

fn outcome(plan: &Plan, finding: &Finding, mut proofs: Vec<(&Role, &Proof)>) -> Outcome {
    let Some(contract) = finding.contract else {
        let none = finding.matches.is_empty();
        let missing = if none { Missing::NoContract } else { Missing::SeveralContracts };
        return Outcome::Unresolved(vec![missing]);
    };
    let finders = lineage(plan, &plan.roles[finding.id.role], contract);
    proofs.retain(|(author, _)| contract.validators.iter().any(|name| author.answers_to(name)));
    let authors = |purpose: Purpose, conditions: &[String]| {
        let qualifying = proofs
            .iter()
            .filter(|(_, proof)| proof.purpose == purpose && conditions.contains(&proof.condition));
        qualifying.map(|(author, _)| lineage(plan, author, contract)).collect::<BTreeSet<_>>()
    };
    let independent =
        |authors: BTreeSet<_>| authors.into_iter().filter(|it| *it != finders).count();
    let pro = authors(Purpose::ClaimValidation, std::slice::from_ref(&contract.claim));
    let contra = authors(Purpose::ClaimRejection, &contract.rejections);
    // The finder's own lineage proves nothing, but its dissent still counts.
    if !pro.is_empty() && !contra.is_empty() {
        return Outcome::Unresolved(vec![Missing::Contested]);
    }
    let pro = independent(pro);
    let contra = independent(contra);

    let mut missing = Vec::new();
    let mut controls = contract.negative_controls.chunks(1);
    if controls.any(|control| independent(authors(Purpose::NegativeControl, control)) == 0) {
        missing.push(Missing::NegativeControl);
    }
    match pro.max(contra) {
        0 => missing.push(Missing::Proof),
        count if count < contract.min_lineages as usize => missing.push(Missing::Lineages),
        _ => {}
    }
    if !missing.is_empty() {
        Outcome::Unresolved(missing)
    } else if pro > 0 {
        Outcome::Validated
    } else {
        Outcome::Rejected
    }
}
