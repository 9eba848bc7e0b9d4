//! Registering a repository.

use std::path::{Path, PathBuf};

use assize_governance::{
    check_name,
    repository::{Place, RepositoryChange},
};

use crate::{
    Assize, Config, Error, Permission, Repository, Result, Start,
    ops::{Operation, caller::Caller},
    report::view::unknown_repository,
    system::blocking,
};

/// Only the host may ask for it, since it names a folder and a file.
struct AddRepository {
    name: String,
    path: PathBuf,
    config: Option<PathBuf>,
    idempotency_key: Option<String>,
}

impl Operation for AddRepository {
    const NEEDS: Permission = Permission::Admin;
    type Answer = Repository;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Repository> {
        let Self { name, path, config, idempotency_key } = self;
        check_name(&name)?;
        Start::new(&path).check(assize.folder()).await?;
        let place = blocking(move || {
            config.iter().try_for_each(|file| Config::load(file).map(drop))?;
            Ok(Place {
                path: absolute(&path)?,
                config: config.as_deref().map(absolute).transpose()?,
            })
        });

        let added = RepositoryChange::Added(place.await?);
        let stored = assize.change(&name, added, idempotency_key.as_deref()).await?;
        Repository::new(name.clone(), &stored.state).ok_or_else(|| unknown_repository(&name))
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
        self.call(AddRepository {
            name: name.into(),
            path,
            config,
            idempotency_key: key.map(String::from),
        })
        .await
    }
}

/// Links are kept, so that one which a deployment moves is followed to its new target.
fn absolute(path: &Path) -> Result<String> {
    let found = std::path::absolute(path).map_err(|cause| Error::file("find", path, cause))?;
    let unfit = |_| Error::invalid(format!("{} is not UTF-8", path.display()));
    found.into_os_string().into_string().map_err(unfit)
}
