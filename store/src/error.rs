//! What can go wrong in the store.

use assize_kernel::Digest;
use assize_migrations as migrations;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Database(#[from] migrations::Error),
    #[error("the commit failed, and may or may not have reached the disk: {0}")]
    OutcomeUnknown(#[source] migrations::Error),
    #[error("the disk is full or failing, so nothing was written")]
    RolledBack,
    #[error("the store's writer has stopped")]
    Stopped,
    #[error(
        "the store was opened to read, and is older than this build or on a disk that takes no writes"
    )]
    ReadOnly,
    #[error("the store is in use by another process")]
    InUse,
    #[error("stream {0} is not at the expected head")]
    Moved(String),
    #[error("the store does not have blob {0}")]
    MissingBlob(Digest),
}

impl Error {
    /// Whether the same call may succeed later.
    pub fn is_passing(&self) -> bool {
        match self {
            Self::Database(cause) => cause.is_passing(),
            other => matches!(other, Self::OutcomeUnknown(_) | Self::RolledBack),
        }
    }

    pub(crate) fn migrated() -> Self {
        let why = "the store was migrated or replaced since this process opened it";
        Self::Database(migrations::Error::Unsupported(why.into()))
    }

    pub fn corrupt(fault: impl Into<migrations::Reason>) -> Self {
        Self::Database(migrations::Error::Corrupt(fault.into()))
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::Database(error.into())
    }
}
