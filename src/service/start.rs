//! Starting an assessment: check the request, freeze the subject, make the plan.

use std::{
    collections::BTreeMap,
    os::unix::ffi::OsStrExt,
    path::{Component, Path, PathBuf},
};

use assize_analysis::{Keep, Source, Tree, View};
use assize_kernel::{Command, Digest, Frame, Mode, Plan, Subject, limits, path_text};
use assize_recovery::{Receipt, Request};

use super::{blocking, freeze::BlobSink};
use crate::{
    Assessment, Assize, Config, Error, ErrorCode, ReportKind, Result,
    planning::{Selection, glob_set},
};

const MOST_LABELS: usize = 64;

/// What to assess, and how.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Start {
    /// A folder, or a repository.
    pub path: PathBuf,
    /// Roles, contracts, exceptions and the rest of the operator's configuration.
    pub config: Config,
    /// The policies to run. If empty, those of the configuration, or else all that apply.
    pub policies: Vec<String>,
    /// The files or folders within `path` that policies see. If empty, all of it.
    pub targets: Vec<PathBuf>,
    /// Assess this git revision, and not the files on disk.
    pub commit: Option<String>,
    /// Scanners' reports. Each makes its policy run, whatever `policies` says.
    pub reports: Vec<(ReportKind, PathBuf)>,
    /// Names and values by which the assessment can be found.
    pub labels: BTreeMap<String, String>,
    /// With the same key and request, a repeat gives the same assessment.
    pub key: Option<String>,
}

/// A request that has passed every check that needs no store.
struct Checked {
    tree: Tree,
    targets: Vec<String>,
    selection: Selection,
}

impl Start {
    /// Assesses the files under `path` with all the policies that apply.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), ..Self::default() }
    }

    /// Finds the mistakes that [`Assize::start`] would refuse at once, without creating `store`.
    pub async fn check(&self, store: impl Into<PathBuf>) -> Result<()> {
        let (start, store) = (self.clone(), store.into());
        blocking(move || start.checked(&store).map(drop)).await
    }

    fn checked(&self, store: &Path) -> Result<Checked> {
        let named = Some(&self.policies[..]).filter(|ids| !ids.is_empty());
        let selection = Selection::new(named.or(self.config.policies.as_deref()))?;
        let fits = |text: &String| text.len() <= limits::NAME;
        let label = |(name, value): (&String, _)| !name.is_empty() && fits(name) && fits(value);
        if self.labels.len() > MOST_LABELS || !self.labels.iter().all(label) {
            let most = limits::NAME;
            let why =
                format!("there may be {MOST_LABELS} labels, with names and values of {most} bytes");
            return Err(Error::new(ErrorCode::LimitExceeded, why));
        }

        let source = self.commit.clone().map_or(Source::Workspace, Source::Commit);
        let tree = Tree::open(&self.path, &source, store)?;
        let mut targets = Vec::new();
        for target in &self.targets {
            match self.relative(target).filter(|path| path.is_empty() || tree.contains(path)) {
                Some(path) => targets.push(path),
                None => {
                    let (target, path) = (target.display(), self.path.display());
                    let why = format!("the target {target} is not among the files of {path}");
                    let hint = "a target is relative to the subject, and not ignored by git";
                    return Err(Error::new(ErrorCode::NotFound, why).with_hint(hint));
                }
            }
        }
        if targets.iter().any(String::is_empty) {
            targets.clear();
        }
        Ok(Checked { tree, targets, selection })
    }

    /// A target as the manifest would name it. Empty for the subject itself.
    fn relative(&self, target: &Path) -> Option<String> {
        let roots = [resolved(&self.path), std::path::absolute(&self.path).ok()?];
        let inside = roots.iter().find_map(|root| target.strip_prefix(root).ok()).unwrap_or(target);
        let parts =
            inside.components().filter(|part| *part != Component::CurDir).map(|part| match part {
                Component::Normal(name) => Some(path_text(name.as_bytes())),
                _ => None,
            });
        Some(parts.collect::<Option<Vec<_>>>()?.join("/"))
    }

    /// The request, as an idempotency key remembers it. The tree's bytes are not part of it.
    fn digest(&self) -> Digest {
        let mut frame = Frame::new("assize.start.v1");
        let mut option = |name: &str, value: &[u8]| _ = frame.field(name).field(value);
        option("path", resolved(&self.path).as_os_str().as_bytes());
        if self.config.digest != Digest::default() {
            option("config", &self.config.digest.0);
        }
        self.policies.iter().for_each(|id| option("policy", id.as_bytes()));
        self.targets.iter().for_each(|path| option("target", path.as_os_str().as_bytes()));
        self.commit.iter().for_each(|revision| option("commit", revision.as_bytes()));
        for (kind, path) in &self.reports {
            option(&format!("report {kind}"), path.as_os_str().as_bytes());
        }
        self.labels
            .iter()
            .for_each(|(name, value)| option(&format!("label {name}"), value.as_bytes()));
        frame.finish()
    }
}

/// A repeated start must find its assessment even if the folder has since been removed.
fn resolved(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let resolve = |ancestor: &Path| {
        let mut real = ancestor.canonicalize().ok()?;
        real.extend(path.strip_prefix(ancestor).ok()?);
        Some(real)
    };
    let real = path.ancestors().find_map(resolve);
    real.unwrap_or(path)
}

impl Assize {
    /// Freezes the subject and the plan, and begins the assessment. It runs no role.
    pub async fn start(&self, start: Start) -> Result<Assessment> {
        let receipt = self.begin(start).await?;
        self.status(&receipt.assessment.id).await
    }

    /// Gives the new assessment, or the one that the key had started.
    pub(super) async fn begin(&self, start: Start) -> Result<Receipt> {
        let request = self.blocking(move |this| this.prepare(&start)).await?;
        Ok(self
            .ledger
            .write(|session| session.start(&uuid::Uuid::now_v7().to_string(), request))
            .await?)
    }

    fn prepare(&self, start: &Start) -> Result<Request> {
        let idempotency =
            start.key.as_ref().map(|key| self.idempotency(b"start", key, start.digest()));
        if idempotency.is_some() && self.ledger.started_with(idempotency)?.is_some() {
            // The session answers a repeat by its key alone, so nothing is frozen for it.
            return Ok(Request { idempotency, ..self.request(Command::Reconcile) });
        }

        let Checked { tree, targets, selection } = start.checked(self.folder())?;
        let keep = |path: &str| match start.config.roles.is_empty() {
            true => selection.keep(path),
            // A worker may read anything.
            false => Keep::Always,
        };
        let sink = BlobSink::new(self);
        let reports = super::reports::freeze(start, &sink)?;
        let frozen = sink.freeze(tree, &keep)?;
        let name = resolved(&start.path).file_name().unwrap_or_default().to_string_lossy().into();
        let subject = Subject {
            name,
            mode: if start.commit.is_some() { Mode::Commit } else { Mode::Workspace },
            digest: sink.add(frozen.manifest.encode())?,
            files: frozen.manifest.rows().len() as u64,
            kept: sink.add(frozen.kept.encode())?,
            commit: frozen.commit,
            dirty: frozen.dirty,
            base: None,
        };
        sink.finish()?;

        let mut blobs = vec![subject.digest, subject.kept];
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
        let read = |digest: &Digest| self.blob(digest);
        let view =
            View { manifest: &frozen.manifest, targets: &targets, exclude: &exclude, read: &read };
        selection.plan(&mut plan, &view, &reports);
        start.config.add_to(&mut plan);
        Ok(Request { idempotency, blobs, ..self.request(Command::Start(plan.into())) })
    }
}
