//! Completing an attempt.

use assize_kernel::Digest;
use assize_recovery::{self as recovery, Request, fence_digest};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Assize, Guard, Permission, Receipt, Result,
    ops::{Operation, caller::Caller},
    roles::{units, worker},
    system::names_of,
};

/// Completes an attempt with its contribution, or with the report that its role prints.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Submit {
    /// The fence from the task.
    assize_fence: String,
    /// Over HTTP it is the body.
    #[serde(default)]
    #[schemars(skip)]
    pub(crate) output: Vec<u8>,
    /// Refuse unless the assessment is at this revision.
    expect_revision: Option<u64>,
    /// Any text of your own. Repeated with it, the request applies once.
    idempotency_key: Option<String>,
}

impl Operation for Submit {
    const NEEDS: Permission = Permission::Work;
    const OPEN_ON_HOST: bool = true;
    type Answer = Receipt;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Receipt> {
        let fence = fence_digest(&self.assize_fence);
        let (request, digest) =
            match assize.blocking(move |assize| read(assize, fence, self.output)).await {
                Ok(read) => read,
                // That the fence is stale matters more to a worker than what it sent.
                Err(error) => return assize.heartbeat(&self.assize_fence).await.and(Err(error)),
            };
        let guard = Guard { key: self.idempotency_key, expect_revision: self.expect_revision };
        let receipt =
            assize.as_worker(fence, assize.guarded(request, &fence.0, guard, digest)?).await?;
        assize.remove_copies(assize.advance(receipt.assessment).await?).await?;
        Ok(Receipt { revision: receipt.revision })
    }
}

/// The command that submits `output`, and its digest.
fn read(assize: &Assize, fence: Digest, output: Vec<u8>) -> Result<(Request, Digest)> {
    let assessment = assize.wait().repeat_blocking(|| Ok(assize.ledger.fenced(&fence)?))?;
    let attempt = assessment.state.attempt_with(&fence).ok_or(recovery::Error::UnknownFence)?;
    let role = assessment.state.role_of(attempt);
    let folders = names_of(&assize.ledger.copy_folder(&assessment.id, attempt.id));
    let output = worker::cleaned(role, output, &folders)?;
    if !attempt.units.is_empty() {
        let finish = || units::finish(assize, &assessment, attempt, output.clone(), vec![]);
        return assize.wait().repeat_blocking(finish);
    }
    let submission = || worker::submission(assize, &assessment, role, &output);
    assize.wait().repeat_blocking(submission)?.request(&assize.actor, fence)
}

impl Assize {
    /// Completes an attempt with its contribution, or its report, and takes the assessment as
    /// far as pure decisions go. If it is refused as invalid, the attempt may submit again.
    pub async fn submit(
        &self,
        fence: &str,
        output: impl Into<Vec<u8>>,
        guard: Guard,
    ) -> Result<Receipt> {
        let Guard { key: idempotency_key, expect_revision } = guard;
        self.call(Submit {
            assize_fence: fence.into(),
            output: output.into(),
            expect_revision,
            idempotency_key,
        })
        .await
    }
}
