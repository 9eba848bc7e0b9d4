//! Beginning an assessment: of any folder for the host, and of a registered one for anybody else.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use assize_governance::{
    check_name,
    repository::{Place, Repository},
};
use assize_kernel::Digest;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Assessment, Assize, Baseline, Config, Error, ErrorCode, Expected, Guard, Permission, Profile,
    Result, Run, Start,
    handle::digest_of,
    ops::{Operation, caller::Caller},
    plan::Received,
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
        let receipt = assize.begin(self.start).await?.receipt;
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
    /// Assess this git revision. The default is the files on disk, or the tip of the repository's
    /// own branch if it is fetched.
    pub(crate) commit: Option<String>,
    /// Assess a change: compare the subject with this git revision.
    pub(crate) base: Option<String>,
    /// Ids from the catalog. If empty, the configuration's, or else all that apply.
    #[serde(default)]
    pub(crate) policies: Vec<String>,
    /// The files or folders that policies see, relative to the repository. If empty, all.
    #[serde(default)]
    pub(crate) targets: Vec<String>,
    /// A sealed assessment of the same repository, `latest`, or `base`, whose findings do not block.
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
        let request = digest_of(&self)?;
        self.begin(caller, request, None).await
    }
}

/// What a request by a repository's name is for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Intent {
    Preflight,
    Start,
    /// Its key has started an assessment. It is answered even if the repository has been disabled
    /// since, and nothing is fetched for it.
    Repeat,
    /// A start of the tip of the repository's own branch, whatever is on disk.
    WholeRun,
}

impl StartAssessment {
    /// A key remembers `request`. The work, that on a base too, is left to the host.
    pub(crate) async fn begin(
        self,
        caller: &Caller,
        request: Digest,
        upload: Option<Received>,
    ) -> Result<Assessment> {
        let key = self.idempotency_key.clone();
        let is_repeat =
            caller.assize.blocking(move |assize| assize.has_started(key.as_deref())).await?;
        if let Some(host) = caller.host.as_ref().filter(|_| !is_repeat) {
            host.check_queue()?;
        }
        let intent = if is_repeat { Intent::Repeat } else { Intent::Start };
        let start = self.resolved(&caller.assize, intent, upload).await?;
        let start = Start { request: Some(request), ..start };
        let id = caller.heavy(caller.assize.begin(start)).await?.receipt.assessment.id.clone();
        caller.hand_over(&id);
        caller.assize.standing(&id).await
    }

    /// Adds what the host has registered.
    pub(crate) async fn resolved(
        self,
        assize: &Assize,
        intent: Intent,
        upload: Option<Received>,
    ) -> Result<Start> {
        let baseline = self.baseline.map(|word| match &*word {
            "base" => Baseline::Base,
            _ => Baseline::Assessment(word),
        });
        // An upload's base is its client's word, as its subject is. So a CI job needs no `risk`.
        if baseline.as_ref().is_some_and(|it| upload.is_none() || *it != Baseline::Base) {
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
        let place = assize.registered_place(&name, intent).await?;
        let mut labels = self.labels;
        labels.insert(REPOSITORY_LABEL.into(), name.clone());
        let start = Start {
            name: Some(name.clone()),
            commit: self.commit,
            base: self.base,
            policies: self.policies,
            targets: self.targets.into_iter().map(PathBuf::from).collect(),
            baseline,
            upload: upload.map(Arc::new),
            review: self.review,
            no_reuse: self.no_reuse,
            profile: self.profile,
            labels,
            key: self.idempotency_key,
            must_be_whole: intent == Intent::WholeRun,
            ..Start::new(&place.path)
        };
        let counts = matches!(intent, Intent::Start | Intent::WholeRun) && start.is_plain(&place);
        // Whatever the caller expects, it is no reason for a failed fetch or a broken configuration.
        let expected = Expected { preflight: self.preflight, ..Expected::default() };
        let start = Start { expected, ..start };
        let placed = blocking(move || at_place(start, &place, intent)).await;
        if let Some(error) = placed.as_ref().err().filter(|_| counts) {
            assize.note_refusal(&name, error).await;
        }
        placed
    }
}

impl Assize {
    /// Refuses a repository that is not registered, or that is disabled.
    pub(crate) async fn registered_place(&self, name: &str, intent: Intent) -> Result<Place> {
        check_name(name)?;
        let repository = &self.folded::<Repository>(name).await?.state;
        let place = repository.place.clone().ok_or_else(|| unknown_repository(name))?;
        if !repository.enabled && intent != Intent::Repeat {
            let why = format!("repository `{name}` is disabled");
            return Err(Error::new(ErrorCode::Conflict, why));
        }
        Ok(place)
    }
}

/// Gives a start its repository's configuration, and the revisions that it means there. It blocks.
fn at_place(mut start: Start, place: &Place, intent: Intent) -> Result<Start> {
    start.config = place.config.as_ref().map(Config::load).transpose()?.unwrap_or_default();
    if start.upload.is_some() {
        return Ok(start);
    }
    let branch = place.branch.as_deref();
    if let Some(branch) = branch.filter(|_| place.fetch) {
        if intent != Intent::Repeat {
            assize_analysis::fetch(&start.path, branch)?;
            start.is_fetched = true;
        }
        // A fetch moves no local branch, so a name means the remote's branch if that has one.
        for revision in [&mut start.commit, &mut start.base].into_iter().flatten() {
            if let Some(tip) = assize_analysis::tip(&start.path, Some(revision), true)? {
                *revision = tip.reference;
            }
        }
    }
    if start.commit.is_none() && (place.fetch || intent == Intent::WholeRun) {
        let tip = assize_analysis::tip(&start.path, branch, place.fetch)?;
        // With no branch at all, as in a folder that is not in git, the files on disk are all there is.
        let is_in_git = assize_analysis::tip(&start.path, None, false)?.is_some();
        if let Some(branch) = branch.filter(|_| tip.is_none() && (is_in_git || place.fetch)) {
            let why = format!("{} has no branch `{branch}` with that folder", place.path);
            return Err(Error::new(ErrorCode::NotFound, why));
        }
        start.is_at_tip = tip.is_some();
        start.commit = tip.map(|tip| tip.reference);
    }
    Ok(start)
}
