//! A worker's sign of life.

use assize_kernel::Command;
use assize_recovery::fence_digest;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Assize, Permission, Receipt, Result,
    ops::{Operation, caller::Caller},
};

/// Keeps an attempt alive.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Heartbeat {
    /// The fence from the task.
    assize_fence: String,
}

impl Operation for Heartbeat {
    const NEEDS: Permission = Permission::Work;
    const OPEN_ON_HOST: bool = true;
    type Answer = Receipt;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Receipt> {
        let fence = fence_digest(&self.assize_fence);
        assize.save(fence, vec![assize.request(Command::Heartbeat { fence })]).await
    }
}

impl Assize {
    /// Keeps an attempt alive. It adds no revision.
    pub async fn heartbeat(&self, fence: &str) -> Result<Receipt> {
        self.call(Heartbeat { assize_fence: fence.into() }).await
    }
}
