//! What a worker calls: claim, heartbeat, record, submit and fail.

use std::{ops::ControlFlow, sync::Arc, time::Duration};

use assize_kernel::{Cause, Command, Digest, Frame, Worker, limits};
use assize_recovery::{self as recovery, Assessment, Request, fence_digest};
use assize_store::Scope;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::names_of;
use crate::{
    Assize, Error, ErrorCode, Guard, Permission, Result,
    prose::Farewell,
    runner::stderr,
    worker::{self, Task},
};

/// A worker's own fence must be long enough not to be guessed.
const FENCE_LENGTH: std::ops::RangeInclusive<usize> = 16..=256;

/// An outside worker's request for an attempt.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Claim {
    /// The role.
    pub role: String,
    /// A random token of the worker's own, which makes the claim safe to repeat.
    pub fence: Option<String>,
    /// Write no copy of the subject, for a worker that reads none.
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

/// Proof that a worker's write is on disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Receipt {
    /// The revision at which it took effect, now or when it was first sent.
    pub revision: u64,
}

impl Assize {
    /// Starts an attempt of an outside role, and gives its task.
    pub async fn claim(&self, id: &str, claim: Claim) -> Result<Task> {
        self.require(Permission::Work)?;
        let token = claim.fence.map_or_else(worker::new_fence, Ok)?;
        if !FENCE_LENGTH.contains(&token.len()) {
            return Err(Error::invalid("a fence is a random text of 16 to 256 bytes"));
        }
        let fence = fence_digest(&token);
        let command = Command::Claim { role: claim.role, fence, executable: None };
        let request = Request { expected_revision: claim.expect_revision, ..self.request(command) };
        // The fence makes it safe to repeat.
        let assessment =
            self.wait().repeat(|| self.start_attempt(id, fence, request.clone())).await?;
        let taken = || Error::internal("the attempt did not start");
        let attempt = assessment.state.attempt_with(&fence).ok_or_else(taken)?.clone();
        if claim.no_copy && Task::is_bare(&assessment.state, &attempt) {
            return Task::new(self, &assessment, &attempt, token, false);
        }
        let lease_ms = match assessment.state.role_of(&attempt).worker {
            Worker::Outside { lease_ms } => lease_ms,
            _ => u64::MAX,
        };

        let own = token.clone();
        let task = self.patiently(move |this| {
            Task::new(this, &assessment, &attempt, own.clone(), !claim.no_copy)
        });
        tokio::pin!(task);
        // Copying a large subject must not use up the worker's lease.
        loop {
            match tokio::time::timeout(Duration::from_millis(lease_ms / 4 + 1), &mut task).await {
                Ok(Ok(task)) => return Ok(task),
                Ok(Err(error)) => {
                    // Otherwise the role would be held until the lease ran out.
                    let farewell = Farewell { reason: error.to_string(), stderr: String::new() };
                    let _ = self.end(&token, Cause::Error, farewell, Guard::default()).await;
                    return Err(error);
                }
                Err(_) => _ = self.heartbeat(&token).await?,
            }
        }
    }

    /// Commits a claim, after any pure steps that a crash left undone.
    async fn start_attempt(
        &self,
        id: &str,
        fence: Digest,
        mut request: Request,
    ) -> Result<Arc<Assessment>> {
        let id = if recovery::is_assessment(id) { id.into() } else { self.resolve(id).await? };
        loop {
            let (id, mut claim) = (id.clone(), request.clone());
            let tried = self.ledger.write(Scope::of(&id, None), move |session| {
                let assessment = session.load(&id)?;
                session.writer.reserve(&fence);
                let state = &assessment.state;
                let current =
                    claim.expected_revision.is_none_or(|expected| expected == state.revision);
                // The fence is the claim's key, so a repeat is answered whatever the revision is by now.
                if state.attempt_with(&fence).is_some() {
                    claim.expected_revision = None;
                } else if session.writer.fenced(&fence)?.is_some() {
                    let why = "this fence was used in another assessment";
                    return Ok(Err(Error::new(ErrorCode::Conflict, why)));
                } else if current && state.can_advance(state.clock(session.now())) {
                    return Ok(Ok(ControlFlow::Continue(assessment)));
                }
                Ok(Ok(ControlFlow::Break(session.execute(&assessment.id, claim)?.assessment)))
            });
            match tried.await?? {
                ControlFlow::Break(assessment) => return Ok(assessment),
                ControlFlow::Continue(behind) => {
                    let advance = self.ledger.execute(&behind.id, self.request(Command::Advance));
                    let revision = advance.await?.assessment.state.revision;
                    request.expected_revision = request.expected_revision.map(|_| revision);
                }
            }
        }
    }

