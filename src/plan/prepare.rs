//! Freezing a subject and making its plan, for a start or for a preflight.

use std::{cell::LazyCell, collections::BTreeSet, sync::Arc};

use assize_analysis::{Frozen, Keep, Tree, View};
use assize_kernel::{
    self as kernel, Base, Command, Digest, Frame, Manifest, Mode, Plan, Role, Rules, Subject,
};
use assize_recovery::Request;

use super::{
    begin::Creation,
    change::keep_checks_on,
    check::{Checked, Work},
    reports, scanners,
    start::resolved,
};
use crate::{
    Assize, Baseline, Error, Preflight, Profile, Result, Start,
    config::ProgramFiles,
    handle::{BlobSink, digest_of},
    roles::{
        Environment,
        builtin::selection::Supplied,
        command::Source,
        model::{Before, Settings, Survey},
        units::{Layout, reusable},
    },
    system::{new_id, patience::Stop},
    text::glob_set,
};

struct Planned {
    plan: Plan,
    /// The blobs that the plan cites.
    blobs: Vec<Digest>,
    /// For a deep assessment, what its models would be sent.
    survey: Option<Survey>,
    /// Of all the content that it was asked about.
    content: Digest,
    manifest: Arc<Manifest>,
    /// In a change, the files that it touched.
    diff: Option<Arc<Manifest>>,
}

impl Assize {
    /// Says what a start would run, or why it cannot. It stores nothing.
    pub(crate) async fn rehearse(&self, start: Start) -> Result<Preflight> {
        let look = move |this: &Self| {
            let sink = BlobSink::dry(this);
            let planned = this.plan(&start, &sink)?;
            let Planned { plan, survey, manifest, .. } = &planned;
            plan.check().map_err(Error::invalid)?;
            let egress = survey.as_ref().map(|it| it.egress(this, plan, manifest, &sink));
            let environment = Environment::new(vec![], this.confines.then(|| this.secrets()));
            let blocker = |role: &Role| environment.blocker(role);
            let digest = preflight_digest(plan, &start)?;
            let mut preflight =
                Preflight::new(plan, digest, egress.transpose()?.flatten(), blocker);
            if start.baseline == Some(Baseline::Base) {
                preflight.scope.baseline = Some("base".into());
            }
            Ok((preflight, Arc::new(planned), Arc::new(environment)))
        };
        let (mut preflight, planned, environment) = self.blocking(look).await?;
        for check in &mut preflight.checks {
            if let (Some(units), Some(role)) =
                (&mut check.units, planned.plan.role_index(&check.obligation))
            {
                units.reused = self.count_reusable(&planned, role, &environment).await?;
                units.done = units.reused;
            }
        }
        Ok(preflight)
    }

    /// It runs the role's `version`. A validator's candidates are not known yet, so it has none.
    async fn count_reusable(
        &self,
        planned: &Arc<Planned>,
        index: usize,
        environment: &Arc<Environment>,
    ) -> Result<u32> {
        let role = &planned.plan.roles[index];
        let validates = planned.plan.contracts.iter().any(|it| it.validators.contains(&role.id));
        if validates || planned.plan.no_reuse || role.reuse_ms().is_none() {
            return Ok(0);
        }
        let launch = match Source::find(self, environment, role, &Stop::default()).await {
            Source::Unready(..) => return Ok(0),
            source => source.launch(),
        };
        let planned = planned.clone();
        self.blocking(move |this| {
            let Planned { plan, manifest, diff, .. } = &*planned;
            let layout =
                Layout::new(plan, index, manifest.clone(), manifest.clone(), diff.clone())?;
            let all: Vec<_> =
                (0..plan.roles[index].units.as_ref().map_or(0, |it| it.total)).collect();
            let mut count = 0;
            reusable(this, plan, &layout, &launch, &all, |_, _| count += 1).map(|()| count)
        })
        .await
    }

    /// Freezes the subject, and its base if that is the baseline.
    pub(super) fn prepare(&self, start: &Start) -> Result<Creation> {
        let sink = BlobSink::new(self);
        let Planned { mut plan, blobs, content, .. } = self.plan(start, &sink)?;
        if start.expected.preflight.is_some() {
            start.expected.check_preflight(&preflight_digest(&plan, start)?.to_string())?;
        }
        sink.finish()?;
        let mut base = None;
        if start.baseline == Some(Baseline::Base) {
            let commit = plan.subject.base.as_ref().map(|base| base.commit.clone());
            let id = new_id();
            let request = self.prepare(&start.of_base(commit))?.request;
            plan.gate.baseline = Some(kernel::Baseline::new(id.clone()));
            base = Some((id, request));
        }
        let idempotency = self.start_key(start, content)?;
        let request = Request { idempotency, blobs, ..self.request(Command::Start(plan.into())) };
        Ok(Creation { request, base, just_stored: sink.sent_ahead() })
    }

