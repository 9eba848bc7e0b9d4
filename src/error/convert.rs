//! The code and the advice for each error of the crates below.

use std::io;

use assize_analysis::FreezeError;
use assize_kernel::{Refusal, Status};
use assize_store::migrations;

use super::advice::Advice;
use crate::{Error, ErrorCode};

impl From<migrations::Error> for Error {
    fn from(error: migrations::Error) -> Self {
        use migrations::Error::*;
        let converted = match &error {
            Unsupported(_) => {
                Self::new(ErrorCode::UnsupportedSchema, &error).advising(Advice::Upgrade)
            }
            Corrupt(_) => Self::new(ErrorCode::CorruptStore, &error).advising(Advice::ListFaults),
            Io { source, .. } if source.kind() == io::ErrorKind::NotFound => {
                Self::new(ErrorCode::NotFound, &error)
            }
            Io { source, .. } if source.kind() == io::ErrorKind::IsADirectory => {
                Self::invalid(&error)
            }
            Address(_) | Nul => Self::invalid(&error),
            Conflict(_) => Self::new(ErrorCode::Conflict, &error),
            Full(_) => Self::new(ErrorCode::Unavailable, &error).advising(Advice::FreeDisk),
            Busy | Deadlock | Io { .. } | Sql(_) | Postgres(_) | Forbidden(_) | Disconnected(_) => {
                Self::unavailable(&error, error.is_passing())
            }
        };
        converted.caused_by(error)
    }
}

impl From<assize_store::Error> for Error {
    fn from(error: assize_store::Error) -> Self {
        use assize_store::Error::*;
        let converted = match error {
            Database(cause) => return cause.into(),
            OutcomeUnknown(_) => {
                Self::new(ErrorCode::OutcomeUnknown, &error).advising(Advice::RepeatWithKey)
            }
            RolledBack => Self::new(ErrorCode::Unavailable, &error).advising(Advice::FreeDisk),
            Stopped | ReadOnly => Self::unavailable(&error, false),
            InUse => Self::new(ErrorCode::Unavailable, &error).advising(Advice::StopOtherUsers),
            Moved(_) | MissingBlob(_) => Self::new(ErrorCode::CorruptStore, &error),
        };
        converted.caused_by(error)
    }
}

impl From<assize_recovery::Error> for Error {
    fn from(error: assize_recovery::Error) -> Self {
        use assize_recovery::Error::*;
        let converted = match error {
            Store(cause) => return cause.into(),
            Denied(refusal) => return refusal.into(),
            Refused { ref refusal, revision, status } => refused(refusal, revision, status),
            NotFound(_) => Self::new(ErrorCode::NotFound, &error),
            UnknownFence => Self::new(ErrorCode::StaleFence, &error),
            KeyReused => Self::new(ErrorCode::IdempotencyConflict, &error),
            StartKeyReused(_) => Self::new(ErrorCode::IdempotencyConflict, &error)
                .with_hint("resume that assessment by its id, or start another with a new key"),
            BadFile(..) => Self::invalid(&error),
            OtherFile(..) => Self::invalid(&error).advising(Advice::MatchFileToCheck),
            TooLarge(..) => Self::new(ErrorCode::LimitExceeded, &error),
            Diverged(_) => Self::new(ErrorCode::Conflict, &error),
            Output(_) | Erased | NotRewritten(_) => Self::new(ErrorCode::Unavailable, &error),
        };
        converted.caused_by(error)
    }
}

/// A conflict says where the assessment stands, since the caller expected otherwise.
fn refused(refusal: &Refusal, revision: u64, status: Status) -> Error {
    let code = code_of(refusal);
    if code != ErrorCode::Conflict {
        return Error::new(code, refusal);
    }
    let error = Error::new(code, format!("{refusal} (it is {status} at revision {revision})"));
    match (refusal, status) {
        (Refusal::HandedOver, _) => error.advising(Advice::ImportTransfer),
        (Refusal::Owned, _) => error.advising(Advice::TakeOver),
        (Refusal::WrongStatus(_), Status::Sealed) => error.advising(Advice::ReadVerdict),
        (Refusal::NothingToResume, Status::Blocked) => error.advising(Advice::DecideReview),
        _ => error,
    }
}

fn code_of(refusal: &Refusal) -> ErrorCode {
    use Refusal::*;
    match refusal {
        BadPlan(_) | Invalid(_) | Rejected { .. } => ErrorCode::InvalidRequest,
        Limit(_) => ErrorCode::LimitExceeded,
        UnknownRole(_) | UnknownFinding(_) => ErrorCode::NotFound,
        StaleFence => ErrorCode::StaleFence,
        Canceled => ErrorCode::Canceled,
        WrongRevision(_) | Outdated | WrongStatus(_) | Owned | Deposed | WrongStage(..)
        | NothingToResume | HandedOver | BudgetHeld | NotQuiet | NotUnderReview(_) => {
            ErrorCode::Conflict
        }
    }
}

impl From<assize_governance::Refusal> for Error {
    fn from(refusal: assize_governance::Refusal) -> Self {
        use assize_governance::Refusal::*;
        let code = match refusal {
            Invalid(_) => ErrorCode::InvalidRequest,
            Unknown(_) => ErrorCode::NotFound,
            Conflict(_) => ErrorCode::Conflict,
            Forbidden(_) => ErrorCode::Unauthorized,
            Limit(_) => ErrorCode::LimitExceeded,
        };
        Self::new(code, &refusal).caused_by(refusal)
    }
}

impl From<FreezeError> for Error {
    fn from(error: FreezeError) -> Self {
        let code = match error {
            FreezeError::Io { action, path, cause } => return Self::file(action, &path, cause),
            FreezeError::NotFound(_) => ErrorCode::NotFound,
            FreezeError::Invalid(_) | FreezeError::Git(_) => ErrorCode::InvalidRequest,
            FreezeError::Limit(_) => ErrorCode::LimitExceeded,
            FreezeError::Changing(_) => ErrorCode::Unavailable,
        };
        Self::new(code, &error).caused_by(error)
    }
}
