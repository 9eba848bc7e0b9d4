//! What can go wrong with a database and the files around it.

use std::{
    fmt, io,
    ops::Deref,
    path::{Path, PathBuf},
    sync::Arc,
};

use rusqlite::ErrorCode;

/// Why something failed, in words, with any error that lies behind them.
#[derive(Clone, Debug)]
pub struct Reason {
    words: String,
    cause: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Reason {
    pub fn caused_by(
        words: impl Into<String>,
        cause: impl std::error::Error + Send + Sync + 'static,
    ) -> Self {
        Self { words: words.into(), cause: Some(Arc::new(cause)) }
    }
}

impl<T: Into<String>> From<T> for Reason {
    fn from(words: T) -> Self {
        Self { words: words.into(), cause: None }
    }
}

impl Deref for Reason {
    type Target = str;

    fn deref(&self) -> &str {
        &self.words
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.words)
    }
}

impl std::error::Error for Reason {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.cause.as_deref().map(|cause| cause as _)
    }
}

/// `Clone`, because one failed transaction fails every command in it.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Unsupported(String),
    #[error("the database is damaged: {0}")]
    Corrupt(#[source] Reason),
    #[error("another process has held a lock of the database for too long")]
    Busy,
    #[error("two hosts waited for each other's locks")]
    Deadlock,
    #[error("there is not enough free disk space: {0}")]
    Full(#[source] Reason),
    #[error("{}: {source}", path.display())]
    Io { path: PathBuf, source: Arc<io::Error> },
    #[error("the database failed: {0}")]
    Sql(#[source] Arc<rusqlite::Error>),
    #[error("{0}")]
    Address(String),
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    Postgres(String),
    /// Unlike [`Postgres`](Self::Postgres), it would be refused again.
    #[error("{0}")]
    Forbidden(String),
    #[error(transparent)]
    Disconnected(Reason),
    #[error("PostgreSQL cannot hold a text that has a NUL")]
    Nul,
}

impl Error {
    /// Whether the same call may succeed later.
    pub fn is_passing(&self) -> bool {
        match self {
            Self::Busy | Self::Deadlock | Self::Full(_) | Self::Sql(_) => true,
            Self::Postgres(_) | Self::Disconnected(_) => true,
            Self::Io { source, .. } => is_passing(source),
            _ => false,
        }
    }
}

/// Whether a call on a file may succeed later, with nothing changed but the state of its disk.
pub fn is_passing(error: &io::Error) -> bool {
    use io::ErrorKind::*;
    let is_of_the_file = matches!(
        error.kind(),
        NotFound | AlreadyExists | PermissionDenied | IsADirectory | NotADirectory
    );
    let is_of_the_call =
        matches!(error.kind(), InvalidFilename | InvalidInput | InvalidData | FileTooLarge | Other);
    !is_of_the_file && !is_of_the_call
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::Error::{
            FromSqlConversionFailure, IntegralValueOutOfRange, InvalidColumnType, Utf8Error,
        };
        let wrong_value = matches!(
            error,
            FromSqlConversionFailure(..)
                | IntegralValueOutOfRange(..)
                | InvalidColumnType(..)
                | Utf8Error(..)
        );
        let code = match &error {
            rusqlite::Error::SqlInputError { error, .. } => Some(error.code),
            other => other.sqlite_error_code(),
        };
        match code {
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => Self::Busy,
            Some(ErrorCode::DiskFull) => Self::Full(Reason::caused_by(error.to_string(), error)),
            // Our statements are fixed, so one that cannot be prepared has met a changed schema.
            Some(
                ErrorCode::DatabaseCorrupt
                | ErrorCode::NotADatabase
                | ErrorCode::ConstraintViolation
                | ErrorCode::Unknown,
            ) => Self::Corrupt(Reason::caused_by(error.to_string(), error)),
            _ if wrong_value => Self::Corrupt(Reason::caused_by(error.to_string(), error)),
            _ => Self::Sql(Arc::new(error)),
        }
    }
}

/// Names the file in an I/O error.
pub trait IoContext<T> {
    fn at(self, path: &Path) -> Result<T, Error>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T, Error> {
        self.map_err(|source| match source.kind() {
            io::ErrorKind::StorageFull => {
                Error::Full(Reason::caused_by(format!("{}: {source}", path.display()), source))
            }
            _ => Error::Io { path: path.into(), source: Arc::new(source) },
        })
    }
}
