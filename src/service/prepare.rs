//! Freezing a subject and making its plan, for a start or for a preflight.

use assize_analysis::{Keep, Tree, View};
use assize_kernel::{Base, Command, Digest, Idempotency, Mode, Plan, Role, Subject, Worker};
use assize_recovery::Request;

use super::{
    BlobSink,
    control::digest_of,
    start::{Checked, resolved},
};
use crate::{
    Assize, Baseline, Egress, Error, Permission, Preflight, Profile, Result, Start, deep::Settings,
    planning::glob_set, runner::child::Executable,
};

impl Assize {
    /// Says what a start would run, or why it cannot. It stores nothing.
    pub async fn preflight(&self, start: Start) -> Result<Preflight> {
        self.require(Permission::Start)?;
        self.blocking(move |this| {
            let (plan, _, egress) = this.plan(&start, &BlobSink::dry(this))?;
            plan.check().map_err(Error::invalid)?;
            let blocker = |role: &Role| match &role.worker {
                Worker::Command { argv, .. } => Executable::find(argv.first()?).err(),
                _ => None,
            };
            Ok(Preflight::new(&plan, preflight_digest(&plan, &start)?, egress, blocker))
        })
        .await
    }

    pub(super) fn is_repeat(&self, idempotency: Option<Idempotency>) -> Result<bool> {
        Ok(idempotency.is_some() && self.ledger.started_with(idempotency)?.is_some())
    }

    /// Freezes the subject, and gives the request that creates its assessment.
    pub(super) fn prepare(
        &self,
        start: &Start,
        idempotency: Option<Idempotency>,
    ) -> Result<Request> {
        if self.is_repeat(idempotency)? {
            // The session answers a repeat by its key alone, so nothing is frozen for it.
            return Ok(Request { idempotency, ..self.request(Command::Reconcile) });
        }
        let (plan, blobs, _) = self.plan(start, &BlobSink::new(self))?;
        if start.expected.preflight.is_some() {
            start.expected.check_preflight(&preflight_digest(&plan, start)?.to_string())?;
        }
        Ok(Request { idempotency, blobs, ..self.request(Command::Start(plan.into())) })
    }

    /// The plan, the blobs that it cites, and what it would send to models.
    fn plan(&self, start: &Start, sink: &BlobSink) -> Result<(Plan, Vec<Digest>, Option<Egress>)> {
        let Checked { tree, base, bundle, targets, selection } = start.checked(self.folder())?;
        let known = match &start.baseline {
            Some(Baseline::Assessment(id)) => Some(self.known(id)?),
            _ => bundle,
        };
        let base_commit = base.as_ref().and_then(Tree::commit).map(String::from);
        let base = base.map(Tree::survey).transpose()?;

        let deep = start.profile == Profile::Deep;
        let keep = |path: &str| match selection.keep(path) {
            // A worker may read anything.
            _ if !start.config.roles.is_empty() && !sink.is_dry() => Keep::Always,
            Keep::No if deep => Settings::keep(path),
            wanted => wanted,
        };
        let reports = super::reports::freeze(start, sink)?;
        let frozen = sink.freeze(tree, &keep)?;
        let folder =
            || resolved(&start.path).file_name().unwrap_or_default().to_string_lossy().into();
        let mut subject = Subject {
            name: start.name.clone().unwrap_or_else(folder),
            mode: if start.commit.is_some() { Mode::Commit } else { Mode::Workspace },
            digest: sink.add(frozen.manifest.encode())?,
            files: frozen.manifest.rows().len() as u64,
            kept: sink.add(frozen.kept.encode())?,
            commit: frozen.commit,
            dirty: frozen.dirty,
            base: None,
        };
        start.expected.check_digest(subject.digest)?;
        if let Some((commit, base)) = base_commit.zip(base.as_ref()) {
            let diff = base.diff(&frozen.manifest);
            start.check_bundle_is_untouched(&diff)?;
            subject.mode = Mode::Change;
            subject.base = Some(Base { commit, diff: sink.add(diff.encode())? });
        }
        sink.finish()?;

        let mut blobs = vec![subject.digest, subject.kept];
        blobs.extend(subject.base.iter().map(|base| base.diff));
        blobs.extend(frozen.kept.rows().iter().map(|row| row.digest));
        blobs.extend(reports.iter().filter_map(|report| report.blob()));

        let mut plan = Plan {
            made_by: env!("CARGO_PKG_VERSION").into(),
            subject,
            labels: start.labels.clone(),
            targets: targets.clone(),
            ..Plan::default()
        };
        let exclude = glob_set(&start.config.exclude)?;
        let read = |digest: &Digest| sink.read(digest);
        let view =
            View { manifest: &frozen.manifest, targets: &targets, exclude: &exclude, read: &read };
        selection.plan(&mut plan, &view, &reports);
        start.config.add_to(&mut plan);
        for id in plan.roles.iter().flat_map(|role| &role.agent) {
            self.stored_agent(id)?;
        }
        let survey = deep.then(|| start.config.deep.plan(&mut plan, &view)).transpose()?;
        let egress = survey.and_then(|survey| Egress::new(&plan, survey));
        self.keep_checks_on(&mut plan, &selection, &view, base.as_ref(), known.as_ref())?;
        (plan.gate.baseline, plan.gate.review) = (known.map(|known| known.findings), start.review);
        Ok((plan, blobs, egress))
    }
}

/// Covers the files and all that would be done with them. Labels decide nothing, and a
/// preflight keeps fewer files than a start.
fn preflight_digest(plan: &Plan, start: &Start) -> Result<Digest> {
    let subject = Subject { kept: Digest::default(), ..plan.subject.clone() };
    let mut plan = Plan { subject, labels: Default::default(), ..plan.clone() };
    // A preflight does not assess the base, so it knows only that its findings will count.
    let of_base = start.follows_base || start.baseline == Some(Baseline::Base);
    plan.gate.baseline.take_if(|_| of_base);
    digest_of(&("preflight", of_base, plan))
}
