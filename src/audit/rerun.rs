//! Running each role of an assessment again, from the auditor's own files.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use assize_kernel::{Builtin, Contribution, FileRow, Report, Role, Worker};
use assize_recovery::Assessment;

use super::{Original, bench::Bench, compare};
use crate::{
    Error, ErrorCode, Rerun, RerunResult, Result,
    roles::{Environment, builtin},
    stored::prose::Submission,
    system::patience::Stop,
    text::display_path,
};

pub(super) struct Rig {
    pub(super) bench: Bench,
    pub(super) environment: Arc<Environment>,
    /// The roles of the auditor's configuration. No other command is run.
    pub(super) own: Vec<Role>,
    pub(super) stop: Stop,
}

/// Why there is no second result to compare.
pub(super) enum NoResult {
    NotRerun(String),
    Failed(String),
}

/// The assessment as the reruns see it, and what they have given so far.
pub(super) struct Course<'a> {
    pub(super) original: &'a Original,
    /// It has the bench's files, and the reports that were printed again.
    pub(super) assessment: Assessment,
    reruns: BTreeMap<usize, Rerun>,
    /// What each role said of its candidates, in the journal's order, as far as that is known.
    pub(super) claims: BTreeMap<usize, Vec<String>>,
    /// The roles whose report in `assessment` is the second one.
    printed_again: BTreeSet<usize>,
    /// For each command that was run, how its tool has changed.
    pub(super) tools: BTreeMap<usize, Option<String>>,
}

impl Rig {
    pub(super) async fn rerun(&self, original: &Original) -> Result<Vec<Rerun>> {
        let state = &original.assessment.state;
        let mut course = Course::new(original, &self.bench);
        // A role ends after every role whose work it takes.
        let mut order: Vec<_> = (0..state.progress.len()).collect();
        order.sort_by_key(|&index| state.latest(index).map(|attempt| attempt.revision));
        for index in order {
            let Some(first) = &state.progress[index].contribution else { continue };
            let again = match &state.plan.roles[index].worker {
                Worker::Builtin(builtin) => self.policy(&course, index, builtin).await,
                Worker::Command { .. } => self.command(&mut course, index).await,
                Worker::Outside { .. } => Err(not_rerun("an outside worker did it")),
                Worker::Model(_) => Err(not_rerun("a model did it")),
            };
            if let Some(why) = self.stop.reason() {
                return Err(Error::new(ErrorCode::Canceled, why));
            }
            course.add(index, first, again);
        }
        Ok(course.reruns.into_values().collect())
    }

    async fn policy(
        &self,
        course: &Course<'_>,
        index: usize,
        builtin: &Builtin,
    ) -> Result<Submission, NoResult> {
        let state = &course.assessment.state;
        let version = state.version_of(index).unwrap_or_default();
        if assize_analysis::policy(&builtin.policy).is_none_or(|policy| policy.version != version) {
            return Err(not_rerun(format!(
                "this build does not have version {version} of its policy"
            )));
        }
        let is_reproduced = |id: &String| {
            let rerun = state.role_index(id).and_then(|it| course.reruns.get(&it));
            rerun.is_some_and(|rerun| rerun.result == RerunResult::Reproduced)
        };
        match (&builtin.validates, &builtin.report) {
            (Some(finder), _) if !is_reproduced(finder) => {
                return Err(not_rerun(format!(
                    "it validates `{finder}`, which was not reproduced"
                )));
            }
            (None, Some(Report::Given(_))) => return Err(not_rerun("it reads a given report")),
            (None, Some(Report::FromRole(id))) if !course.was_printed_again(id) => {
                return Err(not_rerun(format!(
                    "it reads the report of `{id}`, which was not made again"
                )));
            }
            (None, Some(Report::Own(row) | Report::InSubject(row))) => self.check_report(row)?,
            _ => {}
        }
        let assessment = course.assessment.clone();
        let derived =
            self.bench.store.blocking(move |store| builtin::again(store, &assessment, index));
        derived.await.map_err(|error| NoResult::Failed(error.to_string()))
    }

