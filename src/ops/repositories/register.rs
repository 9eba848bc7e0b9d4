//! Registering a repository, and changing its registration.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use assize_governance::{
    check_name,
    repository::{self, Place, RepositoryChange},
};

use crate::{
    Assize, Config, Error, Permission, Repository, Result,
    ops::{Operation, caller::Caller},
    report::view::unknown_repository,
    system::blocking,
    text::parse,
};

/// What to register. Whatever is `None` stays as it is, or for a new repository has its default.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RepositorySettings {
    /// Its folder. A new repository needs one.
    pub path: Option<PathBuf>,
    /// The configuration that each start reads anew, or `Some(None)` for none.
    pub config: Option<Option<PathBuf>>,
    /// Its own branch. The default is the one that is checked out.
    pub branch: Option<String>,
    /// Whether each start by its name fetches from `origin` first.
    pub fetch: Option<bool>,
    /// For how long a whole run says how it stands. The default is 8 days.
    pub max_age: Option<Duration>,
}

/// Only the host may ask for it, since it names a folder and a file.
struct Register {
    name: String,
    settings: RepositorySettings,
    is_new: bool,
    idempotency_key: Option<String>,
}

impl Operation for Register {
    const NEEDS: Permission = Permission::Admin;
    type Answer = Repository;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Repository> {
        let Self { name, settings, is_new, idempotency_key } = self;
        check_name(&name)?;
        let mut earlier = None;
        if !is_new {
            let place = assize.folded::<repository::Repository>(&name).await?.state.place.clone();
            earlier = Some(place.ok_or_else(|| unknown_repository(&name))?);
        }
        let store = assize.folder().to_owned();
        let place = blocking(move || settings.applied_to(earlier, &store)).await?;
        let change = if is_new { RepositoryChange::Added } else { RepositoryChange::Changed };
        let stored = assize.change(&name, change(place), idempotency_key.as_deref()).await?;
        Repository::new(name.clone(), &stored.state).ok_or_else(|| unknown_repository(&name))
    }
}

impl RepositorySettings {
    /// Refuses a registration with which no start could succeed. It blocks.
    fn applied_to(self, earlier: Option<Place>, store: &Path) -> Result<Place> {
        let is_new = earlier.is_none();
        let mut place = earlier.unwrap_or_default();
        match &self.path {
            Some(path) => place.path = absolute(path)?,
            None if is_new => return Err(Error::invalid("a new repository needs a folder")),
            None => {}
        }
        if let Some(config) = &self.config {
            config.iter().try_for_each(|file| Config::load(file).map(drop))?;
            place.config = config.as_deref().map(absolute).transpose()?;
        }
        place.fetch = self.fetch.unwrap_or(place.fetch);
        place.max_age_ms = self.max_age.map(parse::millis).or(place.max_age_ms);
        if self.path.is_none() && self.branch.is_none() && self.fetch != Some(true) {
            return Ok(place);
        }

        let folder = Path::new(&place.path);
        assize_analysis::check_folder(self.path.as_deref().unwrap_or(folder), store)?;
        let is_named = self.branch.is_some();
        place.branch = match self.branch.or(place.branch) {
            Some(name) => Some(name),
            None => assize_analysis::branch(folder)?,
        };
        match &place.branch {
            Some(name)
                if name.contains(|it: char| it.is_whitespace() || "~^:?*[{\\".contains(it)) =>
            {
                return Err(Error::invalid(format!("`{name}` cannot be the name of a branch")));
            }
            Some(name) if place.fetch => assize_analysis::fetch(folder, name)?,
            Some(name)
                if is_named && assize_analysis::tip(folder, Some(name), false)?.is_none() =>
            {
                return Err(Error::invalid(format!("{} has no branch `{name}`", folder.display())));
            }
            None if place.fetch => {
                let why = format!("{} is on no branch, so name the one to fetch", folder.display());
                return Err(Error::invalid(why));
            }
            _ => {}
        }
        Ok(place)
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
        let settings =
            RepositorySettings { path: Some(path), config: Some(config), ..Default::default() };
        self.add_repository_with(name, settings, key).await
    }

    /// Like [`add_repository`](Self::add_repository), with every setting.
    pub async fn add_repository_with(
        &self,
        name: &str,
        settings: RepositorySettings,
        key: Option<&str>,
    ) -> Result<Repository> {
        let idempotency_key = key.map(String::from);
        self.call(Register { name: name.into(), settings, is_new: true, idempotency_key }).await
    }

    /// Changes a registration. The repository keeps its history and its acceptances.
    pub async fn set_repository(
        &self,
        name: &str,
        settings: RepositorySettings,
        key: Option<&str>,
    ) -> Result<Repository> {
        let idempotency_key = key.map(String::from);
        self.call(Register { name: name.into(), settings, is_new: false, idempotency_key }).await
    }
}

/// Links are kept, so that one which a deployment moves is followed to its new target.
fn absolute(path: &Path) -> Result<String> {
    let found = std::path::absolute(path).map_err(|cause| Error::file("find", path, cause))?;
    let unfit = |_| Error::invalid(format!("{} is not UTF-8", path.display()));
    found.into_os_string().into_string().map_err(unfit)
}
