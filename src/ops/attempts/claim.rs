//! Starting an attempt of an outside role.

use std::{ops::ControlFlow, sync::Arc, time::Duration};

use assize_kernel::{Attempt, Command, Digest, Launch, State, Time, Worker};
use assize_recovery::{self as recovery, Assessment, Request, fence_digest};
use assize_store::Scope;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Assize, Cause, Error, ErrorCode, Guard, Permission, Result,
    ops::{Operation, caller::Caller},
    roles::worker::{self, Task},
    stored::prose::Farewell,
};

/// A worker's own fence must be long enough not to be guessed.
const FENCE_LENGTH: std::ops::RangeInclusive<usize> = 16..=256;

/// Starts an attempt of an outside role, and gives its task.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "ClaimAttempt")]
#[non_exhaustive]
pub struct Claim {
    /// The assessment's id.
    pub(crate) id: String,
    /// The role.
    pub role: String,
    /// A random text of your own, of 16 to 256 bytes, which makes the claim safe to repeat.
    pub fence: Option<String>,
    /// The worker's version. A role that names one takes no other.
    pub version: Option<String>,
    /// Write no copy of the subject, for a worker that reads none. A server never writes one.
    #[serde(skip)]
    pub no_copy: bool,
    /// Refuse unless the assessment is at this revision.
    pub expect_revision: Option<u64>,
}

impl Claim {
    /// Claims `role` under a new fence.
    pub fn new(role: impl Into<String>) -> Self {
        Self { role: role.into(), ..Self::default() }
    }
}

/// Makes a task, in the manner of [`Task::new`].
type Make<T> = fn(&Assize, &Assessment, &Attempt, String, bool) -> Result<T>;

impl Operation for Claim {
    const NEEDS: Permission = Permission::Work;
    type Answer = Task;

    async fn run(self, caller: &Caller) -> Result<Task> {
        self.answer(caller, Task::new).await
    }
}

/// A claim whose task is only passed on, so that its records need never be in memory.
#[cfg(feature = "server")]
pub(crate) struct ClaimToPassOn(pub(crate) Claim);

#[cfg(feature = "server")]
impl Operation for ClaimToPassOn {
    const NEEDS: Permission = Claim::NEEDS;
    type Answer = (Task, worker::Records);

    async fn run(self, caller: &Caller) -> Result<Self::Answer> {
        self.0.answer(caller, worker::Records::with_task).await
    }
}

impl Claim {
    async fn answer<T: Send + 'static>(self, caller: &Caller, make: Make<T>) -> Result<T> {
        let Caller { assize, host, .. } = caller;
        let token = self.fence.map_or_else(worker::new_fence, Ok)?;
        if !FENCE_LENGTH.contains(&token.len()) {
            return Err(Error::invalid("a fence is a random text of 16 to 256 bytes"));
        }
        let fence = fence_digest(&token);
        let launch = Launch { version: self.version, ..Launch::default() };
        let command = Command::Claim { role: self.role, fence, launch };
        let request =
            Request { expected_revision: self.expect_revision, ..assize.request(command) };
        // The fence makes it safe to repeat.
        let assessment =
            assize.wait().repeat(|| start(assize, &self.id, fence, request.clone())).await?;
        let copies = host.is_none() && !self.no_copy;
        task(assize, assessment, token, copies, make).await
    }
}

impl Assize {
    /// Starts an attempt of an outside role, and gives its task.
    pub async fn claim(&self, id: &str, claim: Claim) -> Result<Task> {
        self.call(Claim { id: id.into(), ..claim }).await
    }

    #[cfg(feature = "cli")]
    pub(crate) async fn claim_to_pass_on(
        &self,
        id: &str,
        claim: Claim,
    ) -> Result<(Task, worker::Records)> {
        self.call(ClaimToPassOn(Claim { id: id.into(), ..claim })).await
    }
}

/// Commits a claim, after any pure steps that a crash left undone.
async fn start(
    assize: &Assize,
    id: &str,
    fence: Digest,
    mut request: Request,
) -> Result<Arc<Assessment>> {
    let id = if recovery::is_assessment(id) { id.into() } else { assize.resolve(id).await? };
    loop {
        let id = id.clone();
        let mut claim = request.clone();
        let tried = assize.ledger.write(Scope::of(&id, None), move |session| {
            let assessment = session.load(&id)?;
            session.writer.reserve(&fence);
            let state = &assessment.state;
            let current = claim.expected_revision.is_none_or(|expected| expected == state.revision);
            // The fence is the claim's key, so a repeat is answered whatever the revision is by now.
            if state.attempt_with(&fence).is_some() {
                claim.expected_revision = None;
            } else if session.writer.fenced(&fence)?.is_some() {
                let why = "this fence was used in another assessment";
                return Ok(Err(Error::new(ErrorCode::Conflict, why)));
            } else if current && is_behind(state, state.clock(session.now())) {
                return Ok(Ok(ControlFlow::Continue(assessment)));
            }
            Ok(Ok(ControlFlow::Break(session.execute(&assessment.id, claim)?.assessment)))
        });
        match tried.await?? {
            ControlFlow::Break(assessment) => return Ok(assessment),
            ControlFlow::Continue(behind) => {
                assize.do_outside_chore(&behind).await?;
                let advance = assize.ledger.execute(&behind.id, assize.request(Command::Advance));
                let revision = advance.await?.assessment.state.revision;
                request.expected_revision = request.expected_revision.map(|_| revision);
            }
        }
    }
}

/// Whether a step is due that needs no worker, and that may open a role to one.
fn is_behind(state: &State, now: Time) -> bool {
    state.can_advance(now) || state.chores().any(|(role, _)| !state.plan.roles[role].is_local())
}

/// Makes the task of the attempt that has the fence `token`, and keeps the attempt alive meanwhile.
async fn task<T: Send + 'static>(
    assize: &Assize,
    assessment: Arc<Assessment>,
    token: String,
    copies: bool,
    make: Make<T>,
) -> Result<T> {
    let absent = || Error::internal("the attempt did not start");
    let attempt = assessment.state.attempt_with(&fence_digest(&token)).ok_or_else(absent)?.clone();
    if !copies && Task::is_bare(&assessment.state, &attempt) {
        return make(assize, &assessment, &attempt, token, false);
    }
    let longest_silence = match assessment.state.role_of(&attempt).worker {
        Worker::Outside { lease_ms } => lease_ms,
        _ => u64::MAX,
    };
    let between_beats = Duration::from_millis(longest_silence / 4 + 1);

    let own = token.clone();
    let task =
        assize.patiently(move |assize| make(assize, &assessment, &attempt, own.clone(), copies));
    tokio::pin!(task);
    loop {
        match tokio::time::timeout(between_beats, &mut task).await {
            Ok(Ok(task)) => return Ok(task),
            Ok(Err(error)) => {
                // Otherwise the role would be held until the worker counted as gone.
                let farewell = Farewell { reason: error.to_string(), stderr: String::new() };
                let _ = assize.end_attempt(&token, Cause::Error, farewell, Guard::default()).await;
                return Err(error);
            }
            Err(_) => _ = assize.heartbeat(&token).await?,
        }
    }
}
