//! Starting an assessment on a server.

use std::sync::Arc;

use super::{backend::Backend, shell::Shell};
use crate::{
    Assessment, Baseline, Error, Notice, Preflight, Result, Start,
    ops::{
        assessments::{preflight::RunPreflight, start::StartAssessment},
        routes::Performer,
        uploads::start::{PreflightUpload, StartUpload},
    },
    plan::{Parcel, Upload},
    system::{self, blocking},
};

/// A start whose files the server has.
pub(super) struct Ready {
    pub(super) server: Backend,
    options: StartAssessment,
    /// `None` for the registered folder.
    upload: Option<Upload>,
}

impl Ready {
    /// With `uploads`, it freezes the start's files, and sends those that the server lacks.
    pub(super) async fn new(
        shell: &Shell,
        start: Start,
        repository: String,
        uploads: bool,
    ) -> Result<Self> {
        let client = shell.client()?;
        let mut options = options(&start, repository)?;
        if !uploads {
            let expected = &start.expected;
            let expects =
                expected.branch.is_some() || expected.base.is_some() || expected.digest.is_some();
            if expects || !start.reports.is_empty() {
                return Err(Error::invalid(
                    "--report and --expect-… are about files here, so they need an upload",
                ));
            }
            return Ok(Self { server: Backend::Server(client), options, upload: None });
        }

        let live = shell.live.clone();
        let show = move |step, done, total| live.show(Notice::Progress { step, done, total });
        let freezing = show.clone();
        let store = shell.own_store()?;
        let freeze = move || {
            Parcel::new(&start, store.folder(), &|done, total| {
                freezing("freezing files", done, total)
            })
        };
        let parcel = Arc::new(blocking(freeze).await?);
        client
            .upload(&options.repository, &parcel, |done, total| show("sending files", done, total))
            .await?;
        options.targets = parcel.targets.clone();
        Ok(Self { server: Backend::Server(client), options, upload: Some(parcel.upload.clone()) })
    }

    pub(super) async fn start(&self, shell: &Shell) -> Result<Assessment> {
        let mut options = self.options.clone();
        // An answer may be lost, so even a caller with no key needs one.
        options.idempotency_key.get_or_insert(system::random()?.to_string());
        match self.upload.clone() {
            Some(upload) => {
                self.server.patiently(shell.patience, StartUpload { options, upload }).await
            }
            None => self.server.perform(options).await,
        }
    }

    pub(super) async fn preflight(self) -> Result<Preflight> {
        let Self { server, options, upload } = self;
        match upload {
            Some(upload) => server.perform(PreflightUpload(StartUpload { options, upload })).await,
            None => server.perform(RunPreflight(options)).await,
        }
    }
}

fn options(start: &Start, repository: String) -> Result<StartAssessment> {
    let baseline = match &start.baseline {
        Some(Baseline::Assessment(id)) => Some(id.clone()),
        Some(Baseline::Base) => Some("base".into()),
        Some(Baseline::Bundle(_)) => {
            return Err(Error::invalid("a server takes no bundle as a baseline")
                .with_hint("give an assessment's id, `latest` or `base`"));
        }
        None => None,
    };
    Ok(StartAssessment {
        repository,
        commit: start.commit.clone(),
        base: start.base.clone(),
        policies: start.policies.clone(),
        targets: start.targets.iter().map(|path| path.to_string_lossy().into()).collect(),
        baseline,
        review: start.review,
        no_reuse: start.no_reuse,
        profile: start.profile,
        labels: start.labels.clone(),
        preflight: start.expected.preflight.clone(),
        idempotency_key: start.key.clone(),
    })
}
