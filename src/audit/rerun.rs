//! Running each role of an assessment again, from the auditor's own files.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use assize_kernel::{
    Builtin, Cause, Contribution, FileRow, Finding, Launch, Report, Role, State, Worker,
};
use assize_recovery::{Assessment, remove_copy};
use serde_json::{Value, json, value::RawValue};

use super::{Original, bench::Bench, compare};
use crate::{
    Assize, Error, ErrorCode, Receipt, Rerun, RerunResult, Result,
    roles::{
        Environment, Failure, builtin,
        command::{
            child::{self, Exited},
            job::Site,
            line::{Call, Desk, Request},
            result::Reading,
        },
        worker::{Task, new_fence, write_copy},
    },
    stored::{program::program_digest, prose::Submission},
    system::{names_of, patience::Stop},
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
enum NoResult {
    NotRerun(String),
    Failed(String),
}

/// The assessment as the reruns see it, and what they have given so far.
struct Course<'a> {
    original: &'a Original,
    /// It has the bench's files, and the reports that were printed again.
    assessment: Assessment,
    reruns: BTreeMap<usize, Rerun>,
    /// What each role said of its candidates, in the journal's order, as far as that is known.
    claims: BTreeMap<usize, Vec<String>>,
    /// The roles whose report in `assessment` is the second one.
    printed_again: BTreeSet<usize>,
    /// For each command that was run, how its tool has changed.
    tools: BTreeMap<usize, Option<String>>,
}