    /// Renews an attempt's lease. It adds no revision.
    pub async fn heartbeat(&self, fence: &str) -> Result<Receipt> {
        let fence = fence_digest(fence);
        let receipt = self.as_worker(fence, self.request(Command::Heartbeat { fence })).await?;
        Ok(Receipt { revision: receipt.revision })
    }

    /// Saves one JSON value, as one revision, for the role's next attempt. It renews the lease.
    pub async fn record(
        &self,
        fence: &str,
        record: impl Into<String>,
        guard: Guard,
    ) -> Result<Receipt> {
        self.record_all(fence, vec![record.into()], 0, guard).await
    }

    /// Saves several records in one transaction. A key covers each by its index, which for the
    /// first of these is `first_index`.
    pub async fn record_all(
        &self,
        fence: &str,
        records: Vec<String>,
        first_index: u64,
        guard: Guard,
    ) -> Result<Receipt> {
        let fence = fence_digest(fence);
        let mut requests = Vec::with_capacity(records.len());
        for (index, record) in (first_index..).zip(records) {
            check_record(index, &record)?;
            let mut request = self.request(Command::Record { fence }).with_body(record.into());
            if let Some((text, _)) = request.body {
                let target = [&fence.0[..], &index.to_be_bytes()].concat();
                request.idempotency = self.idempotency(&target, guard.key.as_deref(), text)?;
            }
            request.expected_revision = guard.expect_revision.filter(|_| index == first_index);
            requests.push(request);
        }
        let last = requests.pop().unwrap_or_else(|| self.request(Command::Heartbeat { fence }));
        let scope = self.scope_of(fence, requests.iter().chain([&last])).await?;
        let written = self.commit(scope, move |session| {
            let execute = |request| session.execute_fenced(&fence, request);
            requests.into_iter().try_for_each(|request| execute(request).map(drop))?;
            execute(last)
        });
        Ok(Receipt { revision: written.await?.revision })
    }

    /// Completes an attempt with its contribution, or its report, and takes the assessment as
    /// far as pure decisions go. If it is refused as invalid, the attempt may submit again.
    pub async fn submit(
        &self,
        fence: &str,
        output: impl Into<Vec<u8>>,
        guard: Guard,
    ) -> Result<Receipt> {
        let (token, fence, output) = (fence, fence_digest(fence), output.into());
        let prepared = self.blocking(move |this| {
            let assessment = this.wait().repeat_blocking(|| Ok(this.ledger.fenced(&fence)?))?;
            let attempt =
                assessment.state.attempt_with(&fence).ok_or(recovery::Error::UnknownFence)?;
            let role = assessment.state.role_of(attempt);
            let folders = names_of(&this.ledger.copy_folder(&assessment.id, attempt.id));
            let output = worker::cleaned(role, output, &folders)?;
            let read = || worker::submission(this, &assessment, role, &output);
            this.wait().repeat_blocking(read)?.request(&this.actor, fence)
        });
        let (request, digest) = match prepared.await {
            Ok(prepared) => prepared,
            // That the fence is stale matters more to a worker than what it sent.
            Err(error) => return self.heartbeat(token).await.and(Err(error)),
        };
        let receipt =
            self.as_worker(fence, self.guarded(request, &fence.0, guard, digest)?).await?;
        let assessment = self.advance(receipt.assessment).await?;
        self.remove_copies(assessment).await?;
        Ok(Receipt { revision: receipt.revision })
    }

