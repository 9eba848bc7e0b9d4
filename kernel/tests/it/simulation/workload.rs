//! Random plans, contributions and risk decisions.

use assize_kernel::*;
use fastrand::Rng;

use crate::fixture::{self, *};

const SEVERITIES: [Severity; 4] =
    [Severity::Low, Severity::Medium, Severity::High, Severity::Critical];

pub(super) fn chance(rng: &mut Rng, percent: u32) -> bool {
    rng.u32(..100) < percent
}

pub(super) fn pick<T: Clone>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())].clone()
}

pub(super) fn plan(rng: &mut Rng) -> Plan {
    let mut roles =
        vec![("find", ""), ("check", "find"), ("recheck", pick(rng, &["find", "check"]))];
    if chance(rng, 30) {
        roles.push(("find-more", pick(rng, &["", "find"])));
    }
    rng.shuffle(&mut roles);
    let roles = roles.into_iter().map(|(id, after)| Role {
        retries: rng.u32(..3),
        timeout_ms: chance(rng, 30).then(|| rng.u64(LEASE / 2..LEASE * 3)),
        ..if rng.bool() { local(id, after) } else { outside(id, after) }
    });
    let mut plan = fixture::plan(roles.collect());
    if chance(rng, 8) {
        plan.obligations[0].gap = Some("too large".into());
    }
    for (id, control) in [("rule", "query"), ("twin-a", "twin"), ("twin-b", "twin")] {
        plan.contracts.push(Contract {
            id: id.into(),
            control: control.into(),
            severity: Some(pick(rng, &SEVERITIES)),
            validators: names(pick(rng, &["check recheck", "check find"])),
            negative_controls: names(pick(rng, &["", "benign"])),
            min_lineages: pick(rng, &[1, 1, 2]),
            ..contract()
        });
    }
    plan.gate.review = rng.bool();
    plan.gate.fail_on = chance(rng, 30).then(|| pick(rng, &SEVERITIES));
    if chance(rng, 25) {
        let expires = START.plus(rng.u64(..10 * LEASE));
        let fingerprint = Some(digest("0"));
        plan.gate.exceptions.push(Exception { fingerprint, ..exception(expires) });
    }
    if chance(rng, 20) {
        let findings = [(digest("1"), pick(rng, &SEVERITIES))].into();
        plan.gate.baseline = Some(Baseline { findings, ..Baseline::new("earlier".into()) });
    }
    plan
}

/// A contribution that is fit to be admitted.
pub(super) fn contribution(rng: &mut Rng, state: &State, role: usize) -> Contribution {
    let mut work = nothing();
    if chance(rng, 5) {
        work.disposition = Disposition::Partial;
    }
    if state.plan.roles[role].id.starts_with("find") {
        work.candidates.extend((0..rng.usize(..4)).map(|index| Candidate {
            control: if chance(rng, 85) { "query" } else { pick(rng, &["twin", "other"]) }.into(),
            ..candidate(&index.to_string())
        }));
    }
    for finding in state.findings().filter(|f| state.progress[f.id.role].matches.is_some()) {
        // Validators mostly agree on which candidates are real.
        let real = (finding.id.index < 2) != chance(rng, 10);
        let side = if real { Purpose::ClaimValidation } else { Purpose::ClaimRejection };
        for purpose in [side, Purpose::NegativeControl] {
            work.proofs.push(edited(proof(finding.id, purpose), |proof| match rng.u32(..20) {
                0 => proof.result = ProofResult::NotProved,
                1 => proof.result = ProofResult::Inconclusive,
                2 => proof.condition = "unlisted".into(),
                _ => {}
            }));
        }
    }
    work
}

/// Adds a candidate that is probably not fit. `records` are revisions that it may cite.
pub(super) fn spoil(rng: &mut Rng, work: &mut Contribution, records: &[u64]) {
    let mut extra = candidate("extra");
    match rng.u32(..8) {
        0 => extra.anchors[0].end += 1,
        1 => extra.anchors[0].path = pick(rng, &["link", "gone", "../a.rs"]).into(),
        2 => work.candidates.push(extra.clone()),
        3 => extra.stated = stated(true),
        _ if records.is_empty() => extra.evidence = vec![1],
        _ => extra.evidence = vec![pick(rng, records)],
    }
    work.candidates.push(extra);
}

pub(super) fn risk_decision(rng: &mut Rng, now: Time) -> RiskDecision {
    let expires = now.plus(pick(rng, &[1, 1, LEASE / 10, DAY, DAY, 8 * DAY, 31 * DAY]));
    let accepted = chance(rng, 75).then(|| Acceptance {
        expires,
        controls: names("firewall"),
        approver: None,
    });
    RiskDecision { reason: "considered".into(), accepted }
}
