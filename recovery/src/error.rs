//! Why a command on an assessment did not take effect.

use std::{io, path::PathBuf};

use assize_kernel::{Refusal, Status};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] assize_store::Error),
    /// With where the assessment stood at the time.
    #[error("{refusal}")]
    Refused { refusal: Refusal, revision: u64, status: Status },
    #[error(transparent)]
    Denied(#[from] assize_governance::Refusal),
    #[error("there is no assessment {0}")]
    NotFound(String),
    #[error("this idempotency key was already used for a different request")]
    KeyReused,
    #[error("this idempotency key started assessment {0}, for other files, reports or options")]
    StartKeyReused(String),
    #[error("{}", Refusal::StaleFence)]
    UnknownFence,
    /// A bundle, checkpoint or backup.
    #[error("{} cannot be used: {}", .0.display(), .1)]
    BadFile(PathBuf, String),
    /// With the kind of signed file that was expected.
    #[error("{} is no {} of Assize, or its first line was changed", .0.display(), .1)]
    OtherFile(PathBuf, &'static str),
    #[error("{} is past the limit of {}", .0.display(), .1)]
    TooLarge(PathBuf, String),
    #[error("a prune erased files while they were being frozen")]
    Erased,
    #[error(
        "all was erased and its room will be used again, but its bytes stay in the file until a prune can rewrite that: {0}"
    )]
    NotRewritten(#[source] assize_store::Error),
    #[error("the store has another journal under the id {0}")]
    Diverged(String),
    #[error("cannot write the output: {0}")]
    Output(#[source] io::Error),
}

impl Error {
    pub fn refusal(&self) -> Option<&Refusal> {
        match self {
            Self::Refused { refusal, .. } => Some(refusal),
            _ => None,
        }
    }

    /// Whether it is the store's, and the same call may succeed later.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Store(cause) if cause.is_passing())
    }
}

impl From<assize_store::migrations::Error> for Error {
    fn from(error: assize_store::migrations::Error) -> Self {
        Self::Store(error.into())
    }
}
