//! Saying which parts of an upload the server lacks.

use std::collections::BTreeSet;

use assize_kernel::Digest;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Permission, Result,
    ops::{Operation, assessments::start::Intent, caller::Caller},
    plan::Upload,
    report::redact::verbatim,
    stored::uploads::Uploads,
};

/// Says what must be sent next: first a tree's listing, then the pieces of its manifest, and then
/// its files. Only earlier uploads of the same repository count.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct FindMissing {
    /// The name of a registered repository.
    pub(crate) repository: String,
    pub(crate) upload: Upload,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Missing {
    /// Digests. With none, the upload can be started.
    #[schemars(with = "Vec<String>")]
    pub(crate) missing: BTreeSet<Digest>,
}

verbatim!(Missing);

impl Operation for FindMissing {
    const NEEDS: Permission = Permission::Upload;
    type Answer = Missing;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Missing> {
        // A key may still join an assessment of a repository that was disabled since.
        assize.registered_place(&self.repository, Intent::Repeat).await?;
        let uploads = Uploads::of(assize.folder(), &self.repository);
        Ok(Missing { missing: assize.blocking(move |_| self.upload.missing(&uploads)).await? })
    }
}
