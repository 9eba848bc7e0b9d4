//! Baselines: the findings that were known before, and so do not block.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use assize_kernel::{self as kernel, Frame, Idempotency, Manifest, Plan};
use assize_recovery::{self as recovery, Bundle};

use super::resolve;
use crate::{Assize, Error, ErrorCode, Result, Run, Start, Status};

/// Where known findings come from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Baseline {
    /// A sealed assessment of this store.
    Assessment(String),
    /// A bundle's file, which is verified first.
    Bundle(PathBuf),
    /// The base commit, which is assessed first with the same policies and configuration.
    Base,
}

/// `base`, an id or `latest`, and otherwise a file. The disk is not asked, since a change could
/// add a file with the name of an id.
impl From<&str> for Baseline {
    fn from(word: &str) -> Self {
        let is_id = word.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
        match word {
            "base" => Self::Base,
            _ if is_id || word == "latest" => Self::Assessment(word.into()),
            _ => Self::Bundle(word.into()),
        }
    }
}

/// What a baseline's assessment checked and found.
pub(super) struct Known {
    pub(super) plan: Arc<Plan>,
    pub(super) manifest: Arc<Manifest>,
    pub(super) findings: kernel::Baseline,
}

impl Known {
    fn new(assessment: &recovery::Assessment, manifest: Arc<Manifest>) -> Result<Self> {
        let (id, state) = (&assessment.id, &assessment.state);
        if state.seal.is_none() {
            let (status, revision) = (state.status(), state.revision);
            let why = format!("a baseline must be sealed; {id} is {status} at revision {revision}");
            return Err(Error::new(ErrorCode::Conflict, why));
        }
        let mut findings = BTreeMap::new();
        for finding in state.findings().filter(kernel::Finding::is_validated) {
            if let Some(severity) = finding.severity() {
                let known = findings.entry(finding.candidate.fingerprint).or_insert(severity);
                *known = severity.max(*known);
            }
        }
        let findings = kernel::Baseline { assessment: id.clone(), findings };
        Ok(Self { plan: state.plan.clone(), manifest, findings })
    }

    pub(super) fn from_bundle(file: &Path) -> Result<Self> {
        let Bundle { assessment, audit, manifest, .. } = Bundle::read(file, None)?;
        let refuse = |why: &str| {
            Error::invalid(format!("the baseline {} does not verify: {why}", file.display()))
        };
        match (audit.faults.first(), manifest) {
            (Some(fault), _) => Err(refuse(&fault.message)),
            (None, None) => Err(refuse("it has no manifest")),
            (None, Some(manifest)) => Self::new(&assessment, manifest),
        }
    }
}

impl Start {
    /// Refuses a bundle that is among the changed files, since anyone can sign one.
    pub(super) fn check_bundle_is_untouched(&self, diff: &Manifest) -> Result<()> {
        let Some(Baseline::Bundle(file)) = &self.baseline else { return Ok(()) };
        // A changed link on the way to it is as good as a changed file.
        let file = std::path::absolute(file).map_err(|cause| Error::file("find", file, cause))?;
        let link = |path: &Path| Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
        let places = file.ancestors().filter_map(link).chain(file.canonicalize());
        match places.filter_map(|path| self.relative(&path)).find(|path| diff.get(path).is_some()) {
            Some(path) => Err(Error::invalid(format!("the change wrote its own baseline, {path}"))
                .with_hint("keep the bundle outside the subject, or use `--baseline base`")),
            None => Ok(()),
        }
    }
}

impl Assize {
    pub(super) fn known(&self, id: &str) -> Result<Known> {
        self.store().read(|reader| {
            let assessment = self.ledger.load(reader, &resolve(reader, id)?)?;
            Known::new(&assessment, reader.manifest(&assessment.state.plan.subject.digest)?.into())
        })
    }

    /// Assesses the base commit, and gives `start` with that assessment as its baseline. The
    /// time that this takes comes off `run`'s deadline.
    pub(super) async fn assess_base(
        &self,
        start: Start,
        idempotency: Option<Idempotency>,
        run: &mut Run,
    ) -> Result<Start> {
        let (began, asked) = (Instant::now(), start.clone());
        let commit = self.blocking(move |this| asked.base_commit(this.folder())).await?;
        if start.expected.digest.is_some() || start.expected.preflight.is_some() {
            // Drift is refused before the base's hours are spent, and again after.
            start.expected.check_preflight(&self.preflight(start.clone()).await?.digest)?;
        }
        // Only what is named here is shared: a report about the head would excuse itself.
        let base = Start {
            config: start.config.clone(),
            policies: start.policies.clone(),
            targets: start.targets.clone(),
            commit: commit.clone(),
            profile: start.profile,
            labels: [("purpose".into(), "baseline".into())].into(),
            is_base: true,
            ..Start::new(&start.path)
        };
        // A repeat continues this assessment, unless the base has moved or the request is another.
        let idempotency = idempotency.map(|Idempotency { key, request }| {
            let mut frame = Frame::new("assize.base.v1");
            frame.field(key.0).field(request.0).field(commit.as_deref().unwrap_or_default());
            Idempotency { key: frame.finish(), request }
        });
        let receipt = self.create(base, idempotency).await?;
        let view = self.run_started(receipt, run.share()).await?;
        run.deadline = run.deadline.map(|deadline| deadline.saturating_sub(began.elapsed()));

        // The base's verdict must never stand in for that of the change, so this is an error.
        if view.state != Status::Sealed {
            let (id, state) = (&view.id, view.state);
            let cause = view.blockers.first().map(|why| format!(": {why}")).unwrap_or_default();
            let why = format!("the change was not assessed, as its base's {id} is {state}{cause}");
            let hint = format!("resume it and give `--baseline {id}`, or start again");
            return Err(Error::new(ErrorCode::Conflict, why).with_hint(hint));
        }
        Ok(Start {
            base: commit,
            baseline: Some(Baseline::Assessment(view.id)),
            follows_base: true,
            ..start
        })
    }
}
