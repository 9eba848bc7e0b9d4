//! Where a store is. This is the one place that chooses an engine.

use std::{
    ffi::OsStr,
    fmt,
    path::{Path, PathBuf},
};

use assize_migrations::{self as migrations, Database, IoContext, Progress, Schema};

#[cfg(feature = "postgres")]
use crate::postgres::{self, Address};
use crate::{
    Error,
    engine::{Access, Connected},
    files::{BACKUPS, DATABASE},
    sqlite,
};

/// Shown or debugged, it has no password.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Location {
    /// On SQLite.
    Folder(PathBuf),
    /// This host's files are under `local`, in a folder with the store's id.
    #[cfg(feature = "postgres")]
    Postgres { address: Address, local: PathBuf },
}

impl From<&Path> for Location {
    fn from(folder: &Path) -> Self {
        Self::Folder(folder.into())
    }
}

impl Location {
    /// The store at a `postgres://` URL.
    #[cfg(feature = "postgres")]
    pub fn postgres(url: &str, local: PathBuf) -> Result<Self, migrations::Error> {
        Ok(Self::Postgres { address: Address::parse(url)?, local })
    }

    /// Refuses the URL, since this build has no driver for it.
    #[cfg(not(feature = "postgres"))]
    pub fn postgres(_url: &str, _local: PathBuf) -> Result<Self, migrations::Error> {
        let why = "this build of Assize cannot use PostgreSQL: it was made without the `postgres` feature";
        Err(migrations::Error::Address(why.into()))
    }

    /// The folder that holds the whole store, if one does.
    pub fn as_folder(&self) -> Option<&Path> {
        match self {
            Self::Folder(folder) => Some(folder),
            #[cfg(feature = "postgres")]
            Self::Postgres { .. } => None,
        }
    }

    /// The folder in or under which this host keeps its files. It asks no server.
    pub fn local(&self) -> &Path {
        match self {
            Self::Folder(folder) => folder,
            #[cfg(feature = "postgres")]
            Self::Postgres { local, .. } => local,
        }
    }

    /// What [`Store::folder`](crate::Store::folder) would give, with nothing created or migrated.
    pub fn peek_folder(&self) -> Result<PathBuf, migrations::Error> {
        match self {
            Self::Folder(folder) => Ok(folder.clone()),
            #[cfg(feature = "postgres")]
            Self::Postgres { local, .. } => Ok(local.join(self.peek()?.store_id())),
        }
    }

    /// The store's history, with nothing created or migrated.
    pub fn peek(&self) -> Result<Schema, migrations::Error> {
        match self {
            Self::Folder(folder) => sqlite::peek(folder),
            #[cfg(feature = "postgres")]
            Self::Postgres { address, .. } => postgres::inspect(&address.connect()?),
        }
    }

    /// The path or the URL by which another process opens the store. It may hold a password.
    pub fn secret_address(&self) -> &OsStr {
        match self {
            Self::Folder(folder) => folder.as_ref(),
            #[cfg(feature = "postgres")]
            Self::Postgres { address, .. } => address.secret_url().as_ref(),
        }
    }

    /// The folders and files of this host through which the store could be read or written.
    pub fn secret_places(&self) -> Vec<PathBuf> {
        match self {
            Self::Folder(folder) => {
                // The database may be a link, and SQLite keeps its log beside the real one.
                let database = folder.join(DATABASE).canonicalize().unwrap_or_default();
                let beside = ["", "-wal", "-shm"].map(|end| {
                    let mut name = database.clone().into_os_string();
                    name.push(end);
                    name.into()
                });
                [folder.clone(), folder.join(BACKUPS)].into_iter().chain(beside).collect()
            }
            #[cfg(feature = "postgres")]
            Self::Postgres { address, local } => {
                [address.secret_files(), std::slice::from_ref(local)].concat()
            }
        }
    }

    /// The same place, in whatever folder the process later works.
    pub(crate) fn absolute(mut self) -> Result<Self, migrations::Error> {
        let folder = std::path::absolute(self.local()).at(self.local())?;
        match &mut self {
            Self::Folder(local) => *local = folder,
            #[cfg(feature = "postgres")]
            Self::Postgres { local, .. } => *local = folder,
        }
        Ok(self)
    }

    pub(crate) fn connect(&self, access: Access, progress: Progress) -> Result<Connected, Error> {
        match self {
            Self::Folder(folder) => sqlite::open_store(folder, access, progress),
            #[cfg(feature = "postgres")]
            Self::Postgres { address, local } => {
                postgres::open_store(address, local, access, progress)
            }
        }
    }

    /// Copies a snapshot into this store, which must be absent or have no entry. It commits only if
    /// `confirm` then succeeds.
    pub(crate) fn fill(
        &self,
        from: &dyn Database,
        progress: Progress,
        confirm: &dyn Fn() -> Result<(), migrations::Error>,
    ) -> Result<(), migrations::Error> {
        match self {
            Self::Folder(folder) => sqlite::fill_folder(from, folder, progress, confirm),
            #[cfg(feature = "postgres")]
            Self::Postgres { address, .. } => postgres::fill(from, address, progress, confirm),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(folder) => folder.display().fmt(f),
            #[cfg(feature = "postgres")]
            Self::Postgres { address, .. } => address.fmt(f),
        }
    }
}

#[cfg(test)]
#[cfg(not(feature = "postgres"))]
#[test]
fn a_build_without_postgres_says_so() {
    let refusal = Location::postgres("postgres://me:CANARY@db/assize", PathBuf::new());
    let why = refusal.unwrap_err().to_string();
    assert!(why.contains("without the `postgres` feature") && !why.contains("CANARY"));
}
