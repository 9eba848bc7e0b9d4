//! From what a command printed to what its attempt submits.

use std::{path::PathBuf, sync::Arc};

use assize_kernel::{Attempt, Cause, Disposition, Launch, Manifest, Preset, Role, Worker};
use assize_recovery::{Assessment, Request};
use serde::{Deserialize, Serialize};

use super::child::{Exited, Watch};
use crate::{
    Assize, Error, ErrorCode,
    presets::{Scan, unsuppressed},
    roles::{
        failure::Failure,
        units,
        worker::{self, Task},
    },
    stored::{
        manifests::shared_manifest,
        prose::{Prose, Submission},
    },
};

/// Bytes of a scanner's standard error that are searched for the files that it could not parse.
const SCANNER_LOG: usize = 64 << 20;

/// The result of a command that exited as it should.
pub(crate) struct Finished {
    pub(super) facts: Facts,
    /// It holds no secret that a stored report would not.
    pub(super) output: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Facts {
    #[serde(flatten)]
    pub(super) launch: Launch,
    /// For a preset, what it left unchecked.
    coverage: Option<Prose>,
}

/// What is needed to read a role's output, once its command has exited.
pub(crate) struct Reading {
    role: Role,
    /// The codes with which its output is read at all.
    codes: Vec<i32>,
    /// For a preset, the subject's files, and those of them that a copy can have.
    files: Arc<Manifest>,
    kept: Arc<Manifest>,
    exclude: Vec<String>,
    /// The names of the folder in which it ran.
    folders: Vec<PathBuf>,
}

impl Reading {
    /// It blocks.
    pub(crate) fn new(
        assize: &Assize,
        assessment: &Assessment,
        role: &Role,
        folders: Vec<PathBuf>,
    ) -> Result<Self, Error> {
        let plan = &assessment.state.plan;
        let mut codes = ok_exit_codes(role).to_vec();
        let mut files = Arc::default();
        let mut kept = Arc::default();
        if let Some(preset) = &role.preset {
            codes.extend(&preset.gap_exit_codes);
            files = shared_manifest(assize.store(), plan.subject.digest)?;
            kept = shared_manifest(assize.store(), plan.subject.kept)?;
        }
        Ok(Self { role: role.clone(), codes, files, kept, exclude: plan.exclude.clone(), folders })
    }

    pub(crate) fn watch<'a>(&'a self, task: &'a Task) -> Watch<'a> {
        let watch = Watch::new(&self.codes, Some(task));
        if self.role.preset.is_some() { Watch { log_bytes: SCANNER_LOG, ..watch } } else { watch }
    }

    /// It needs no store.
    pub(crate) fn read(&self, exited: Exited, launch: Launch) -> Result<Finished, Failure> {
        let Exited { code, mut output, log } = exited;
        let mut facts = Facts { launch, coverage: None };
        if let Some(preset) = &self.role.preset {
            facts.coverage = Some(self.coverage(preset, &log, code)?);
            output = unsuppressed(preset, output)?;
        }
        let output = worker::cleaned(&self.role, output, &self.folders).map_err(unusable)?;
        Ok(Finished { facts, output })
    }

    /// The gaps and notes of a scanner that wrote `log` to its standard error.
    fn coverage(&self, preset: &Preset, log: &[u8], code: i32) -> Result<Prose, Failure> {
        let scan = Scan { preset, files: &self.files, folders: &self.folders };
        let mut gaps = scan.gaps(log)?;
        if log.len() >= SCANNER_LOG && !preset.unparsed.is_empty() {
            gaps.push(format!("its log is past the limit of {} MiB", SCANNER_LOG >> 20));
        }
        // Such a code is allowed only for files that it could not parse.
        if !ok_exit_codes(&self.role).contains(&code) {
            let exit = format!("it exited with code {code}");
            if gaps.is_empty() {
                return Err(Failure::new(Cause::Exit, exit));
            }
            gaps.push(format!("{exit}, so its report may lack other files too"));
        }
        // For a role with units, they are made once, when those are gathered.
        let notes =
            if self.role.units.is_some() { vec![] } else { scan.notes(&self.exclude, &self.kept)? };
        Ok(Prose { gaps, notes, ..Prose::default() })
    }
}

impl Finished {
    /// The request that completes `attempt` with this result. It blocks.
    pub(super) fn request(
        self,
        assize: &Assize,
        assessment: &Assessment,
        attempt: &Attempt,
    ) -> Result<Request, Failure> {
        if attempt.units.is_empty() {
            let submission =
                self.submission(assize, assessment, assessment.state.role_of(attempt))?;
            return Ok(submission.request(&assize.actor, attempt.fence)?.0);
        }
        let (output, gaps) = self.with_gaps();
        let finish = || units::finish(assize, assessment, attempt, output.clone(), gaps.clone());
        Ok(assize.wait().repeat_blocking(finish).map_err(unusable)?.0)
    }

    /// What it printed, and what its scanner left unchecked.
    pub(crate) fn with_gaps(self) -> (Vec<u8>, Vec<String>) {
        (self.output, self.facts.coverage.unwrap_or_default().gaps)
    }

    /// It blocks.
    pub(crate) fn submission(
        self,
        assize: &Assize,
        assessment: &Assessment,
        role: &Role,
    ) -> Result<Submission, Failure> {
        let read = || worker::submission(assize, assessment, role, &self.output);
        let mut submission = assize.wait().repeat_blocking(read).map_err(unusable)?;
        if let Some(coverage) = self.facts.coverage {
            if !coverage.gaps.is_empty() {
                submission.contribution.disposition = Disposition::Partial;
            }
            submission.prose = coverage;
        }
        Ok(submission)
    }
}

pub(super) fn ok_exit_codes(role: &Role) -> &[i32] {
    match &role.worker {
        Worker::Command { ok_exit_codes, .. } => ok_exit_codes,
        _ => &[],
    }
}

fn unusable(error: Error) -> Failure {
    match error.code() {
        ErrorCode::InvalidRequest | ErrorCode::LimitExceeded => {
            Failure::new(Cause::BadOutput, error)
        }
        _ => error.into(),
    }
}
