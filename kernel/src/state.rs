//! An assessment as the fold of its events, and the questions that can be asked of it.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::Arc,
};

use rpds::{RedBlackTreeMapSync, VectorSync};

use crate::{
    Acceptance, AttemptId, CandidateId, Cause, Comparison, Contribution, Deadlines, Decided,
    Digest, FileRow, Launch, Lifecycle, Outcome, Plan, Replaced, Report, Role, Time, Trace, Twins,
    agenda::{Agenda, Mark},
    model::{Call, Check, Release},
    units::{Batch, Queue, Spans},
};

/// Cheap to clone: what is large is shared.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    pub revision: u64,
    pub created_at: Time,
    pub deadlines: Deadlines,
    /// With each role's program as the last update left it.
    pub plan: Arc<Plan>,
    pub lifecycle: Lifecycle,
    /// The runner that owns it. 0 before the first.
    pub generation: u32,
    pub attempts: VectorSync<Attempt>,
    /// One for each role of the plan, in its order.
    pub progress: VectorSync<Progress>,
    /// How many candidates the roles have, together.
    pub candidates: usize,
    pub calls: Vec<Call>,
    pub added_tokens: u64,
    /// The model roles that failed in a way that would fail the others too, which therefore wait.
    pub halted_by: BTreeSet<usize>,
    pub comparison: Option<Arc<Comparison>>,
    pub trace: Option<Arc<Trace>>,
    pub twins: Arc<Twins>,
    /// Acceptances of CRITICAL risks that needed, or still need, a second approver.
    pub approvals: BTreeMap<CandidateId, Acceptance>,
    /// Those of its own review, and the acceptances that it has from its repository.
    pub decisions: BTreeMap<CandidateId, Decided>,
    /// The revision of the last change that [steered](crate::Change::steers) it.
    pub(crate) steered_at: u64,
    pub(crate) agenda: Agenda,
    pub(crate) fences: RedBlackTreeMapSync<Digest, AttemptId>,
    /// How many of its entries are no records.
    pub(crate) changes: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Attempt {
    pub id: AttemptId,
    /// An index into the plan's roles.
    pub role: usize,
    pub parent: Option<AttemptId>,
    pub generation: Option<u32>,
    pub fence: Digest,
    /// Empty for the attempt of a role without units, and for the one that gathers them.
    pub units: Spans,
    /// The key of each of those, once it has finished them in a way that may be reused.
    pub keys: Option<Arc<[Digest]>>,
    /// How often they had failed before, since its role was last reopened.
    pub(crate) failures: u32,
    /// `None` unless it ran a command.
    pub launch: Option<Arc<Launch>>,
    pub state: AttemptState,
    pub cause: Option<Cause>,
    pub started_at: Time,
    pub ended_at: Option<Time>,
    pub started_revision: u64,
    /// How many records the assessment had when it started, and when it ended.
    pub(crate) records: Range<u64>,
    /// The latest attempt among its parents that may have saved a record.
    pub(crate) forerunner: Option<AttemptId>,
    /// The revision that ended it, or else the one that started it.
    pub revision: u64,
    /// Its latest submission, admitted or not.
    pub submission: Option<Digest>,
    /// Its worker has said that it stopped for a cancellation.
    pub acknowledged: bool,
    /// The first check that its latest material failed.
    pub refused_by: Option<Check>,
}

impl Attempt {
    pub fn is_running(&self) -> bool {
        self.state == AttemptState::Running
    }

    /// The blob with the result of its units, if it has finished any.
    pub fn output(&self) -> Option<Digest> {
        self.submission.filter(|_| self.state == AttemptState::Completed && !self.units.is_empty())
    }
}

named! {
    /// An attempt is RUNNING, and then once one of the others.
    #[non_exhaustive]
    pub enum AttemptState {
        /// Its fence is valid.
        Running = "RUNNING",
        /// Its contribution was admitted, or its units are done.
        Completed = "COMPLETED",
        /// It ended with no contribution.
        Failed = "FAILED",
        /// It was running when the assessment was canceled.
        Canceled = "CANCELED",
    }
}

