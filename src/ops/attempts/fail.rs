//! Giving an attempt up.

use assize_kernel::limits;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Assize, Cause, Error, ErrorCode, Guard, Permission, Receipt, Result,
    ops::{Operation, caller::Caller},
    roles::command::stderr,
    stored::prose::Farewell,
};

/// Gives an attempt up, or acknowledges a cancellation.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct FailAttempt {
    /// The fence from the task.
    pub(crate) assize_fence: String,
    /// What went wrong.
    #[serde(default)]
    reason: String,
    /// The standard error of the worker's command. Its last lines are kept.
    #[serde(default)]
    pub(crate) stderr: String,
    /// Refuse unless the assessment is at this revision.
    expect_revision: Option<u64>,
    /// Any text of your own. Repeated with it, the request applies once.
    pub(crate) idempotency_key: Option<String>,
}

impl FailAttempt {
    pub(crate) fn new(fence: &str, reason: &str, guard: Guard) -> Self {
        Self {
            assize_fence: fence.into(),
            reason: reason.into(),
            stderr: String::new(),
            expect_revision: guard.expect_revision,
            idempotency_key: guard.key,
        }
    }
}

impl Operation for FailAttempt {
    const NEEDS: Permission = Permission::Work;
    const OPEN_ON_HOST: bool = true;
    type Answer = Receipt;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Receipt> {
        let Self { assize_fence: fence, reason, .. } = self;
        if reason.len() > limits::REASON {
            let why = format!("a reason may have {} bytes", limits::REASON);
            return Err(Error::new(ErrorCode::LimitExceeded, why));
        }
        let stderr = stderr::last_lines(self.stderr.as_bytes(), std::slice::from_ref(&fence));
        let guard = Guard { key: self.idempotency_key, expect_revision: self.expect_revision };
        assize.end_attempt(&fence, Cause::GaveUp, Farewell { reason, stderr }, guard).await
    }
}

impl Assize {
    /// Ends an attempt with no result. After a cancellation request, it says that the worker
    /// has stopped.
    pub async fn fail(&self, fence: &str, reason: &str, guard: Guard) -> Result<Receipt> {
        self.call(FailAttempt::new(fence, reason, guard)).await
    }
}
