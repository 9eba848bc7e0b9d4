//! Where a store is: in a folder, or on PostgreSQL.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use assize_store::files::{DATABASE, release_reserve};

use super::KEY_FILE;
use crate::{Error, Result, confine::Secrets, system::blocking};

/// Where a store is. Any path converts to one. Shown or debugged, it has no password.
#[derive(Clone, Debug)]
pub struct Location(assize_store::Location);

/// A key may be a link to a place outside the store. On PostgreSQL, each store has its own folder.
pub(super) fn secrets_of(store: &assize_store::Location) -> Secrets {
    let inner = store.local().read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let keys = inner.chain([store.local().into()]).map(|folder| folder.join(KEY_FILE));
    Secrets::with(store.secret_places().into_iter().chain(keys))
}

impl<P: Into<PathBuf>> From<P> for Location {
    fn from(folder: P) -> Self {
        Self(folder.into().as_path().into())
    }
}

impl Location {
    /// The store at a `postgres://` URL. This host keeps its signing key, its migration backups
    /// and its workers' copies under `local`, in a folder with the store's id.
    pub fn postgres(url: &str, local: impl Into<PathBuf>) -> Result<Self> {
        Ok(Self(assize_store::Location::postgres(url, local.into())?))
    }

    /// The folder with this host's files, which is no part of any subject.
    pub(crate) fn folder(&self) -> &Path {
        self.0.local()
    }

    /// The places that no role may read. It blocks.
    pub(crate) fn secrets(&self) -> Secrets {
        secrets_of(&self.0)
    }

    /// Whether there is a store there, sound or not. It creates nothing.
    pub async fn exists(&self) -> Result<bool> {
        let location = self.checked()?;
        match location.as_folder() {
            Some(folder) => Ok(folder.join(DATABASE).exists()),
            None => blocking(move || Ok(location.peek()?.version() > 0)).await,
        }
    }

    /// If its disk is short of room, gives back the reserve that the store keeps there. Call it
    /// before you open a store in order to cancel, skip or prune, since opening needs room too.
    pub fn release_reserve(&self) {
        if let Some(folder) = self.0.as_folder() {
            release_reserve(folder);
        }
    }

    /// A URL that was taken for a path would become a folder with a password in its name.
    pub(crate) fn checked(&self) -> Result<assize_store::Location> {
        let path = self.0.local().to_string_lossy();
        let signs = ["postgres:", "postgresql:", "password=", "host=", "dbname="];
        let is_sign = |word: &str| signs.iter().any(|sign| word.starts_with(sign));
        if path.contains("://") || path.split_whitespace().any(is_sign) {
            let hint = "PostgreSQL's begins with postgres://, and the library takes it through \
                        `Location::postgres`";
            let why = "a store's folder cannot be a URL or a connection string";
            return Err(Error::invalid(why).with_hint(hint));
        }
        Ok(self.0.clone())
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
