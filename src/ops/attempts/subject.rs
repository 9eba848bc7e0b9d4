//! Sending a remote worker its subject.

use assize_kernel::Refusal;
use assize_recovery::fence_digest;
use futures_util::{StreamExt, stream::BoxStream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Assize, Error, ErrorCode, Permission, Result,
    ops::{Operation, caller::Caller},
    report::redact::verbatim,
    roles::{outside::archive, worker::files_of},
};

/// Gives a running attempt its frozen files, as a tar archive with the manifest first.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct FetchSubject {
    /// The fence from the task.
    assize_fence: String,
}

pub(crate) struct Archive(pub(crate) BoxStream<'static, Result<Vec<u8>>>);

verbatim!(Archive);

impl Operation for FetchSubject {
    const NEEDS: Permission = Permission::Work;
    type Answer = Archive;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Archive> {
        let fence = fence_digest(&self.assize_fence);
        let pack = move |assize: &Assize| {
            let assessment = assize.ledger.fenced(&fence)?;
            let attempt = assessment.state.attempt_with(&fence).filter(|it| it.is_running());
            let stale = || Error::new(ErrorCode::StaleFence, Refusal::StaleFence);
            let files = files_of(assize, &assessment, attempt.ok_or_else(stale)?)?;
            Ok(Archive(archive::pack(assize.clone(), &files)?.boxed()))
        };
        assize.blocking(pack).await
    }
}
