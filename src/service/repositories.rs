//! Registered repositories, which remote callers name in place of a path.

use std::path::{Path, PathBuf};

use assize_governance::{
    check_name,
    repository::{self, Place, RepositoryChange},
};
use serde::Serialize;

use super::blocking;
use crate::{Assize, Config, Error, ErrorCode, Permission, Result, Start};

/// The label that names an assessment's registered repository.
pub(crate) const REPOSITORY_LABEL: &str = "repository";

/// A folder of this host that may be assessed by its name.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Repository {
    /// Its name.
    pub name: String,
    /// Its folder.
    pub path: PathBuf,
    /// The configuration that each start reads anew.
    pub config: Option<PathBuf>,
    /// Whether it may be assessed.
    pub enabled: bool,
}

impl Repository {
    fn new(name: String, state: &repository::Repository) -> Option<Self> {
        let Place { path, config } = state.place.clone()?;
        Some(Self {
            name,
            path: path.into(),
            config: config.map(Into::into),
            enabled: state.enabled,
        })
    }
}

impl Assize {
    /// Registers a folder, with the configuration that its assessments use.
    pub async fn add_repository(
        &self,
        name: &str,
        path: PathBuf,
        config: Option<PathBuf>,
        key: Option<&str>,
    ) -> Result<Repository> {
        self.require(Permission::Admin)?;
        check_name(name)?;
        Start::new(&path).check(self.folder()).await?;
        let place = blocking(move || {
            config.iter().try_for_each(|file| Config::load(file).map(drop))?;
            Ok(Place {
                path: absolute(&path)?,
                config: config.as_deref().map(absolute).transpose()?,
            })
        });
        self.change_repository(name, RepositoryChange::Added(place.await?), key).await
    }

    /// Refuses new assessments of a repository. Those that have begun go on.
    pub async fn disable_repository(&self, name: &str, key: Option<&str>) -> Result<Repository> {
        self.require(Permission::Admin)?;
        self.change_repository(name, RepositoryChange::Disabled {}, key).await
    }

    async fn change_repository(
        &self,
        name: &str,
        change: RepositoryChange,
        key: Option<&str>,
    ) -> Result<Repository> {
        let changed = self.change(name, change, key).await?;
        Repository::new(name.into(), &changed.state).ok_or_else(|| unknown(name))
    }

    /// Every registered repository, disabled ones too.
    pub async fn repositories(&self) -> Result<Vec<Repository>> {
        self.each(Repository::new).await
    }

    /// A redactor that knows the folders of the store, the repositories and their configurations.
    pub(crate) async fn redactor(&self) -> Result<crate::redact::Redactor> {
        let registered = self.repositories().await?.into_iter();
        let folders = registered
            .flat_map(|it| [Some(it.path), it.config.and_then(|file| Some(file.parent()?.into()))]);
        Ok(crate::redact::Redactor::new(folders.flatten().chain([self.folder().into()])))
    }

    /// A start of a registered repository, under its configuration as that now stands.
    pub(crate) fn registered(&self, name: &str, even_if_disabled: bool) -> Result<Start> {
        check_name(name)?;
        let stored = self.store().read(|reader| self.ledger.folded(reader, name))?;
        let found = Repository::new(name.into(), &stored.state).ok_or_else(|| unknown(name))?;
        if !found.enabled && !even_if_disabled {
            return Err(Error::new(
                ErrorCode::Conflict,
                format!("repository `{name}` is disabled"),
            ));
        }
        let mut start = Start::new(found.path);
        start.config = found.config.map(Config::load).transpose()?.unwrap_or_default();
        start.labels.insert(REPOSITORY_LABEL.into(), name.into());
        start.name = Some(found.name);
        Ok(start)
    }
}

fn unknown(name: &str) -> Error {
    Error::new(ErrorCode::NotFound, format!("there is no repository `{name}`"))
}

/// Links are kept, so that one which a deployment moves is followed to its new target.
fn absolute(path: &Path) -> Result<String> {
    let found = std::path::absolute(path).map_err(|cause| Error::file("find", path, cause))?;
    let unfit = |_| Error::invalid(format!("{} is not UTF-8", path.display()));
    found.into_os_string().into_string().map_err(unfit)
}
