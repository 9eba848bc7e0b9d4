//! A sealed assessment as an execution certificate: its attempts, and then its seal, are the steps.

use assize_kernel::{Attempt, Digest, Frame, Time};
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
const STRETCH: &str = "assize:attempts";
/// A certificate holds one more, which is the seal.
const MOST_STEPS: usize = 255;

/// The steps so far, and the nodes that each node may follow.
struct Graph<'a> {
    store: &'a Store,
    sealed: &'a Assessment,
    steps: Vec<Value>,
    edges: Map<String, Value>,
    /// The steps that the seal follows.
    ends: Vec<usize>,
    clock: Time,
}

/// It has no clock or randomness, so one assessment always gives one certificate.
pub(crate) fn document(store: &Store, sealed: &Assessment) -> Result<String> {
    let graph = || Graph {
        store,
        sealed,
        steps: vec![],
        edges: Map::new(),
        ends: vec![],
        clock: sealed.state.created_at,
    };
    let mut programs = Program::all(&sealed.state);
    programs.retain(|program| program.digest.is_some());
    // An assessment with no frozen program keeps the certificate that it always had.
    let programs = (!programs.is_empty()).then(|| json!(programs));
    if sealed.state.attempts.len() <= MOST_STEPS
        && let Ok(document) =
            graph().with_attempts()?.seal(programs.clone().map(|it| ("programs", it)))
    {
        return Ok(document);
    }
    let digest =
        programs.map(|it| ("programsDigest", json!(Digest::of(it.to_string().as_bytes()))));
    graph().with_stretches()?.seal(digest)
}

impl Graph<'_> {
    fn id(&self, step: usize) -> String {
        let digest =
            Frame::new("assize.step.v1").field(&self.sealed.id).number(step as u64).finish();
        uuid::Builder::from_random_bytes(std::array::from_fn(|n| digest.0[n]))
            .into_uuid()
            .to_string()
    }

    /// A clock that was set back must not put a child before its parent.
    fn time(&mut self, at: Time) -> String {
        self.clock = self.clock.max(at);
        format!("{:.3}", time::timestamp(self.clock))
    }

    /// `step` has its node, its signals and its metadata.
    fn add(
        &mut self,
        mut step: Value,
        parents: &[usize],
        (from, to): (Time, Time),
        revision: u64,
    ) -> Result<()> {
        let head = self.store.read(|reader| reader.head_at(&self.sealed.id, revision))?;
        step["stepId"] = self.id(self.steps.len()).into();
        step["parentStepIds"] = parents.iter().map(|&parent| self.id(parent)).collect();
        step["timestampUtc"] = self.time(from).into();
        step["durationMs"] = to.since(from).into();
        step["metadata"]["revision"] = revision.into();
        step["metadata"]["stateHashAlg"] = "blake3".into();
        step["stateHash"] = json!(head.map(|head| head.digest));
        self.steps.push(step);
        Ok(())
    }

    /// A step for each attempt, under the plan as the topology.
    fn with_attempts(mut self) -> Result<Self> {
        let state = &self.sealed.state;
        let roles = &state.plan.roles;
        let mut latest = vec![None; roles.len()];
        for (number, attempt) in state.attempts.iter().enumerate() {
            let Attempt { role, started_at, ended_at, revision, .. } = *attempt;
            let before = roles[role].after.iter().filter_map(|id| state.role_index(id));
            let mut parents: Vec<_> = before.chain([role]).filter_map(|it| latest[it]).collect();
            parents.sort_unstable();
            parents.dedup();
            let step = json!({
                "nodeName": roles[role].id,
                "signals": {"state": attempt.state, "cause": attempt.cause},
                "metadata": {"attempt": attempt.id},
            });
            self.add(step, &parents, (started_at, ended_at.unwrap_or(started_at)), revision)?;
            latest[role] = Some(number);
        }
        for (index, role) in roles.iter().enumerate() {
            let is_repeated = state.attempts.iter().filter(|it| it.role == index).count() > 1;
            let parents = role.after.iter().chain(is_repeated.then_some(&role.id));
            self.edges.insert(role.id.clone(), parents.cloned().collect());
        }
        self.ends = latest.into_iter().flatten().collect();
        Ok(self)
    }

    /// For what is past a certificate's limits, a step for each stretch of attempts, in one row.
    fn with_stretches(mut self) -> Result<Self> {
        let attempts: Vec<_> = self.sealed.state.attempts.iter().collect();
        for stretch in attempts.chunks(attempts.len().div_ceil(MOST_STEPS).max(1)) {
            let (first, last) = (stretch[0], stretch[stretch.len() - 1]);
            let failed = stretch.iter().filter(|attempt| attempt.cause.is_some()).count();
            let step = json!({
                "nodeName": STRETCH,
                "signals": {"attempts": stretch.len(), "failed": failed},
                "metadata": {"firstAttempt": first.id, "lastAttempt": last.id},
            });
            let end = stretch.iter().filter_map(|it| it.ended_at).fold(first.started_at, Time::max);
            let revision = stretch.iter().map(|attempt| attempt.revision).fold(0, u64::max);
            let parents = std::mem::replace(&mut self.ends, vec![self.steps.len()]);
            self.add(step, &parents, (first.started_at, end), revision)?;
        }
        self.edges.insert(STRETCH.into(), json!([STRETCH]));
        Ok(self)
    }

    /// `programs` is a further signal of the last step.
    fn seal(mut self, programs: Option<(&str, Value)>) -> Result<String> {
        let Assessment { id, state, head, .. } = self.sealed;
        let seal = state.seal().ok_or_else(|| Error::internal("it is not sealed"))?;
        let mut step = json!({
            "nodeName": SEAL,
            "signals": {"verdict": seal.verdict},
            "metadata": {"subject": seal.subject},
        });
        programs.into_iter().for_each(|(name, value)| step["signals"][name] = value);
        let ends = std::mem::take(&mut self.ends);
        self.add(step, &ends, (seal.judged_at, seal.judged_at), head.revision)?;
        let completed_at = self.time(seal.judged_at);
        self.edges.insert(SEAL.into(), self.edges.keys().cloned().collect());
        let evidence = json!({
            "bundle": {
                "bundleId": id,
                "threadId": id,
                "steps": self.steps,
                "startedAt": format!("{:.3}", time::timestamp(state.created_at)),
                "completedAt": completed_at,
                "terminalPath": "happy_path",
            },
            "topology": {"nodes": Vec::from_iter(self.edges.keys()), "parentEdges": self.edges, "terminalNode": SEAL},
        });
        let how = Seal { created_at: Some(completed_at), ..Seal::new(Profile::CageGovernanceV1) };
        Ok(format!("{:#}\n", certificate::seal(evidence.to_string().as_bytes(), how)?.certificate))
    }
}
