//! Idempotency keys and expected revisions.

use assize_kernel::{Digest, Frame, Idempotency};
use assize_recovery::Request;

use crate::{Assize, Error, Result};

/// Protects a write from being repeated, or from acting on a state that the caller has not seen.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Guard {
    /// The same key and request give the first result again, and change nothing.
    pub key: Option<String>,
    /// Refuse unless the assessment is at this revision.
    pub expect_revision: Option<u64>,
}

impl Guard {
    /// A guard with only an idempotency key.
    pub fn key(key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), expect_revision: None }
    }
}

impl Assize {
    /// Scopes a key to this caller and a target.
    pub(crate) fn idempotency(
        &self,
        target: &[u8],
        key: Option<&str>,
        request: Digest,
    ) -> Result<Option<Idempotency>> {
        idempotency(&self.actor, target, key, request)
    }

    /// Adds a caller's guard to a request on `target`. `digest` tells the request from others.
    pub(crate) fn guarded(
        &self,
        request: Request,
        target: &[u8],
        guard: Guard,
        digest: Digest,
    ) -> Result<Request> {
        let idempotency = self.idempotency(target, guard.key.as_deref(), digest)?;
        Ok(Request { idempotency, expected_revision: guard.expect_revision, ..request })
    }
}

pub(crate) fn idempotency(
    actor: &str,
    target: &[u8],
    key: Option<&str>,
    request: Digest,
) -> Result<Option<Idempotency>> {
    // An empty key is nearly always a variable that was not set, and would join unrelated calls.
    if key == Some("") {
        return Err(Error::invalid("an idempotency key cannot be empty"));
    }
    let scoped = |key| Frame::new("assize.key.v1").field(actor).field(target).field(key).finish();
    Ok(key.map(|key| Idempotency { key: scoped(key), request }))
}

/// The digest of a request, for its idempotency key.
pub(crate) fn digest_of(request: &impl serde::Serialize) -> Result<Digest> {
    Ok(Digest::of(&serde_json::to_vec(request).map_err(Error::internal)?))
}
