//! A sealed assessment as an execution certificate: its attempts, and then its seal, are the steps.

use assize_kernel::{Attempt, Frame, Time};
use assize_recovery::Assessment;
use assize_store::Store;
use serde_json::{Map, Value, json};

use crate::{
    Error, Program, Result,
    certificate::{self, Profile, Seal},
    text::time,
};

/// No role's id has this form.
const SEAL: &str = "assize:seal";

/// It has no clock or randomness, so one assessment always gives one certificate.
pub(crate) fn document(store: &Store, sealed: &Assessment) -> Result<String> {
    let state = &sealed.state;
    let roles = &state.plan.roles;
    let seal = state.seal().ok_or_else(|| Error::internal("it is not sealed"))?;
    let id = |step: usize| {
        let digest = Frame::new("assize.step.v1").field(&sealed.id).number(step as u64).finish();
        uuid::Builder::from_random_bytes(std::array::from_fn(|n| digest.0[n]))
            .into_uuid()
            .to_string()
    };
    // A clock that was set back must not put a child before its parent.
    let mut clock = state.created_at;
    let mut time = |at: Time| {
        clock = clock.max(at);
        format!("{:.3}", time::timestamp(clock))
    };
    let started_at = time(state.created_at);
    let mut latest = vec![None; roles.len()];
    let mut steps = vec![];
    for (n, attempt) in state.attempts.iter().enumerate() {
        let Attempt { role, started_at, ended_at, revision, .. } = *attempt;
        let before = roles[role].after.iter().filter_map(|id| state.role_index(id));
        let mut parents: Vec<_> = before.chain([role]).filter_map(|it| latest[it]).collect();
        parents.sort_unstable();
        parents.dedup();
        let head = store.read(|reader| reader.head_at(&sealed.id, revision))?;
        steps.push(json!({
            "stepId": id(n),
            "nodeName": roles[role].id,
            "parentStepIds": Value::from_iter(parents.into_iter().map(id)),
            "timestampUtc": time(started_at),
            "durationMs": ended_at.map_or(0, |end| end.0.saturating_sub(started_at.0).max(0)),
            "signals": {"state": attempt.state, "cause": attempt.cause},
            "metadata": {"attempt": attempt.id, "revision": revision, "stateHashAlg": "blake3"},
            "stateHash": head.map(|head| head.digest),
        }));
        latest[role] = Some(n);
    }
    let completed_at = time(seal.judged_at);
    let mut signals = json!({"verdict": seal.verdict});
    // An assessment with no frozen program keeps the certificate that it always had.
    let programs = Program::all(state);
    let programs: Vec<_> = programs.iter().filter(|program| program.digest.is_some()).collect();
    if !programs.is_empty() {
        signals["programs"] = json!(programs);
    }
    steps.push(json!({
        "stepId": id(steps.len()),
        "nodeName": SEAL,
        "parentStepIds": Value::from_iter(latest.into_iter().flatten().map(id)),
        "timestampUtc": completed_at,
        "durationMs": 0,
        "signals": signals,
        "metadata": {"revision": sealed.head.revision, "subject": seal.subject, "stateHashAlg": "blake3"},
        "stateHash": sealed.head.digest,
    }));

    let mut edges = Map::new();
    for (index, role) in roles.iter().enumerate() {
        let retried = state.latest(index).is_some_and(|attempt| attempt.parent.is_some());
        edges.insert(
            role.id.clone(),
            role.after.iter().chain(retried.then_some(&role.id)).cloned().collect(),
        );
    }
    edges.insert(SEAL.into(), edges.keys().cloned().collect());
    let evidence = json!({
        "bundle": {
            "bundleId": sealed.id,
            "threadId": sealed.id,
            "steps": steps,
            "startedAt": started_at,
            "completedAt": completed_at,
            "terminalPath": "happy_path",
        },
        "topology": {"nodes": Vec::from_iter(edges.keys()), "parentEdges": edges, "terminalNode": SEAL},
    });
    let how = Seal { created_at: Some(completed_at), ..Seal::new(Profile::CageGovernanceV1) };
    let too_large = |error: Error| error.with_hint("a bundle can hold any assessment");
    let sealed = certificate::seal(evidence.to_string().as_bytes(), how).map_err(too_large)?;
    Ok(format!("{:#}\n", sealed.certificate))
}
