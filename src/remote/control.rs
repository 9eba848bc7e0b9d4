//! Requests that start, resume, cancel and decide. None waits for work to be done.

use std::{borrow::Cow, collections::BTreeMap, path::Path, time::Duration};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use super::{Caller, Operation};
use crate::{
    Assessment, Baseline, Decision, Error, ErrorCode, Guard, Permission, Preflight, Profile,
    Result, Resume, Start, Status, parse,
    service::{REPOSITORY_LABEL, digest_of},
};

/// How long a cancellation is waited for, before its caller is left to poll.
const CANCEL_WAIT: Duration = Duration::from_secs(2);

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

impl StartAssessment {
    /// A repeat is answered even if the repository has been disabled since.
    async fn resolved(self, caller: &Caller, is_repeat: bool) -> Result<Start> {
        if self.baseline.is_some() {
            caller.assize.require(Permission::Risk)?;
        }
        if self.targets.iter().any(|target| Path::new(target).is_absolute()) {
            return Err(Error::invalid("a target is relative to the repository"));
        }
        if self.labels.contains_key(REPOSITORY_LABEL) {
            return Err(Error::invalid(format!(
                "the label `{REPOSITORY_LABEL}` is set by the server"
            )));
        }
        let mut start = caller
            .assize
            .blocking(move |assize| assize.registered(&self.repository, is_repeat))
            .await?;
        (start.commit, start.base, start.review) = (self.commit, self.base, self.review);
        (start.policies, start.key) = (self.policies, self.idempotency_key);
        start.targets = self.targets.into_iter().map(Into::into).collect();
        start.baseline = self.baseline.map(Baseline::Assessment);
        (start.profile, start.expected.preflight) = (self.profile, self.preflight);
        start.labels.extend(self.labels);
        Ok(start)
    }
}

impl Operation for StartAssessment {
    const NEEDS: Permission = Permission::Start;
    type Output = Assessment;

    async fn run(self, caller: &Caller) -> Result<Assessment> {
        let (request, key) = (digest_of(&self)?, self.idempotency_key.clone());
        let is_repeat = caller.assize.blocking(move |it| it.has_started(key.as_deref())).await?;
        if !is_repeat {
            caller.host.check_queue()?;
        }
        let mut start = self.resolved(caller, is_repeat).await?;
        start.request = Some(request);
        Ok(caller.handed(caller.host.heavy(caller.assize.start(start)).await?))
    }
}

/// A start with no baseline, since that lets findings through, which is a person's decision.
#[derive(Deserialize)]
pub(crate) struct StartForAgent(StartAssessment);

impl JsonSchema for StartForAgent {
    fn schema_name() -> Cow<'static, str> {
        StartAssessment::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = StartAssessment::json_schema(generator);
        if let Some(members) = schema.get_mut("properties").and_then(|it| it.as_object_mut()) {
            members.remove("baseline");
        }
        schema
    }
}

impl Operation for StartForAgent {
    const NEEDS: Permission = Permission::Start;
    type Output = Assessment;

    async fn run(self, caller: &Caller) -> Result<Assessment> {
        if self.0.baseline.is_some() {
            return Err(Error::invalid("a baseline is a risk decision, so no tool takes one"));
        }
        self.0.run(caller).await
    }
}

/// Says what a start with these options would run, or why it cannot. It stores nothing.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct RunPreflight(pub(crate) StartAssessment);

impl Operation for RunPreflight {
    const NEEDS: Permission = Permission::Start;
    type Output = Preflight;

    async fn run(self, caller: &Caller) -> Result<Preflight> {
        let start = self.0.resolved(caller, false).await?;
        caller.host.heavy(caller.assize.preflight(start)).await
    }
}

/// Reopens the roles that failed or were interrupted, and keeps all finished work.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ResumeAssessment {
    /// The assessment's id.
    pub(crate) id: String,
    /// Take over from a live or stalled runner too, and fail every running attempt.
    #[serde(default)]
    pub(crate) force: bool,
    /// Roles to give up. Each becomes a gap, so the verdict cannot be SATISFIED.
    #[serde(default)]
    pub(crate) skip: Vec<String>,
    /// New timeouts for roles, such as `{"scan": "4h"}`.
    #[serde(default)]
    pub(crate) timeouts: BTreeMap<String, String>,
    /// Tokens to add to a deep assessment's budget. It needs the permission `admin` too.
    #[serde(default)]
    pub(crate) add_tokens: u64,
    /// Why, for the journal.
    pub(crate) reason: Option<String>,
    /// Refuse unless the assessment is at this revision.
    pub(crate) expect_revision: Option<u64>,
    /// Any text of your own. Repeated with it, the request applies once.
    pub(crate) idempotency_key: Option<String>,
}

