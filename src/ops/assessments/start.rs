//! Beginning an assessment: of any folder for the host, and of a registered one for anybody else.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use assize_governance::check_name;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Assessment, Assize, Baseline, Config, Error, ErrorCode, Expected, Guard, Permission, Profile,
    Repository, Result, Run, Start,
    handle::digest_of,
    ops::{Operation, caller::Caller},
    report::view::{REPOSITORY_LABEL, unknown_repository},
    run::Runner,
    system::blocking,
};

/// Only the host may ask for it, since a [`Start`] has paths and commands.
struct StartOnHost {
    start: Start,
    /// For a base that must be assessed first.
    run: Run,
}

impl Operation for StartOnHost {
    const NEEDS: Permission = Permission::Start;
    type Answer = Assessment;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Assessment> {
        let receipt = assize.begin(self.start).await?;
        let id = receipt.assessment.id.clone();
        if let Some(base) = assize.open_base(&id).await? {
            assize.reopen_if_repeated(&receipt, &base).await?;
            let work =
                |runner: Runner| async move { runner.run_alone(&base, Guard::default()).await };
            self.run.carry_out(assize, work).await?;
        }
        assize.blocking(move |assize| assize.view(&id)).await
    }
}

impl Assize {
    /// Freezes the subject and the plan, and begins the assessment. It runs none of its roles.
    pub async fn start(&self, start: Start) -> Result<Assessment> {
        self.start_with(start, Run::default()).await
    }

    /// Like [`start`](Self::start). `run` is for the assessment that
    /// [`Baseline::Base`](crate::Baseline::Base) needs.
    pub async fn start_with(&self, start: Start, run: Run) -> Result<Assessment> {
        self.call(StartOnHost { start, run }).await
    }
}

/// Freezes a registered repository and begins its assessment. It returns before any check has
/// run: poll the status until it is SEALED or CANCELED, or has `blockers`.
#[derive(Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct StartAssessment {
    /// The name of a registered repository.
    pub(crate) repository: String,
    /// Assess this git revision, and not the files on disk.
    pub(crate) commit: Option<String>,
    /// Assess a change: compare the subject with this git revision.
    pub(crate) base: Option<String>,
    /// Ids from the catalog. If empty, the configuration's, or else all that apply.
    #[serde(default)]
    pub(crate) policies: Vec<String>,
    /// The files or folders that policies see, relative to the repository. If empty, all.
    #[serde(default)]
    pub(crate) targets: Vec<String>,
    /// A sealed assessment of the same repository, or `latest`, whose findings do not block.
    /// It needs the permission `risk` too.
    pub(crate) baseline: Option<String>,
    /// Wait for a person to accept or deny each blocking finding.
    #[serde(default)]
    pub(crate) review: bool,
    /// Run everything, and take no result from an earlier assessment.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) no_reuse: bool,
    /// With `deep`, models review the source too, as the repository's configuration allows.
    #[serde(default)]
    pub(crate) profile: Profile,
    /// Names and values by which the assessment can be found.
    #[serde(default)]
    pub(crate) labels: BTreeMap<String, String>,
    /// The digest that a preflight gave. The start is refused if it no longer matches.
    pub(crate) preflight: Option<String>,
    /// Any text of your own. Repeated with it, the request applies once.
    pub(crate) idempotency_key: Option<String>,
}

impl Operation for StartAssessment {
    const NEEDS: Permission = Permission::Start;
    type Answer = Assessment;

    async fn run(self, caller: &Caller) -> Result<Assessment> {
        let key = self.idempotency_key.clone();
        let is_repeat =
            caller.assize.blocking(move |assize| assize.has_started(key.as_deref())).await?;
        if let Some(host) = caller.host.as_ref().filter(|_| !is_repeat) {
            host.check_queue()?;
        }
        let request = Some(digest_of(&self)?);
        let start = Start { request, ..self.resolved(&caller.assize, is_repeat).await? };
        let view = caller.heavy(caller.assize.start(start)).await?;
        caller.hand_over(&view.id);
        Ok(view)
    }
}

impl StartAssessment {
    /// Adds what the host has registered. A repeat is answered even if the repository has been
    /// disabled since.
    pub(super) async fn resolved(self, assize: &Assize, is_repeat: bool) -> Result<Start> {
        if self.baseline.is_some() {
            assize.require(Permission::Risk)?;
        }
        if self.targets.iter().any(|target| Path::new(target).is_absolute()) {
            return Err(Error::invalid("a target is relative to the repository"));
        }
        if self.labels.contains_key(REPOSITORY_LABEL) {
            return Err(Error::invalid(format!(
                "the label `{REPOSITORY_LABEL}` is set by the server"
            )));
        }

        let name = self.repository;
        check_name(&name)?;
        let stored = assize.folded(&name).await?;
        let found = Repository::new(name.clone(), &stored.state)
            .ok_or_else(|| unknown_repository(&name))?;
        if !found.enabled && !is_repeat {
            return Err(Error::new(
                ErrorCode::Conflict,
                format!("repository `{name}` is disabled"),
            ));
        }
        let config = blocking(move || found.config.map(Config::load).transpose()).await?;
        let mut labels = self.labels;
        labels.insert(REPOSITORY_LABEL.into(), name.clone());
        Ok(Start {
            name: Some(name),
            config: config.unwrap_or_default(),
            commit: self.commit,
            base: self.base,
            policies: self.policies,
            targets: self.targets.into_iter().map(PathBuf::from).collect(),
            baseline: self.baseline.map(Baseline::Assessment),
            review: self.review,
            no_reuse: self.no_reuse,
            profile: self.profile,
            labels,
            expected: Expected { preflight: self.preflight, ..Expected::default() },
            key: self.idempotency_key,
            ..Start::new(found.path)
        })
    }
}
