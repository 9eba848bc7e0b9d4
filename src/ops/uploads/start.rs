//! Beginning the assessment of an upload, or saying what that would run.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Assessment, Assize, Error, Permission, Preflight, Result,
    handle::digest_of,
    ops::{
        Operation,
        assessments::start::{Intent, StartAssessment},
        caller::Caller,
    },
    plan::{Received, Upload},
    stored::uploads::{Uploads, sweep},
};

/// Begins the assessment of files that have been sent, under their repository's registered
/// configuration. It needs the permission `start` too, and never says how the repository stands.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct StartUpload {
    /// Its `commit` and `base` are the names by which the caller found the upload's trees.
    pub(crate) options: StartAssessment,
    pub(crate) upload: Upload,
}

impl StartUpload {
    async fn receive(self, assize: &Assize) -> Result<(StartAssessment, Option<Received>)> {
        assize.require(Permission::Start)?;
        let Self { options, upload } = self;
        assize.registered_place(&options.repository, Intent::Repeat).await?;
        let uploads = Uploads::of(assize.folder(), &options.repository);
        let is_commit = options.commit.is_some();
        let receive = move |assize: &Assize| {
            let received = upload.receive(&uploads, is_commit)?;
            if let Err(error) = sweep(assize.folder()) {
                tracing::warn!(%error, "cannot remove the files of old uploads");
            }
            Ok(received)
        };
        let received = assize.blocking(receive).await?;
        if received.has_base() != options.base.is_some() {
            return Err(Error::invalid("a change needs both the name and the tree of its base"));
        }
        Ok((options, Some(received)))
    }
}

impl Operation for StartUpload {
    const NEEDS: Permission = Permission::Upload;
    type Answer = Assessment;

    async fn run(self, caller: &Caller) -> Result<Assessment> {
        let request = digest_of(&self)?;
        let (options, received) = self.receive(&caller.assize).await?;
        options.begin(caller, request, received).await
    }
}

/// Says what the start of an upload would run, or why it cannot. It begins no assessment.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct PreflightUpload(pub(crate) StartUpload);

impl Operation for PreflightUpload {
    const NEEDS: Permission = Permission::Upload;
    type Answer = Preflight;

    async fn run(self, caller: &Caller) -> Result<Preflight> {
        let (options, received) = self.0.receive(&caller.assize).await?;
        let start = options.resolved(&caller.assize, Intent::Preflight, received).await?;
        caller.heavy(caller.assize.preflight(start)).await
    }
}