    /// Ends an attempt with no result. After a cancellation request, it says that the worker
    /// has stopped.
    pub async fn fail(&self, fence: &str, reason: &str, guard: Guard) -> Result<Receipt> {
        self.fail_with(fence, reason, "", guard).await
    }

    /// Like [`fail`](Self::fail), with the standard error of the worker's command.
    pub(crate) async fn fail_with(
        &self,
        fence: &str,
        reason: &str,
        stderr: &str,
        guard: Guard,
    ) -> Result<Receipt> {
        if reason.len() > limits::REASON {
            let why = format!("a reason may have {} bytes", limits::REASON);
            return Err(Error::new(ErrorCode::LimitExceeded, why));
        }
        let stderr = stderr::last_lines(stderr.as_bytes(), &[fence.into()]);
        self.end(fence, Cause::GaveUp, Farewell { reason: reason.into(), stderr }, guard).await
    }

    async fn end(
        &self,
        fence: &str,
        cause: Cause,
        farewell: Farewell,
        guard: Guard,
    ) -> Result<Receipt> {
        let (fence, text) = (fence_digest(fence), farewell.encode());
        let digest = Frame::new("assize.fail.v1").field(&text).finish();
        let request = self.request(Command::Fail { fence, cause });
        let request = if text.is_empty() { request } else { request.with_body(text) };
        let receipt =
            self.as_worker(fence, self.guarded(request, &fence.0, guard, digest)?).await?;
        self.remove_copies(receipt.assessment).await?;
        Ok(Receipt { revision: receipt.revision })
    }

    async fn as_worker(&self, fence: Digest, request: Request) -> Result<recovery::Receipt> {
        let scope = self.scope_of(fence, [&request].into_iter()).await?;
        Ok(self.commit(scope, move |session| session.execute_fenced(&fence, request)).await?)
    }

    async fn scope_of(
        &self,
        fence: Digest,
        requests: impl Iterator<Item = &Request>,
    ) -> Result<Scope> {
        let id = match self.ledger.place_of(&fence) {
            Some(id) => id.to_string(),
            None => self.patiently(move |this| Ok(this.ledger.fenced(&fence)?.id.clone())).await?,
        };
        Ok(Scope::Stream(id, requests.filter_map(|it| Some(it.idempotency?.key)).collect()))
    }

    /// Takes the steps that are due and need no worker, each in a transaction of its own.
    pub(crate) async fn advance(&self, mut assessment: Arc<Assessment>) -> Result<Arc<Assessment>> {
        // The store's clock may not agree with this host's that a step is due.
        let mut changed = true;
        while changed {
            let state = &assessment.state;
            let command = match self.comparison(&assessment).await? {
                Some(comparison) => comparison,
                None if state.can_advance(state.clock(recovery::now())) => Command::Advance,
                None => break,
            };
            let receipt = self.command(&assessment.id, self.request(command)).await?;
            (assessment, changed) = (receipt.assessment, receipt.changed);
        }
        Ok(assessment)
    }

    pub(crate) async fn remove_copies(&self, assessment: Arc<Assessment>) -> Result<()> {
        if !self.ledger.has_copies(&assessment.id) {
            return Ok(());
        }
        self.blocking(move |this| {
            this.ledger.remove_copies(&assessment);
            Ok(())
        })
        .await
    }
}

fn check_record(index: u64, record: &str) -> Result<()> {
    let number = index + 1;
    if record.len() > limits::RECORD {
        let why = format!("record {number} is past the limit of {} MiB", limits::RECORD >> 20);
        return Err(Error::new(ErrorCode::LimitExceeded, why));
    }
    // It is handed back inside a task, so it must be JSON exactly as it stands.
    let wrong =
        |why: &dyn std::fmt::Display| Error::invalid(format!("record {number} is not JSON: {why}"));
    if record.starts_with('\u{feff}') {
        return Err(wrong(&"it begins with a byte-order mark"));
    }
    assize_analysis::json::parse(record.as_bytes()).map(drop).map_err(|why| wrong(&why.cause))
}