    /// Whether the report that the plan calls the subject's own is that.
    fn check_report(&self, planned: &FileRow) -> Result<(), NoResult> {
        let path = display_path(&planned.path);
        match self.bench.reports.get(&planned.path) {
            Some(own) if own.digest == planned.digest => Ok(()),
            Some(own) if own.has_absolute_paths => {
                Err(not_rerun("its report names folders of the host that was assessed"))
            }
            Some(_) => Err(NoResult::Failed(format!("what it read is not the subject's {path}"))),
            None => Err(not_rerun(format!("it needs {path} from the subject's folder"))),
        }
    }
}

impl<'a> Course<'a> {
    fn new(original: &'a Original, bench: &Bench) -> Self {
        let mut assessment = original.assessment.clone();
        Arc::make_mut(&mut assessment.state.plan).subject = bench.subject.clone();
        let roles = 0..assessment.state.progress.len();
        let claims =
            roles.filter_map(|role| Some((role, original.text_of(role)?.claims))).collect();
        Self {
            original,
            assessment,
            reruns: BTreeMap::new(),
            claims,
            printed_again: BTreeSet::new(),
            tools: BTreeMap::new(),
        }
    }

    fn was_printed_again(&self, id: &str) -> bool {
        let index = self.assessment.state.role_index(id);
        index.is_some_and(|index| self.printed_again.contains(&index))
    }

    fn add(&mut self, index: usize, first: &Contribution, again: Result<Submission, NoResult>) {
        let role = &self.original.assessment.state.plan.roles[index];
        let (result, reason) = match again {
            Err(NoResult::NotRerun(why)) => (RerunResult::NotRerun, Some(why)),
            Err(NoResult::Failed(why)) => (RerunResult::Differs, Some(format!("it fails: {why}"))),
            Ok(again) => {
                let text = self.original.text_of(index);
                let difference = compare::difference(role, first, text.as_ref(), &again);
                let is_new_report = again.contribution.report != first.report;
                self.take(index, first, again);
                match difference {
                    Some(difference) => (RerunResult::Differs, Some(difference)),
                    // Its reader will tell whether the findings in it are the same.
                    None if is_new_report => (RerunResult::NotRerun, Some(UNREAD.into())),
                    None => (RerunResult::Reproduced, None),
                }
            }
        };
        self.set(index, result, reason.clone());

        let report =
            role.builtin().filter(|it| it.validates.is_none()).and_then(|it| it.report.as_ref());
        if let Some(Report::FromRole(id)) = report.filter(|_| result != RerunResult::NotRerun)
            && let Some(printer) = self.assessment.state.role_index(id)
            && self.reruns.get(&printer).is_some_and(|it| it.result == RerunResult::NotRerun)
        {
            self.set(printer, result, reason);
        }
    }

    /// Keeps what later roles need of a second result.
    fn take(&mut self, index: usize, first: &Contribution, again: Submission) {
        let Submission { contribution, prose, .. } = again;
        let fingerprints = contribution.candidates.iter().map(|candidate| candidate.fingerprint);
        let claims: BTreeMap<_, _> = fingerprints.zip(prose.claims).collect();
        let in_order = first.candidates.iter().map(|it| claims.get(&it.fingerprint).cloned());
        if let Some(claims) = in_order.collect() {
            self.claims.insert(index, claims);
        }
        if contribution.report.is_some() {
            self.printed_again.insert(index);
            self.assessment.state.progress[index].contribution = Some(contribution.into());
        }
    }

    fn set(&mut self, index: usize, result: RerunResult, mut reason: Option<String>) {
        if let (RerunResult::Differs, Some(reason), Some(Some(change))) =
            (result, &mut reason, self.tools.get(&index))
        {
            *reason += &format!("; {change}");
        }
        let role = self.assessment.state.plan.roles[index].id.clone();
        self.reruns.insert(index, Rerun { role, result, reason });
    }
}

const UNREAD: &str =
    "it printed another report, which this build cannot read as the first was read";

pub(super) fn not_rerun(why: impl Into<String>) -> NoResult {
    NoResult::NotRerun(why.into())
}
