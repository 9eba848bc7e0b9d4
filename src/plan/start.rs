//! The request to start an assessment.

use std::{
    collections::BTreeMap,
    os::unix::ffi::OsStrExt,
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use assize_analysis::{Source, Tree};
use assize_kernel::{Digest, Frame, limits, path_text};

use super::{Received, check::Precheck};
use crate::{Baseline, Config, Error, ErrorCode, Expected, PublicKey, ReportKind, Result};

const MOST_LABELS: usize = 64;

assize_kernel::named! {
    /// How deep an assessment goes.
    #[derive(Default)]
    #[non_exhaustive]
    pub enum Profile {
        /// The policies and the configured roles.
        #[default]
        Standard = "standard",
        /// Those, and the five model roles.
        Deep = "deep",
    }
}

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
    /// The presets to run beside the configured roles, such as `semgrep`.
    pub scanners: Vec<String>,
    /// The files or folders within `path` that policies see. If empty, all of it.
    pub targets: Vec<PathBuf>,
    /// Assess this git revision, and not the files on disk.
    pub commit: Option<String>,
    /// Scanners' reports. Each makes its policy run, whatever `policies` says.
    pub reports: Vec<(ReportKind, PathBuf)>,
    /// Assess a change: compare `commit`, or else the files on disk, with this git revision.
    pub base: Option<String>,
    /// What the subject must turn out to be.
    pub expected: Expected,
    /// Findings that it has do not block, unless their severity rose.
    pub baseline: Option<Baseline>,
    /// The keys that may have signed a baseline's bundle. If empty, only the store's own.
    pub public_keys: Vec<PublicKey>,
    /// Blocking findings wait for [`Assize::decide_risk`](crate::Assize::decide_risk).
    pub review: bool,
    /// Run everything, and take no result from an earlier assessment.
    pub no_reuse: bool,
    /// Whether models review the source too.
    pub profile: Profile,
    /// Names and values by which the assessment can be found.
    pub labels: BTreeMap<String, String>,
    /// With the same key, options, files and reports, a repeat gives the same assessment.
    pub key: Option<String>,
    /// It assesses a change's base, which may lack the folder or a target.
    pub(crate) is_base: bool,
    /// The name of a registered repository, shown in place of its folder's.
    pub(crate) name: Option<String>,
    /// Its `commit` is the name of that repository's own branch.
    pub(crate) is_at_tip: bool,
    /// That branch has just been fetched.
    pub(crate) is_fetched: bool,
    /// It is refused unless it is a whole run of that repository.
    pub(crate) must_be_whole: bool,
    /// What a remote caller asked for, which a key then remembers in place of all this.
    pub(crate) request: Option<Digest>,
    /// The files and reports of a client, which stand in for those under `path`.
    pub(crate) upload: Option<Arc<Received>>,
    pub(crate) precheck: Precheck,
}

