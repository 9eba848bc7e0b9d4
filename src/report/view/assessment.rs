//! Where an assessment stands.

use std::collections::BTreeMap;

use assize_kernel::{self as kernel, Context, State, counted, lapsed};
use assize_recovery as recovery;
use assize_store::Reader;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Awaited, Budget, Coverage, Gate, Launch, Program, Scope, Unexamined, Units, Usage,
    unexamined::unexamined, units::seconds_left,
};
use crate::{
    AttemptState, Cause, FindingState, Mode, Result, Stage, Status, Timestamp, Verdict,
    stored::prose::Farewell,
    text::{display_path, time::timestamp},
};

/// With more attempts than this, a view would be mostly of finished units.
const FEW_ATTEMPTS: usize = 200;

/// An assessment, as the fold of its journal.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Assessment {
    /// A UUID.
    pub id: String,
    /// Where it stands.
    pub state: Status,
    /// The number of entries in its journal.
    pub revision: u64,
    /// The digest of the last entry.
    pub head: String,
    /// `None` until it is sealed.
    pub verdict: Option<Verdict>,
    /// Whether cancellation was requested.
    pub cancel_requested: bool,
    /// Whether its runner is gone and left work undone, though it may not be BLOCKED.
    pub interrupted: bool,
    /// Whether it was handed over, and so goes on in another store.
    pub handed_over: bool,
    /// Whether a live runner owns it.
    pub owned: bool,
    /// Whom it waits for, if anybody.
    pub waits_for: Option<Awaited>,
    /// What holds it up: failed roles, lapsed attempts, an open review.
    pub blockers: Vec<String>,
    /// The findings that wait for a risk decision.
    pub under_review: Vec<String>,
    /// The labels that it was started with.
    pub labels: BTreeMap<String, String>,
    /// When it was created.
    #[schemars(with = "String")]
    #[serde(serialize_with = "crate::text::time::write")]
    pub created_at: Timestamp,
    /// What is assessed.
    pub subject: Subject,
    /// How much of a repository it speaks for.
    #[serde(default)]
    pub scope: Scope,
    /// One for each policy and configured role.
    pub coverage: Vec<Coverage>,
    /// The policies that did not apply, each with the reason.
    pub not_applicable: BTreeMap<String, String>,
    /// The kinds of content that it has, and that no check is known to examine.
    pub unexamined: Vec<Unexamined>,
    /// The terms on which findings are let through.
    pub gate: Gate,
    /// How many findings it has.
    pub tally: Tally,
    /// With the deep profile, its tokens.
    pub budget: Option<Budget>,
    /// Every role of the plan, built-in ones too.
    pub roles: Vec<Role>,
    /// One for each role that has a command.
    pub programs: Vec<Program>,
    /// In order of start. With more than 200, it leaves out those that have finished their units.
    pub attempts: Vec<Attempt>,
}

/// The frozen files of an assessment.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Subject {
    /// The name of its folder.
    pub name: String,
    /// How it was chosen.
    pub mode: Mode,
    /// The digest of its manifest. The same files give the same digest anywhere.
    pub digest: String,
    /// How many files it has.
    pub files: u64,
    /// The frozen commit, or a work tree's `HEAD`.
    pub commit: Option<String>,
    /// Whether a work tree's files differed from `HEAD`.
    pub dirty: bool,
    /// In change mode, the base commit.
    pub base: Option<String>,
    /// In change mode, the digest of the list of changed files.
    pub diff: Option<String>,
    /// The paths that policies were limited to.
    pub targets: Vec<String>,
    /// Globs of the files that were hidden from policies.
    pub exclude: Vec<String>,
}

/// Findings, counted by what became of them.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Tally {
    /// Validated, and blocking.
    pub blocking: usize,
    /// Validated, but let through.
    pub waived: usize,
    /// Neither proved nor disproved.
    pub unresolved: usize,
    /// Disproved.
    pub rejected: usize,
    /// Not yet judged, or not yet compared with the baseline.
    pub pending: usize,
}

/// One role of the plan.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Role {
    /// Its name.
    pub id: String,
    /// Where it stands.
    pub state: Stage,
    /// Whether it is part of a built-in policy.
    pub builtin: bool,
    /// Whether an outside worker must claim it.
    pub outside: bool,
    /// How far its work has come.
    #[serde(default)]
    pub units: Units,
    /// While it is running, an estimate from the units that are done.
    pub seconds_left: Option<u64>,
}

/// One run of a role.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Attempt {
    /// Unique within the assessment.
    pub id: String,
    /// Its role.
    pub role: String,
    /// Where it stands in the journal.
    pub state: AttemptState,
    /// The failed attempt that it retries.
    pub parent: Option<String>,
    /// Why it failed. On a running attempt, why it is about to be recorded as failed.
    pub cause: Option<Cause>,
    /// What was said of its failure.
    pub reason: Option<String>,
    /// If it failed, the end of its standard error, without the secrets that were found in it.
    /// Only those who may disclose get it.
    pub stderr: Option<String>,
    /// If it ran a command, what that was and how it was confined.
    pub launch: Option<Launch>,
    /// What its calls of a model cost, if it made any.
    pub usage: Option<Usage>,
    /// When it started.
    #[schemars(with = "String")]
    #[serde(serialize_with = "crate::text::time::write")]
    pub started_at: Timestamp,
    /// When it ended. If it was interrupted or its lease ran out, that is its last sign of life.
    #[schemars(with = "Option<String>")]
    #[serde(serialize_with = "crate::text::time::write_optional")]
    pub ended_at: Option<Timestamp>,
}