impl Operation for ResumeAssessment {
    const NEEDS: Permission = Permission::Resume;
    type Output = Assessment;

    async fn run(self, caller: &Caller) -> Result<Assessment> {
        let timeouts =
            self.timeouts.into_iter().map(|(role, time)| Ok((role, parse::duration(&time)?)));
        let timeouts = timeouts.collect::<Result<_>>()?;
        let Self { force, skip, add_tokens, reason, .. } = self;
        // Over MCP the caller is an agent, which must not raise the operator's ceiling.
        if add_tokens > 0 && !(caller.discloses && caller.assize.may(Permission::Admin)) {
            return Err(Error::new(ErrorCode::Unauthorized, "only an operator adds to a budget"));
        }
        let resume = Resume { force, skip, timeouts, add_tokens, reason };
        let guard = Guard { key: self.idempotency_key, expect_revision: self.expect_revision };
        Ok(caller.handed(caller.assize.resume(&self.id, resume, None, guard).await?))
    }
}

/// Stops an assessment for good. It has no verdict, and is CANCELED once its workers have stopped.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct CancelAssessment {
    /// The assessment's id.
    id: String,
    /// Why, for the journal.
    reason: Option<String>,
    /// Refuse unless the assessment is at this revision.
    expect_revision: Option<u64>,
    /// Any text of your own. Repeated with it, the request applies once.
    idempotency_key: Option<String>,
}

impl Operation for CancelAssessment {
    const NEEDS: Permission = Permission::Cancel;
    type Output = Assessment;

    async fn run(self, caller: &Caller) -> Result<Assessment> {
        let guard = Guard { key: self.idempotency_key, expect_revision: self.expect_revision };
        let id = caller.assize.request_cancel(&self.id, self.reason, guard).await?;
        let (mut follower, until) =
            (caller.host.follow(&id), tokio::time::Instant::now() + CANCEL_WAIT);
        caller.host.hand(&id);
        loop {
            let view = caller.assize.status(&id).await?;
            if view.state == Status::Canceled
                || tokio::time::timeout_at(until, follower.grown()).await.is_err()
            {
                return Ok(view);
            }
        }
    }
}

/// Accepts or denies a finding that waits in a risk review. The last decision seals.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct DecideRisk {
    /// The assessment's id.
    pub(crate) id: String,
    /// The finding's id, such as `c1.3`.
    pub(crate) finding: String,
    pub(crate) decision: Choice,
    /// Why, for the journal.
    pub(crate) reason: String,
    /// When an acceptance ends: a time such as `7d`, a date (UTC) or an instant.
    pub(crate) expires: Option<String>,
    /// What limits an accepted risk meanwhile.
    #[serde(default)]
    pub(crate) controls: Vec<String>,
    /// Refuse unless the assessment is at this revision.
    pub(crate) expect_revision: Option<u64>,
    /// Any text of your own. Repeated with it, the request applies once.
    pub(crate) idempotency_key: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Choice {
    Accept,
    Deny,
}

impl Operation for DecideRisk {
    const NEEDS: Permission = Permission::Risk;
    type Output = Assessment;

    async fn run(self, caller: &Caller) -> Result<Assessment> {
        let decision = match (self.decision, self.expires) {
            (Choice::Deny, _) => Decision::deny(self.reason),
            (Choice::Accept, Some(end)) => {
                Decision::accept(self.reason, end.parse()?, self.controls)
            }
            (Choice::Accept, None) => return Err(Error::invalid("an acceptance needs an expiry")),
        };
        let guard = Guard { key: self.idempotency_key, expect_revision: self.expect_revision };
        caller.assize.decide_risk(&self.id, &self.finding, decision, guard).await
    }
}

impl Caller {
    /// Leaves the work to the host.
    fn handed(&self, view: Assessment) -> Assessment {
        self.host.hand(&view.id);
        view
    }
}