    /// What [`prepare`](Self::prepare) would give a key to remember. It stores nothing.
    pub(super) fn content_of(&self, start: &Start) -> Result<Digest> {
        let checked = start.checked(self.folder(), &self.secrets())?;
        let sink = BlobSink::dry(self);
        let supplied = reports::freeze_supplied(start, &sink)?;
        let manifest = sink.freeze(&checked.tree, &|_| Keep::No)?.manifest;
        Ok(content(&checked, Digest::of(&manifest.encode()), &supplied))
    }

    fn plan(&self, start: &Start, sink: &BlobSink) -> Result<Planned> {
        let checked = start.checked(self.folder(), &self.secrets())?;
        let Checked { tree, base, targets, work } = &checked;
        let Work { bundle, selection, roles, programs } = work;
        let stored = self.stored_baseline(start)?;
        if let Some(bundle) = bundle {
            self.check_signer(start, bundle)?;
        }
        let earlier = stored.as_ref().or(bundle.as_ref().map(|bundle| &bundle.earlier));
        let base_survey = base.as_ref().map(Tree::survey).transpose()?;

        let deep = start.profile == Profile::Deep;
        let exclude = glob_set(&start.config.exclude)?;
        let is_report = reports::quoting_secrets(start, selection, &exclude);
        let may_read = |role: &Role, path: &str| role.preset.is_none() || !exclude.is_match(path);
        let keep = |path: &str| match selection.keep(path) {
            _ if is_report(path) => Keep::No,
            _ if !sink.is_dry() && roles.iter().any(|role| may_read(role, path)) => Keep::Always,
            Keep::No if deep => Settings::keep(path),
            wanted => wanted,
        };
        let mut reports = reports::freeze_supplied(start, sink)?;
        let frozen = sink.freeze(tree, &keep)?;
        // Files that turn out not to be the expected ones should not be stored.
        if start.expected.digest.is_none() {
            sink.send_ahead()?;
        }
        let registered = self.registered_for(start, frozen.commit.as_deref())?;
        let name = start.name.as_ref().or(registered.as_ref().map(|it| &it.name));
        let mut subject = subject(start, name, tree, &frozen, sink)?;
        start.expected.check_digest(subject.digest)?;
        let content = content(&checked, subject.digest, &reports);
        let diff = base_survey.as_ref().map(|base| base.diff(&frozen.manifest));
        if let Some((commit, diff)) = base.as_ref().and_then(Tree::commit).zip(diff.as_ref()) {
            start.check_bundle_is_untouched(diff)?;
            subject.mode = Mode::Change;
            subject.base = Some(Base { commit: commit.into(), diff: sink.add(diff.encode())? });
        }

        let mut plan = Plan {
            made_by: env!("CARGO_PKG_VERSION").into(),
            rules: Rules::CURRENT,
            is_base: start.is_base,
            no_reuse: start.no_reuse,
            reuse_within: name
                .cloned()
                .filter(|_| deep || roles.iter().any(|it| it.units.is_some())),
            labels: start.labels.clone(),
            targets: targets.clone(),
            ..Plan::default()
        };
        let at_base = base_survey.as_ref().map(|base| &base.manifest);
        let roles =
            scanners::applicable(&mut plan, &start.config, roles, &frozen.manifest, at_base)?;
        reports.extend(roles.iter().filter_map(reports::printed_by));
        let program_files = self.store_programs(&roles, programs, sink)?;

        let read = |digest: &Digest| sink.read(digest);
        let view = View { manifest: &frozen.manifest, targets, exclude: &exclude, read: &read };
        reports::freeze_own(start, tree, selection, &view, sink, &mut reports)?;
        let mut outlines = Manifest::default();
        if !sink.is_dry() {
            outlines =
                reports::freeze_outlines(tree, &frozen, &subject.prefix, &reports, earlier, sink)?;
        }
        if !outlines.rows().is_empty() {
            subject.outlines = Some(sink.add(outlines.encode())?);
        }
        let extract = bundle.as_ref().map(|bundle| sink.add(bundle.extract.clone())).transpose()?;

        let mut blobs = vec![subject.digest, subject.kept];
        blobs.extend(
            subject.base.iter().map(|base| base.diff).chain(subject.outlines).chain(extract),
        );
        blobs.extend(frozen.kept.rows().iter().chain(outlines.rows()).map(|row| row.digest));
        blobs.extend(reports.iter().filter_map(Supplied::blob).chain(program_files));

        plan.subject = subject;
        let paths = frozen.manifest.rows().iter().map(|row| &*row.path);
        plan.content =
            assize_analysis::content::count(paths.filter(|path| !exclude.is_match(path)));
        selection.plan(&mut plan, &view, &reports, diff.as_ref());
        start.config.add_to(&mut plan, &roles);
        for id in plan.roles.iter().flat_map(|role| &role.agent) {
            self.registered_agent(id)?;
        }
        let before = Before {
            files: at_base.or(earlier.map(|earlier| &*earlier.manifest)),
            baseline: earlier.map(|earlier| &*earlier.state.plan),
        };
        let survey = deep.then(|| start.config.deep.plan(&mut plan, &view, before)).transpose()?;
        start.check_folder(&mut plan, selection)?;
        keep_checks_on(&mut plan, selection, &view, base_survey.as_ref(), earlier)?;
        plan.gate.baseline = earlier.map(|earlier| kernel::Baseline {
            bundle: extract,
            denied: earlier.denied_since.clone(),
            ..kernel::Baseline::new(earlier.id.clone())
        });
        plan.gate.review = start.review;
        if let Some(registered) = registered.filter(|_| !start.is_base) {
            registered.claim(&mut plan, start, &view)?;
        }
        let manifest = frozen.manifest.into();
        Ok(Planned { plan, blobs, survey, content, manifest, diff: diff.map(Arc::new) })
    }

