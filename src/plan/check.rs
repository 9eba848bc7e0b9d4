//! The checks of a start that need no store.

use std::{
    fmt,
    path::Path,
    sync::{Arc, Mutex},
};

use assize_analysis::Tree;
use assize_kernel::Role;

use super::baseline::Bundled;
use crate::{
    Assize, Baseline, Error, Location, Profile, Result, Start, config::ProgramFiles,
    confine::Secrets, roles::builtin::selection::Selection, system::blocking,
};

/// A request that has passed them all.
pub(super) struct Checked {
    pub(super) tree: Tree,
    pub(super) base: Option<Tree>,
    pub(super) targets: Vec<String>,
    pub(super) work: Work,
}

/// What a request asks for, whatever its subject holds.
pub(super) struct Work {
    pub(super) bundle: Option<Bundled>,
    pub(super) selection: Selection,
    pub(super) roles: Vec<Role>,
    pub(super) programs: ProgramFiles,
}

/// The result of a check, kept for the one start that follows it at once.
#[derive(Clone, Default)]
pub(crate) struct Precheck(Arc<Mutex<Option<Checked>>>);

impl Precheck {
    fn take(&self) -> Option<Checked> {
        self.0.lock().ok()?.take()
    }
}

impl fmt::Debug for Precheck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

impl Start {
    /// Finds the mistakes that a start would refuse at once, without creating `store`.
    pub async fn check(&self, store: impl Into<Location>) -> Result<()> {
        let start = self.clone();
        let store = store.into();
        blocking(move || start.checked(store.folder(), &store.secrets()).map(drop)).await
    }

    /// Awaits `create` once no option or name in the request is mistaken. A subject that cannot be
    /// listed or read may still be refused after that. The start that is made next, unchanged,
    /// need not list it again.
    pub(crate) async fn check_and_create(
        mut self,
        store: Location,
        create: impl Future<Output = Result<Assize>>,
    ) -> Result<(Assize, Self)> {
        let needs_listing = self.names_files_or_revisions();
        let start = self.clone();
        let folder = store.folder().to_owned();
        let work = blocking(move || {
            let work = start.work(&store.secrets())?;
            assize_analysis::check_folder(&start.path, store.folder())?;
            Ok(work)
        });
        let work = work.await?;
        let listed = blocking(move || {
            let checked = self.list(work, &folder)?;
            self.precheck = Precheck(Arc::new(Mutex::new(Some(checked))));
            Ok(self)
        });
        // The one mostly waits for git, and the other for the disk.
        let (start, assize) = if needs_listing {
            (listed.await?, create.await)
        } else {
            let (start, assize) = tokio::join!(listed, create);
            (start?, assize)
        };
        Ok((assize?, start))
    }

    /// Whether it may have a mistake that only the subject's listing shows.
    fn names_files_or_revisions(&self) -> bool {
        let revisions = [&self.commit, &self.base, &self.expected.branch, &self.expected.base];
        !self.targets.is_empty() || revisions.iter().any(|name| name.is_some())
    }

    pub(super) fn checked(&self, store: &Path, secrets: &Secrets) -> Result<Checked> {
        match self.precheck.take() {
            Some(checked) => Ok(checked),
            None => self.list(self.work(secrets)?, store),
        }
    }

    fn work(&self, secrets: &Secrets) -> Result<Work> {
        let named = Some(&self.policies[..]).filter(|ids| !ids.is_empty());
        let selection = Selection::new(named.or(self.config.policies.as_deref()))?;
        let (roles, programs) = self.roles(secrets)?;
        self.check_labels()?;
        if self.base.is_none() && self.baseline == Some(Baseline::Base) {
            return Err(Error::invalid("there is no base to be the baseline"));
        }
        if self.profile == Profile::Deep {
            self.config.deep.check()?;
        }
        let bundle = match &self.baseline {
            Some(Baseline::Bundle(file)) => Some(Bundled::read(file)?),
            _ => None,
        };
        Ok(Work { bundle, selection, roles, programs })
    }

    fn list(&self, work: Work, store: &Path) -> Result<Checked> {
        let (tree, base) = self.trees(store)?;
        let targets = self.targets_in(&tree)?;
        Ok(Checked { tree, base, targets, work })
    }
}
