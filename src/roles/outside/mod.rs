//! A worker that no runner started. It has only its fence, which names its attempt.

pub(crate) mod archive;

use assize_kernel::{Command, Digest, Frame};
use assize_recovery::{self as recovery, Request, fence_digest};
use assize_store::Scope;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Assize, Cause, Guard, Result, stored::prose::Farewell};

/// Proof that a worker's write is on disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Receipt {
    /// The revision at which it took effect, now or when it was first sent.
    pub revision: u64,
}

impl Assize {
    /// Commits a command of the attempt that has this fence.
    pub(crate) async fn as_worker(
        &self,
        fence: Digest,
        request: Request,
    ) -> Result<recovery::Receipt> {
        let scope = self.scope_of(fence, [&request].into_iter()).await?;
        Ok(self.commit(scope, move |session| session.execute_fenced(&fence, request)).await?)
    }

    pub(crate) async fn scope_of(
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

    /// Ends an attempt with no result.
    pub(crate) async fn end_attempt(
        &self,
        fence: &str,
        cause: Cause,
        farewell: Farewell,
        guard: Guard,
    ) -> Result<Receipt> {
        let fence = fence_digest(fence);
        let text = farewell.encode();
        let digest = Frame::new("assize.fail.v1").field(&text).finish();
        let request = self.request(Command::Fail { fence, cause });
        let request = if text.is_empty() { request } else { request.with_body(text) };
        let receipt =
            self.as_worker(fence, self.guarded(request, &fence.0, guard, digest)?).await?;
        self.remove_copies(receipt.assessment).await?;
        Ok(Receipt { revision: receipt.revision })
    }
}