/// One more attempt of the role at `index`, as the auditor's `role` has it.
struct Again<'a> {
    assessment: &'a Assessment,
    index: usize,
    role: &'a Role,
    desk: &'a Notebook,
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
                Worker::Command { .. } => self.command(&mut course, index).await?,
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

    async fn command(
        &self,
        course: &mut Course<'_>,
        index: usize,
    ) -> Result<Result<Submission, NoResult>> {
        let state = &course.original.assessment.state;
        let planned = &state.plan.roles[index];
        let role = match self.own_role(planned) {
            Ok(role) => role,
            Err(why) => return Ok(Err(why)),
        };
        if let Some(finder) = unseen_by(state, index) {
            let why = format!("it was not given the candidates of `{finder}`, which it validates");
            return Ok(Err(not_rerun(why)));
        }
        let Some(mut task) = course.task(index)? else {
            return Ok(Err(not_rerun("the claims that it was given are not here")));
        };
        let mut stderr = String::new();
        let stopped = async { Failure::new(Cause::Interrupted, self.stop.requested().await) };
        let launch =
            match self.environment.launch(&self.bench.store, role, &mut stderr, stopped).await {
                Ok(launch) => launch,
                Err(failure) => return Ok(Err(not_rerun(failure.reason))),
            };
        let before = state.latest(index).and_then(|attempt| attempt.launch.as_deref());
        course.tools.insert(index, before.and_then(|before| tool_change(before, &launch)));

        // It gets as many attempts as it had, each with the records of those before.
        let mut left = state.attempts.iter().filter(|it| it.role == index).count();
        let Failure { cause, reason } = loop {
            let desk = Notebook::default();
            let attempt = Again { assessment: &course.assessment, index, role, desk: &desk };
            let failure = match self.run(attempt, task.clone(), launch.clone(), &mut stderr).await {
                Ok(submission) => return Ok(Ok(submission)),
                Err(failure) => failure,
            };
            let records = desk.records.into_inner().unwrap_or_else(PoisonError::into_inner);
            left = left.saturating_sub(1);
            if left == 0 || failure.cause == Cause::Interrupted {
                break failure;
            }
            task.records.extend(records);
        };
        let last = stderr.lines().next_back().map(|line| format!(" ({line})")).unwrap_or_default();
        Ok(Err(match cause {
            // This host may only be slower.
            Cause::Timeout => not_rerun(reason),
            _ => NoResult::Failed(format!("{reason}{last}")),
        }))
    }

    /// The auditor's role that has the same program, if it may be run.
    fn own_role(&self, planned: &Role) -> Result<&Role, NoResult> {
        let own = self.own.iter().find(|role| role.id == planned.id);
        let own = own.ok_or_else(|| not_rerun("no configuration was given that has it"))?;
        if planned.program.is_none() || program_digest(own) != program_digest(planned) {
            Err(not_rerun("its program is not the configuration's"))
        } else if own.mission.is_some() {
            Err(not_rerun("it has a mission, whose effects must not be repeated"))
        } else if own.program.as_ref().is_some_and(|it| it.unconfined)
            && self.environment.confines()
        {
            Err(not_rerun("it has `sandbox = false`, and a rerun is confined"))
        } else if let Some(path) = &self.bench.lacking {
            Err(not_rerun(format!(
                "the store does not have {path}, so it needs the subject's folder"
            )))
        } else {
            Ok(own)
        }
    }

    async fn run(
        &self,
        Again { assessment, index, role, desk }: Again<'_>,
        mut task: Task,
        launch: Launch,
        stderr: &mut String,
    ) -> Result<Submission, Failure> {
        let private = self.bench.scratch.path().join("attempt");
        let copy = private.join("subject");
        task.subject_dir = Some(copy.clone());
        let own = Arc::new((assessment.clone(), role.clone()));
        let environment = self.environment.clone();
        let shared = own.clone();
        let fence = task.fence.clone();
        let prepare = move |store: &Assize| {
            let (assessment, role) = &*shared;
            let _ = remove_copy(&private);
            write_copy(store, assessment, role, &copy, || true)?;
            let site = Site { fence: &fence, copy: &copy, private: &private };
            let job = environment
                .job(role, role.argv().unwrap_or_default(), &site, &|it| store.blob(it))?;
            Ok((job, Reading::new(store, assessment, role, names_of(&copy))?))
        };
        let (job, reading) = self.bench.store.blocking(prepare).await?;

        let timeout = role.timeout_ms.zip(assessment.state.timeout_ms(index));
        let timeout =
            timeout.map_or(Duration::MAX, |(own, had)| Duration::from_millis(own.max(had)));
        let stop = async {
            tokio::select! {
                why = self.stop.requested() => Failure::new(Cause::Interrupted, why),
                () = tokio::time::sleep(timeout) => Failure::new(Cause::Timeout, "it ran past its timeout"),
            }
        };
        let exited =
            child::run(job, reading.watch(&task), desk, async |_| Ok(()), stderr, stop).await;
        let submitted = desk.submitted.lock().unwrap_or_else(PoisonError::into_inner).take();
        let exited = match submitted {
            Some(output) => Exited { code: 0, output, log: vec![] },
            None => exited?,
        };
        let read = move |store: &Assize| {
            let (assessment, role) = &*own;
            Ok(reading.read(exited, launch).and_then(|it| it.submission(store, assessment, role)))
        };
        self.bench.store.blocking(read).await?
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

    /// The task that a role would get now. `None` if it has a candidate whose claim is not known.
    fn task(&self, index: usize) -> Result<Option<Task>> {
        let mut assessment = self.assessment.clone();
        let known = known_to(&assessment.state, index);
        for role in self.assessment.state.proposers().filter(|role| !known.contains(role)) {
            assessment.state.progress[role].contribution = None;
        }
        let Some(attempt) = assessment.state.latest(index) else { return Ok(None) };
        let unknown = || Error::new(ErrorCode::NotFound, "the claims are not known");
        let claims = |finder| self.claims.get(&finder).cloned().ok_or_else(unknown);
        Ok(Task::first(&assessment, attempt, new_fence()?, claims).ok())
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

fn not_rerun(why: impl Into<String>) -> NoResult {
    NoResult::NotRerun(why.into())
}

/// The roles whose candidates a role was given: those that it comes after, and those that it cites.
fn known_to(state: &State, index: usize) -> BTreeSet<usize> {
    let mut known = BTreeSet::new();
    let mut next = vec![index];
    while let Some(role) = next.pop() {
        let before = state.plan.roles[role].after.iter().filter_map(|id| state.role_index(id));
        next.extend(before.filter(|role| known.insert(*role)));
    }
    let proofs = state.progress[index].contribution.iter().flat_map(|it| &it.proofs);
    known.extend(proofs.map(|proof| proof.candidate.role));
    known
}

/// A role with candidates for this validator that it may never have seen. It could have dissented.
fn unseen_by(state: &State, index: usize) -> Option<&str> {
    let known = known_to(state, index);
    let id = &state.plan.roles[index].id;
    let is_for_it = |it: &Finding| it.contract.is_some_and(|it| it.validators.contains(id));
    let mut others =
        state.findings().filter(|it| it.id.role != index && !known.contains(&it.id.role));
    others.find(is_for_it).map(|finding| &*state.plan.roles[finding.id.role].id)
}

fn tool_change(before: &Launch, now: &Launch) -> Option<String> {
    match (&before.version, &now.version) {
        (Some(before), Some(now)) if before != now => {
            Some(format!("its tool's version was `{before}`, and is now `{now}`"))
        }
        _ if before.executable != now.executable => {
            Some("its tool is another file than it was".into())
        }
        _ => None,
    }
}

/// It keeps what a worker sends during one attempt, in place of a journal.
#[derive(Default)]
struct Notebook {
    records: Mutex<Vec<Box<RawValue>>>,
    submitted: Mutex<Option<Vec<u8>>>,
}

impl Desk for Notebook {
    async fn answer(&self, request: Request) -> Result<Value> {
        match request.call {
            Call::Record { records, .. } => {
                let parsed = records.into_iter().flat_map(RawValue::from_string);
                self.records.lock().unwrap_or_else(PoisonError::into_inner).extend(parsed);
            }
            Call::Submit => {
                *self.submitted.lock().unwrap_or_else(PoisonError::into_inner) = Some(request.body);
            }
            _ => {}
        }
        Ok(json!(Receipt { revision: 1 }))
    }
}
