//! Where a store is: in a folder, or on PostgreSQL.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use assize_store::migrations::{DATABASE, postgres::Address};

use crate::{Error, Result};

/// Where a store is. Any path converts to one. Shown or debugged, it has no password.
#[derive(Clone, Debug)]
pub struct Location(assize_store::Location);

impl<P: Into<PathBuf>> From<P> for Location {
    fn from(folder: P) -> Self {
        Self(folder.into().as_path().into())
    }
}

impl Location {
    /// The store at a `postgres://` URL. This host keeps its signing key, its migration backups
    /// and its workers' copies under `local`, in a folder with the store's id.
    pub fn postgres(url: &str, local: impl Into<PathBuf>) -> Result<Self> {
        Ok(Self(assize_store::Location {
            folder: local.into(),
            postgres: Some(Address::parse(url)?),
        }))
    }

    /// Its folder, unless it is on PostgreSQL.
    pub fn as_folder(&self) -> Option<&Path> {
        self.0.postgres.is_none().then_some(&self.0.folder)
    }

    /// Whether there is a store there, sound or not. It creates nothing.
    pub async fn exists(&self) -> Result<bool> {
        match self.clone().checked().and(Ok(self.as_folder()))? {
            Some(folder) => Ok(folder.join(DATABASE).exists()),
            None => Ok(crate::Assize::plan_migration(self.clone()).await?.from > 0),
        }
    }

    /// A URL that was taken for a path would become a folder with a password in its name.
    pub(super) fn checked(self) -> Result<assize_store::Location> {
        let path = self.0.folder.to_string_lossy();
        let signs = ["://", "postgres:", "postgresql:", "password=", "host=", "dbname="];
        match signs.iter().any(|sign| path.contains(sign)) {
            true => Err(Error::invalid("a store's folder cannot be a URL or a connection string")
                .with_hint("PostgreSQL's begins with postgres://, and the library takes it through `Location::postgres`")),
            false => Ok(self.0),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0.postgres {
            Some(address) => address.fmt(f),
            None => self.0.folder.display().fmt(f),
        }
    }
}
