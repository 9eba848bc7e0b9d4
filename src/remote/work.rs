//! A remote worker's requests.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Caller, Operation};
use crate::{Claim, Guard, Permission, Receipt, Result, worker::Task};

// A worker may read the source, and needs its own records back unchanged.
crate::redact::verbatim!(Ready, Task, Receipt);

const MOST_READY: usize = 100;

/// Lists the oldest assessments in which an outside role can be claimed.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ListReady {
    role: String,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Ready {
    assessments: Vec<String>,
}

impl Operation for ListReady {
    const NEEDS: Permission = Permission::Work;
    type Output = Ready;

    async fn run(self, caller: &Caller) -> Result<Ready> {
        let board = caller.host.board();
        let ready = board.ready.iter().filter(|(_, roles)| roles.contains(&self.role));
        Ok(Ready { assessments: ready.map(|(id, _)| id.clone()).take(MOST_READY).collect() })
    }
}

/// Starts an attempt of an outside role, and gives its task.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ClaimAttempt {
    /// The assessment's id.
    id: String,
    role: String,
    /// A random text of your own, of 16 to 256 bytes, which makes the claim safe to repeat.
    fence: Option<String>,
    /// Refuse unless the assessment is at this revision.
    expect_revision: Option<u64>,
}

impl Operation for ClaimAttempt {
    const NEEDS: Permission = Permission::Work;
    type Output = Task;

    async fn run(self, caller: &Caller) -> Result<Task> {
        let Self { id, role, fence, expect_revision } = self;
        caller.assize.claim(&id, Claim { role, fence, no_copy: true, expect_revision }).await
    }
}

/// Renews an attempt's lease.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Heartbeat {
    /// The fence from the task.
    assize_fence: String,
}

impl Operation for Heartbeat {
    const NEEDS: Permission = Permission::Work;
    type Output = Receipt;

    async fn run(self, caller: &Caller) -> Result<Receipt> {
        caller.assize.heartbeat(&self.assize_fence).await
    }
}

/// Gives an attempt up, or acknowledges a cancellation.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct FailAttempt {
    /// The fence from the task.
    assize_fence: String,
    /// What went wrong.
    #[serde(default)]
    reason: String,
    /// The standard error of the worker's command. Its last lines are kept.
    #[serde(default)]
    stderr: String,
    /// Refuse unless the assessment is at this revision.
    expect_revision: Option<u64>,
    /// Any text of your own. Repeated with it, the request applies once.
    idempotency_key: Option<String>,
}

impl Operation for FailAttempt {
    const NEEDS: Permission = Permission::Work;
    type Output = Receipt;

    async fn run(self, caller: &Caller) -> Result<Receipt> {
        let guard = Guard { key: self.idempotency_key, expect_revision: self.expect_revision };
        caller.assize.fail_with(&self.assize_fence, &self.reason, &self.stderr, guard).await
    }
}