impl Start {
    /// Assesses the files under `path` with all the policies that apply.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), ..Self::default() }
    }

    /// Lists the subject, and its base.
    pub(super) fn trees(&self, store: &Path) -> Result<(Tree, Option<Tree>)> {
        if let Some(upload) = &self.upload {
            return Ok(upload.trees());
        }
        if self.commit.is_some() && self.expected.branch.is_some() {
            return Err(Error::invalid("only the files on disk are on a branch, and no commit"));
        }
        let kind = if self.is_base { Source::Base } else { Source::Commit };
        let open = |source| Tree::open(&self.path, &source, store);
        let tree = open(self.commit.clone().map_or(Source::Workspace, kind))?;
        let base = self.base.clone().map(Source::Base).map(open).transpose()?;
        self.expected.check_refs(&self.path, base.as_ref().and_then(Tree::commit))?;
        Ok((tree, base))
    }

    /// The targets as the manifest names them. Empty if one is the subject itself.
    pub(super) fn targets_in(&self, tree: &Tree) -> Result<Vec<String>> {
        let exists = |path: &String| path.is_empty() || self.is_base || tree.contains(path);
        let mut targets = Vec::new();
        for target in &self.targets {
            match self.relative(target).filter(exists) {
                Some(path) => targets.push(path),
                None => {
                    let target = target.display();
                    let path = self.path.display();
                    let why = format!("the target {target} is not among the files of {path}");
                    let hint = "a target is relative to the subject, and not ignored by git";
                    return Err(Error::new(ErrorCode::NotFound, why).with_hint(hint));
                }
            }
        }
        if targets.iter().any(String::is_empty) {
            targets.clear();
        }
        Ok(targets)
    }

    pub(super) fn check_labels(&self) -> Result<()> {
        let fits = |text: &String| text.len() <= limits::NAME;
        let label = |(name, value): (&String, _)| !name.is_empty() && fits(name) && fits(value);
        if self.labels.len() > MOST_LABELS || !self.labels.iter().all(label) {
            let most = limits::NAME;
            let why =
                format!("there may be {MOST_LABELS} labels, with names and values of {most} bytes");
            return Err(Error::new(ErrorCode::LimitExceeded, why));
        }
        if self.labels.iter().any(|(name, value)| name.contains('\0') || value.contains('\0')) {
            return Err(Error::invalid("a label cannot have a NUL"));
        }
        Ok(())
    }

    /// The name by which its commit was asked for, or else the branch that `tree` has checked out.
    pub(super) fn reference(&self, tree: &Tree) -> Option<String> {
        let named = self.commit.as_deref().map(assize_analysis::short_name);
        let is_id = |name: &str| tree.commit().is_some_and(|id| id.starts_with(name));
        let reference = named.or(tree.branch());
        reference.filter(|name| assize_kernel::is_name(name) && !is_id(name)).map(String::from)
    }

    /// The start that assesses this change's base. It gets no report, since one about the head
    /// would excuse itself.
    pub(super) fn of_base(&self, commit: Option<String>) -> Self {
        Self {
            config: self.config.clone(),
            policies: self.policies.clone(),
            scanners: self.scanners.clone(),
            targets: self.targets.clone(),
            commit,
            profile: self.profile,
            labels: [("purpose".into(), "baseline".into())].into(),
            no_reuse: self.no_reuse,
            is_base: true,
            name: self.name.clone(),
            upload: self.upload.as_deref().and_then(Received::of_base).map(Arc::new),
            ..Self::new(&self.path)
        }
    }

    /// A target as the manifest would name it. Empty for the subject itself.
    pub(super) fn relative(&self, target: &Path) -> Option<String> {
        let roots = [resolved(&self.path), std::path::absolute(&self.path).ok()?];
        let inside = roots.iter().find_map(|root| target.strip_prefix(root).ok()).unwrap_or(target);
        let parts =
            inside.components().filter(|part| *part != Component::CurDir).map(|part| match part {
                Component::Normal(name) => Some(path_text(name.as_bytes())),
                _ => None,
            });
        Some(parts.collect::<Option<Vec<_>>>()?.join("/"))
    }

    /// Of the subject's real path. A plan holds this, and not the path.
    pub(super) fn folder_digest(&self) -> Digest {
        Frame::new("assize.folder.v1").field(resolved(&self.path).as_os_str().as_bytes()).finish()
    }

    /// The options, as an idempotency key remembers them. No path of this host is among them.
    pub(super) fn digest(&self) -> Digest {
        let mut frame = Frame::new("assize.start.v1");
        let mut option = |name: &str, value: &[u8]| _ = frame.field(name).field(value);
        if self.config.digest != Digest::default() {
            option("config", &self.config.digest.0);
        }
        self.policies.iter().for_each(|id| option("policy", id.as_bytes()));
        self.scanners.iter().for_each(|name| option("scanner", name.as_bytes()));
        for target in self.targets.iter().filter_map(|path| self.relative(path)) {
            option("target", target.as_bytes());
        }
        option("reports", &self.reports.len().to_be_bytes());
        let Expected { branch, base, digest, preflight } = &self.expected;
        let texts = [
            ("commit", &self.commit),
            ("base", &self.base),
            ("expected branch", branch),
            ("expected base", base),
            ("expected digest", digest),
            ("preflight", preflight),
        ];
        for (name, text) in texts {
            text.iter().for_each(|text| option(name, text.as_bytes()));
        }
        match &self.baseline {
            Some(Baseline::Assessment(id)) => option("baseline", id.as_bytes()),
            Some(Baseline::Bundle(_)) => option("bundle", &[]),
            Some(Baseline::Base) => option("baseline of the base", &[]),
            None => {}
        }
        if self.profile != Profile::Standard {
            option("profile", self.profile.name().as_bytes());
        }
        if self.no_reuse {
            option("no reuse", &[]);
        }
        if self.review {
            option("review", &[]);
        }
        self.labels
            .iter()
            .for_each(|(name, value)| option(&format!("label {name}"), value.as_bytes()));
        frame.finish()
    }
}

/// The path with its links followed.
pub(super) fn resolved(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}
