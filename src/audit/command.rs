//! Running a command role again, confined, from the auditor's own files.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use assize_kernel::{Cause, Finding, Launch, Manifest, Role, Spans, State};
use assize_recovery::{Assessment, remove_copy};
use serde_json::{Value, json, value::RawValue};

use super::rerun::{Course, NoResult, Rig, not_rerun};
use crate::{
    Assize, Error, ErrorCode, Receipt, Result,
    roles::{
        Failure,
        command::{
            child::{self, Exited},
            job::Site,
            line::{Call, Desk, Request},
            result::{Finished, Reading},
        },
        units::{Layout, Merger, Output},
        worker::{Task, new_fence, write_copy},
    },
    stored::{manifests::shared_manifest, program::program_digest, prose::Submission},
    system::names_of,
};

/// What all the runs of one role share.
struct Again {
    assessment: Assessment,
    index: usize,
    /// As the auditor's configuration has it.
    role: Role,
    launch: Launch,
}

impl From<Error> for NoResult {
    fn from(error: Error) -> Self {
        Self::Failed(error.to_string())
    }
}

impl Rig {
    pub(super) async fn command(
        &self,
        course: &mut Course<'_>,
        index: usize,
    ) -> Result<Submission, NoResult> {
        let state = &course.original.assessment.state;
        let role = self.own_role(&state.plan.roles[index])?;
        if let Some(finder) = unseen_by(state, index) {
            let why = format!("it was not given the candidates of `{finder}`, which it validates");
            return Err(not_rerun(why));
        }
        let stopped = async { Failure::new(Cause::Interrupted, self.stop.requested().await) };
        let store = &self.bench.store;
        let launch = self.environment.launch(store, role, &mut String::new(), stopped).await;
        let launch = launch.map_err(|failure| not_rerun(failure.reason))?;
        let before = state.progress[index].launch.as_deref();
        course.tools.insert(index, before.and_then(|before| tool_change(before, &launch)));

        let mut assessment = course.assessment.clone();
        let known = known_to(state, index);
        for role in state.proposers().filter(|role| !known.contains(role)) {
            assessment.state.progress[role].contribution = None;
        }
        let again = Arc::new(Again { assessment, index, role: role.clone(), launch });
        let claims = course.claims.clone();
        let claims = move |finder| {
            let unknown =
                || Error::new(ErrorCode::NotFound, "the claims that it was given are not here");
            claims.get(&finder).cloned().ok_or_else(unknown)
        };
        if state.plan.roles[index].units.is_some() {
            self.in_units(again, claims).await
        } else {
            self.whole(again, claims).await
        }
    }