    /// Adds the files of these roles' programs to `sink`, and gives their digests. It refuses a
    /// role that this host could not keep from its store.
    pub(crate) fn store_programs(
        &self,
        roles: &[Role],
        files: &ProgramFiles,
        sink: &BlobSink,
    ) -> Result<Vec<Digest>> {
        let secrets = LazyCell::new(|| self.secrets());
        for role in roles.iter().filter(|_| self.confines) {
            if let Some(program) = role.program.as_ref().filter(|program| !program.unconfined) {
                let checked = secrets.check(program);
                checked.map_err(|error| error.about(format_args!("role `{}`", role.id)))?;
            }
        }
        let used: BTreeSet<_> = roles.iter().flat_map(Role::files).map(|it| it.digest).collect();
        used.iter().filter_map(|digest| files.get(digest)).map(|it| sink.add(it.clone())).collect()
    }
}

/// `name` is that of its registered repository.
fn subject(
    start: &Start,
    name: Option<&String>,
    tree: &Tree,
    frozen: &Frozen,
    sink: &BlobSink,
) -> Result<Subject> {
    let folder = || resolved(&start.path).file_name().unwrap_or_default().to_string_lossy().into();
    Ok(Subject {
        name: name.cloned().unwrap_or_else(folder),
        mode: if start.commit.is_some() { Mode::Commit } else { Mode::Workspace },
        digest: sink.add(frozen.manifest.encode())?,
        files: frozen.manifest.rows().len() as u64,
        kept: sink.add(frozen.kept.encode())?,
        commit: frozen.commit.clone(),
        reference: start.reference(tree),
        dirty: frozen.dirty,
        base: None,
        folder: Some(start.folder_digest()),
        prefix: match &start.upload {
            Some(upload) => upload.prefix.clone(),
            None => assize_analysis::prefix(&start.path)?,
        },
        outlines: None,
        uploaded: start.upload.is_some(),
    })
}

/// Covers the subject, the base, the given reports, the programs and a baseline's bundle, wherever
/// they lie.
fn content(checked: &Checked, subject: Digest, reports: &[Supplied]) -> Digest {
    let mut frame = Frame::new("assize.content.v1");
    frame.field(subject.0);
    frame.field(checked.base.as_ref().and_then(Tree::commit).unwrap_or_default());
    frame.field(
        checked.work.bundle.as_ref().map_or_else(Digest::default, |it| Digest::of(&it.extract)).0,
    );
    let mut reports: Vec<_> =
        reports.iter().filter_map(|it| Some((it.kind, it.as_given?))).collect();
    reports.sort_unstable();
    for (kind, digest) in reports {
        frame.field(kind.name()).field(digest.0);
    }
    for file in checked.work.roles.iter().flat_map(Role::files) {
        frame.field(&file.path).field(file.digest.0);
    }
    frame.finish()
}

/// Covers the files and all that would be done with them. Labels decide nothing, and a
/// preflight keeps fewer files than a start.
fn preflight_digest(plan: &Plan, start: &Start) -> Result<Digest> {
    let subject =
        Subject { kept: Digest::default(), outlines: None, folder: None, ..plan.subject.clone() };
    let plan = Plan { subject, labels: Default::default(), ..plan.clone() };
    digest_of(&("preflight", start.baseline == Some(Baseline::Base), plan))
}