impl Assessment {
    pub(crate) fn new(
        reader: &Reader,
        loaded: &recovery::Assessment,
        context: &Context,
    ) -> Result<Self> {
        let state = &loaded.state;
        let plan = &loaded.state.plan;
        let is_few = state.attempts.len() <= FEW_ATTEMPTS;
        let shown = state.attempts.iter().filter(|it| is_few || it.output().is_none());
        let attempts = shown.map(|it| Ok((it.id, Attempt::new(reader, loaded, it)?)));
        let mut attempts = attempts.collect::<Result<BTreeMap<_, _>>>()?;
        let mut stuck: Vec<_> = state.failed_roles().flat_map(|it| state.setbacks(it)).collect();
        for (attempt, cause) in lapsed(state, context) {
            attempts.entry(attempt.id).and_modify(|view| view.cause = Some(cause));
            stuck.push(attempt);
        }

        let open = state.is_open();
        // With a retry left it is not BLOCKED, but with no runner nothing will retry it.
        if !context.owner_alive {
            stuck.extend(state.unresumed().filter(|it| state.stage(it.role) == Stage::Ready));
        }
        let stuck = stuck.iter().filter(|_| open).filter_map(|it| attempts.get(&it.id));
        let mut blockers: Vec<_> = stuck.map(Attempt::failure).collect();
        let mut under_review = Vec::new();
        if open && state.is_in_review() {
            under_review
                .extend(state.under_review(context.now).map(|finding| finding.id.to_string()));
            blockers.push(format!(
                "the risk review has {} to decide",
                counted(under_review.len(), "finding")
            ));
        }
        if state.is_handed_over() {
            blockers.push("it goes on in the store that imports its transfer file".into());
        }

        let roles = plan.roles.iter().enumerate().map(|(index, role)| Role {
            id: role.id.clone(),
            state: state.stage(index),
            builtin: role.builtin().is_some(),
            outside: !role.is_local(),
            units: Units::new(state, index),
            seconds_left: seconds_left(state, index),
        });
        let coverage = plan.obligations.iter().map(|owed| Coverage::new(reader, loaded, owed));
        Ok(Self {
            id: loaded.id.clone(),
            state: state.status(),
            revision: state.revision,
            head: loaded.head.digest.to_string(),
            verdict: state.seal().map(|seal| seal.verdict),
            cancel_requested: state.is_cancel_requested(),
            interrupted: state.is_interrupted(context),
            handed_over: state.is_handed_over(),
            owned: context.owner_alive,
            waits_for: Awaited::by(state, context),
            blockers,
            under_review,
            labels: plan.labels.clone(),
            created_at: timestamp(state.created_at),
            subject: Subject::new(plan),
            scope: Scope::new(plan),
            coverage: coverage.collect::<Result<_>>()?,
            not_applicable: plan.left_out.clone(),
            unexamined: unexamined(state),
            gate: Gate::new(state, context.now),
            tally: Tally::new(state, context.now),
            budget: Budget::new(state),
            roles: roles.collect(),
            programs: Program::all(state),
            attempts: attempts.into_values().collect(),
        })
    }
}

impl Subject {
    pub(super) fn new(plan: &kernel::Plan) -> Self {
        let subject = &plan.subject;
        Self {
            name: subject.name.clone(),
            mode: subject.mode,
            digest: subject.digest.to_string(),
            files: subject.files,
            commit: subject.commit.clone(),
            dirty: subject.dirty,
            base: subject.base.as_ref().map(|base| base.commit.clone()),
            diff: subject.base.as_ref().map(|base| base.diff.to_string()),
            targets: plan.targets.iter().map(|path| display_path(path)).collect(),
            exclude: plan.exclude.clone(),
        }
    }
}

impl Tally {
    pub(crate) fn total(self) -> usize {
        self.blocking + self.waived + self.unresolved + self.rejected + self.pending
    }

    fn new(state: &State, now: kernel::Time) -> Self {
        let gate = state.gate(now);
        let mut tally = Self::default();
        for finding in state.findings() {
            *match finding.state() {
                FindingState::Validated if gate.blocks(&finding) => &mut tally.blocking,
                FindingState::Validated if !gate.awaits_comparison(&finding) => &mut tally.waived,
                FindingState::Rejected => &mut tally.rejected,
                FindingState::Unresolved => &mut tally.unresolved,
                _ => &mut tally.pending,
            } += 1;
        }
        tally
    }
}

impl Attempt {
    fn new(
        reader: &Reader,
        loaded: &recovery::Assessment,
        attempt: &kernel::Attempt,
    ) -> Result<Self> {
        let text = match attempt.state {
            AttemptState::Failed => recovery::body(reader, &loaded.id, attempt.revision)?,
            _ => None,
        };
        let Farewell { reason, stderr } = Farewell::decode(&text.unwrap_or_default());
        let given = |text: String| (!text.is_empty()).then_some(text);
        Ok(Self {
            id: attempt.id.to_string(),
            role: loaded.state.role_of(attempt).id.clone(),
            state: attempt.state,
            parent: attempt.parent.map(|parent| parent.to_string()),
            cause: attempt.cause,
            reason: given(reason),
            stderr: given(stderr),
            launch: Launch::of(attempt.launch.as_deref()),
            usage: Usage::new(&loaded.state, attempt.id),
            started_at: timestamp(attempt.started_at),
            ended_at: attempt.ended_at.map(timestamp),
        })
    }

    fn failure(&self) -> String {
        let cause = self.cause.map_or("", Cause::name);
        let reason = self.reason.as_ref().map_or(String::new(), |reason| format!(": {reason}"));
        format!("attempt {} of role `{}` failed ({cause}){reason}", self.id, self.role)
    }
}