    /// The auditor's role that has the same program, if it may be run.
    fn own_role(&self, planned: &Role) -> Result<&Role, NoResult> {
        let own = self.own.iter().find(|role| role.id == planned.id);
        let own = own.ok_or_else(|| match &planned.preset {
            Some(preset) => not_rerun(format!(
                "no configuration was given that has a role with `uses = \"{}\"`",
                preset.name
            )),
            None => not_rerun("no configuration was given that has it"),
        })?;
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

    async fn whole(
        &self,
        again: Arc<Again>,
        claims: impl Fn(usize) -> Result<Vec<String>> + Send + 'static,
    ) -> Result<Submission, NoResult> {
        let own = again.clone();
        let prepare = move |store: &Assize| {
            let Again { assessment, index, .. } = &*own;
            let last = assessment.state.latest(*index).ok_or_else(never_ran)?;
            let task = Task::first(store, assessment, last, new_fence()?, claims)?;
            Ok((task, shared_manifest(store.store(), assessment.state.plan.subject.kept)?))
        };
        let (task, files) = self.bench.store.blocking(prepare).await.map_err(lacking)?;
        let tries = again.assessment.state.attempts.iter().filter(|it| it.role == again.index);
        let finished = self.until_done(&again, task, files, tries.count()).await?;
        let read =
            move |store: &Assize| Ok(finished.submission(store, &again.assessment, &again.role));
        self.bench.store.blocking(read).await?.map_err(|failure| NoResult::Failed(failure.reason))
    }

    /// Runs every unit, the reused ones too.
    async fn in_units(
        &self,
        again: Arc<Again>,
        claims: impl Fn(usize) -> Result<Vec<String>> + Send + 'static,
    ) -> Result<Submission, NoResult> {
        let store = &self.bench.store;
        let own = again.clone();
        let lay_out =
            move |store: &Assize| Layout::stored(store, &own.assessment.state, own.index, claims);
        let layout = Arc::new(store.blocking(lay_out).await.map_err(lacking)?);
        let state = &again.assessment.state;
        let last = state.latest(again.index).ok_or_else(never_ran)?;
        let cut = state.plan.roles[again.index].units.clone().unwrap_or_default();
        let all: Vec<_> = (0..cut.total).filter(|&unit| !layout.is_idle(unit)).collect();
        let failed =
            state.attempts.iter().filter(|it| it.role == again.index && it.cause.is_some());
        let tries = 1 + failed.count().max(again.role.retries as usize);

        let mut merger = Merger::new(layout.clone());
        for batch in all.chunks(cut.batch.max(1) as usize) {
            let units: Spans = batch.iter().copied().collect();
            let sight = layout.sight(&units);
            let files = Arc::new(sight.copy.clone());
            let task = Task::bare(&again.assessment, last, new_fence()?).of_units(sight);
            let (printed, gaps) = self.until_done(&again, task, files, tries).await?.with_gaps();
            let (own, layout) = (again.clone(), layout.clone());
            let read = move |store: &Assize| {
                Output::new(store, &own.assessment, &layout, &units, printed, gaps)
            };
            merger.add(store.blocking(read).await?.0, batch, false)?;
        }
        Ok(store.blocking(move |store| merger.submission(store, &again.assessment)).await?)
    }

    /// Each of its `tries` gets the records of those before.
    async fn until_done(
        &self,
        again: &Arc<Again>,
        mut task: Task,
        files: Arc<Manifest>,
        mut tries: usize,
    ) -> Result<Finished, NoResult> {
        let mut stderr = String::new();
        let Failure { cause, reason } = loop {
            let desk = Notebook::default();
            let failure = match self.run(again, task.clone(), &files, &desk, &mut stderr).await {
                Ok(finished) => return Ok(finished),
                Err(failure) => failure.on(&task.files),
            };
            tries = tries.saturating_sub(1);
            if tries == 0 || failure.cause == Cause::Interrupted {
                break failure;
            }
            task.records.extend(desk.records.into_inner().unwrap_or_else(PoisonError::into_inner));
        };
        let last = stderr.lines().next_back().map(|line| format!(" ({line})")).unwrap_or_default();
        Err(match cause {
            // This host may only be slower.
            Cause::Timeout => not_rerun(reason),
            _ => NoResult::Failed(format!("{reason}{last}")),
        })
    }

    async fn run(
        &self,
        again: &Arc<Again>,
        mut task: Task,
        files: &Arc<Manifest>,
        desk: &Notebook,
        stderr: &mut String,
    ) -> Result<Finished, Failure> {
        let private = self.bench.scratch.path().join("attempt");
        let copy = private.join("subject");
        task.subject_dir = Some(copy.clone());
        let environment = self.environment.clone();
        let (own, files, fence) = (again.clone(), files.clone(), task.fence.clone());
        let prepare = move |store: &Assize| {
            let Again { assessment, role, .. } = &*own;
            let _ = remove_copy(&private);
            write_copy(store, assessment, role, &files, &copy, || true)?;
            let site = Site { fence: &fence, copy: &copy, private: &private };
            let job = environment
                .job(role, role.argv().unwrap_or_default(), &site, &|it| store.blob(it))?;
            Ok((job, Reading::new(store, assessment, role, names_of(&copy))?))
        };
        let (job, reading) = self.bench.store.blocking(prepare).await?;

        let timeouts = again.role.timeout_ms.zip(again.assessment.state.timeout_ms(again.index));
        let timeout =
            timeouts.map_or(Duration::MAX, |(own, had)| Duration::from_millis(own.max(had)));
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
        let launch = again.launch.clone();
        self.bench.store.blocking(move |_| Ok(reading.read(exited, launch))).await?
    }
}

fn never_ran() -> Error {
    Error::internal("the role has no attempt")
}

/// What the auditor lacks is no fault of the assessment.
fn lacking(error: Error) -> NoResult {
    if error.code() == ErrorCode::NotFound { not_rerun(error.to_string()) } else { error.into() }
}

/// The roles whose candidates a role was given: those that it comes after, and those that it cites.
fn known_to(state: &State, index: usize) -> BTreeSet<usize> {
    let mut known = state.earlier_roles(index);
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