/// How far one role has come.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Progress {
    pub latest: Option<AttemptId>,
    /// Failed attempts since it was last reopened, but for those of units.
    pub failures: u32,
    /// `None` for a role without units.
    pub queue: Option<Queue>,
    /// The tool that last gave it a result, or tried to.
    pub launch: Option<Arc<Launch>>,
    pub skipped: bool,
    pub timeout_ms: Option<u64>,
    /// The version of its policy to which an upgrade moved it.
    pub version: Option<u32>,
    /// The same, for a part of a model role.
    pub release: Option<Release>,
    /// The programs that it had before, oldest first.
    pub replaced: Vec<Replaced>,
    pub contribution: Option<Arc<Contribution>>,
    /// The digest of the text beside its contribution.
    pub text: Option<Digest>,
    pub matches: Option<Arc<[Vec<usize>]>>,
    /// The contracts of its candidates, by index.
    pub contracts: Arc<BTreeSet<usize>>,
    pub outcomes: Option<Arc<[Outcome]>>,
}

impl Progress {
    pub fn candidates(&self) -> usize {
        self.contribution.as_ref().map_or(0, |contribution| contribution.candidates.len())
    }

    /// Whether the contracts of all its candidates are resolved.
    pub(crate) fn is_resolved(&self) -> bool {
        self.contribution.is_some() && (self.candidates() == 0 || self.matches.is_some())
    }

    /// Whether it will never be attempted again.
    pub(crate) fn is_settled(&self) -> bool {
        self.contribution.is_some() || self.skipped
    }
}

named! {
    /// Where a role stands.
    #[non_exhaustive]
    pub enum Stage {
        /// A role that it comes after is not done.
        Waiting = "WAITING",
        /// An attempt may start.
        Ready = "READY",
        /// An attempt is running.
        Running = "RUNNING",
        /// It has contributed.
        Completed = "COMPLETED",
        /// It failed with no retry left.
        Failed = "FAILED",
        /// It was given up, as a gap.
        Skipped = "SKIPPED",
    }
}

impl State {
    /// Generations count from 1, so nobody is the owner before the first.
    pub(crate) fn is_owned_by(&self, generation: u32) -> bool {
        generation > 0 && generation == self.generation
    }

    pub fn stage(&self, role: usize) -> Stage {
        let definition = &self.plan.roles[role];
        let progress = &self.progress[role];
        let is_stuck = |queue: &Queue| {
            queue.exhausted(definition).next().is_some() && queue.next(definition).is_none()
        };
        if progress.contribution.is_some() {
            Stage::Completed
        } else if progress.skipped {
            Stage::Skipped
        } else if self.running_in(role).next().is_some() {
            Stage::Running
        } else if progress.failures > definition.retries || progress.queue.iter().any(is_stuck) {
            Stage::Failed
        } else if self.is_free(role) {
            Stage::Ready
        } else {
            Stage::Waiting
        }
    }

    /// Whether nothing holds an unfinished role back, but for its units.
    pub(crate) fn is_free(&self, role: usize) -> bool {
        let definition = &self.plan.roles[role];
        let progress = &self.progress[role];
        let resolved = |id: &String| self.progress_of(id).is_some_and(Progress::is_resolved);
        !progress.is_settled()
            && !self.latest(role).is_some_and(|it| it.is_running() && it.units.is_empty())
            && progress.failures <= definition.retries
            && (definition.model().is_none() || self.halted_by.is_empty())
            // Roles tend to end in order, so the last is the first to say no.
            && definition.after.iter().rev().all(resolved)
    }

    /// What an attempt of a role would get, if one may start.
    pub(crate) fn next_batch(&self, role: usize) -> Option<Batch> {
        let Progress { latest, failures, queue, .. } = &self.progress[role];
        match queue {
            _ if !self.is_free(role) => None,
            Some(queue) => queue.next(&self.plan.roles[role]).filter(|_| queue.is_spared),
            None => Some(Batch { units: Spans::default(), parent: *latest, failures: *failures }),
        }
    }

    /// How often the work of a role's next attempt has failed, since the role was last reopened.
    pub fn failures_before(&self, role: usize) -> u32 {
        self.next_batch(role).map_or(0, |batch| batch.failures)
    }

