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
        let scope = Scope::of(&self.place_of(fence).await?, request.idempotency);
        Ok(self.commit(scope, move |session| session.execute_fenced(&fence, request)).await?)
    }

    /// Commits records and heartbeats of the attempt that has this fence, in one transaction.
    pub(crate) async fn save(&self, fence: Digest, requests: Vec<Request>) -> Result<Receipt> {
        let is_first = self.ledger.place_of(&fence).is_none();
        let id = self.place_of(fence).await?;
        let mut keys = requests.iter().filter_map(|it| Some(it.idempotency?.key));
        let scope = if is_first || requests.len() > 1 {
            Scope::Stream(id.clone(), keys.collect())
        } else {
            Scope::Record(id.clone(), keys.next())
        };
        let written = self.commit(scope, move |session| {
            if is_first && let Some(receipt) = session.write_first(&id, &fence, &requests)? {
                return Ok(receipt);
            }
            let mut last = Err(recovery::Error::UnknownFence);
            for request in requests {
                // A state that nobody else holds is changed in place.
                drop(last);
                last = Ok(session.execute_fenced(&fence, request)?);
            }
            last
        });
        Ok(Receipt { revision: written.await?.revision })
    }

    async fn place_of(&self, fence: Digest) -> Result<String> {
        match self.ledger.place_of(&fence) {
            Some(id) => Ok(id.to_string()),
            None => self.patiently(move |this| Ok(this.ledger.find_place(&fence)?)).await,
        }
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
