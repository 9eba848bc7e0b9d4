//! Stopping an assessment for good.

use std::time::Duration;

use assize_kernel::Command;
use assize_recovery::Request;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout_at};

use crate::{
    Assessment, Assize, Guard, Permission, Result, Status,
    handle::digest_of,
    ops::{Operation, caller::Caller},
};

/// How long a server waits for a cancellation to finish, before its caller is left to poll.
const WAIT: Duration = Duration::from_secs(2);

/// Stops an assessment for good. It has no verdict, and is CANCELED once its workers have stopped.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct CancelAssessment {
    /// The assessment's id.
    pub(crate) id: String,
    /// Why, for the journal.
    pub(crate) reason: Option<String>,
    /// Refuse if anybody has resumed it or decided a risk after this revision, or its review has
    /// opened. Its workers may have gone on.
    pub(crate) seen_revision: Option<u64>,
    /// Refuse unless the assessment is at this revision.
    pub(crate) expect_revision: Option<u64>,
    /// Any text of your own. Repeated with it, the request applies once.
    pub(crate) idempotency_key: Option<String>,
}

impl Operation for CancelAssessment {
    const NEEDS: Permission = Permission::Cancel;
    type Answer = Assessment;

    async fn run(self, Caller { assize, host, .. }: &Caller) -> Result<Assessment> {
        let id = assize.resolve(&self.id).await?;
        assize.free_disk().await?;
        let digest = digest_of(&("cancel", &self.reason))?;
        let guard = Guard { key: self.idempotency_key, expect_revision: self.expect_revision };
        let request = assize.request(Command::RequestCancel { reason: self.reason });
        let request = Request { seen_revision: self.seen_revision, ..request };
        assize.command(&id, assize.guarded(request, id.as_bytes(), guard, digest)?).await?;

        let Some(host) = host else {
            assize.finish_cancel(&id).await?;
            return assize.standing(&id).await;
        };
        let mut follower = host.follow(&id);
        let until = Instant::now() + WAIT;
        host.hand(&id);
        loop {
            let view = assize.standing(&id).await?;
            if view.state == Status::Canceled || timeout_at(until, follower.grown()).await.is_err()
            {
                return Ok(view);
            }
        }
    }
}

impl Assize {
    /// Shuts out every later result, waits until all work has stopped, and commits CANCELED.
    pub async fn cancel(
        &self,
        id: &str,
        reason: Option<String>,
        guard: Guard,
    ) -> Result<Assessment> {
        let Guard { key: idempotency_key, expect_revision } = guard;
        self.call(CancelAssessment {
            id: id.into(),
            reason,
            seen_revision: None,
            expect_revision,
            idempotency_key,
        })
        .await
    }
}