    /// The failed attempts of an unfinished role that nothing has followed or reopened.
    pub fn setbacks(&self, role: usize) -> impl Iterator<Item = &Attempt> {
        let progress = &self.progress[role];
        let batches = progress.queue.iter().flat_map(Queue::waiting);
        let failed = batches.map(|batch| (batch.parent, batch.failures));
        let failed = failed.chain([(progress.latest, progress.failures)]);
        let counted = failed.filter(|(_, failures)| *failures > 0 && !progress.is_settled());
        let attempts = counted.filter_map(|(id, _)| self.attempts.get(id?.0));
        attempts.filter(|attempt| attempt.state == AttemptState::Failed)
    }

    /// The roles of which an attempt may start, in the plan's order.
    pub fn ready_roles(&self) -> impl Iterator<Item = usize> {
        self.marked(Mark::Ready)
    }

    /// The roles that have failed with no retry left.
    pub fn failed_roles(&self) -> impl Iterator<Item = usize> {
        self.marked(Mark::Failed)
    }

    pub fn progress_of(&self, role: &str) -> Option<&Progress> {
        self.progress.get(self.role_index(role)?)
    }

    pub fn latest(&self, role: usize) -> Option<&Attempt> {
        self.attempts.get(self.progress.get(role)?.latest?.0)
    }

    pub fn running(&self) -> impl Iterator<Item = &Attempt> {
        self.marked(Mark::Running).flat_map(|role| self.running_in(role))
    }

    pub fn running_in(&self, role: usize) -> impl Iterator<Item = &Attempt> {
        let of_units = self.progress[role].queue.iter().flat_map(|queue| &queue.running);
        let of_units = of_units.filter_map(|id| self.attempts.get(id.0));
        let whole = self.latest(role).filter(|attempt| attempt.units.is_empty());
        of_units.chain(whole).filter(|attempt| attempt.is_running())
    }

    /// The local attempts that an interruption or a restore ended, and that nothing has followed.
    pub fn unresumed(&self) -> impl Iterator<Item = &Attempt> {
        let last = self.marked(Mark::SetBack).flat_map(|role| self.setbacks(role));
        let last = last.filter(|attempt| attempt.generation.is_some());
        last.filter(|attempt| matches!(attempt.cause, Some(Cause::Interrupted | Cause::Restored)))
    }

    pub fn attempt_with(&self, fence: &Digest) -> Option<&Attempt> {
        self.attempts.get(self.fences.get(fence)?.0)
    }

    /// The earlier attempts whose records an attempt is given, oldest first. It leaves out those
    /// during which nothing was recorded.
    pub fn forerunners(&self, attempt: &Attempt) -> Vec<&Attempt> {
        let before = |attempt: &Attempt| self.attempts.get(attempt.forerunner?.0);
        let all = std::iter::successors(before(attempt), |it| before(it));
        let mut found: Vec<_> = all.take_while(|it| self.ran_current_program(it)).collect();
        found.reverse();
        found
    }

    pub fn role_of(&self, attempt: &Attempt) -> &Role {
        &self.plan.roles[attempt.role]
    }

    /// How long an attempt of a role may take, with any extension that a resume gave it.
    pub fn timeout_ms(&self, role: usize) -> Option<u64> {
        self.progress[role].timeout_ms.or(self.plan.roles[role].timeout_ms)
    }

    /// The time by which to decide. If the clock has stepped back, it stays at the last deadline
    /// that an entry has seen pass.
    pub fn clock(&self, now: Time) -> Time {
        self.deadlines.passed().map_or(now, |deadline| deadline.max(now))
    }

    /// The frozen report that a built-in role reads, once there is one.
    pub fn report_for<'a>(&'a self, role: &'a Role) -> Option<&'a FileRow> {
        match role.builtin()?.report.as_ref()? {
            Report::Given(row) | Report::Own(row) | Report::InSubject(row) => Some(row),
            Report::FromRole(id) => self.progress_of(id)?.contribution.as_ref()?.report.as_ref(),
        }
    }
}
