//! The one error type of the library, with the codes that scripts rely on.

use std::{fmt, io, path::Path};

use assize_analysis::FreezeError;
use assize_kernel::{Refusal, Status, named};
use assize_store::migrations;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const FREEING: &str = "`assize cancel`, `resume --skip` and `store prune` work on a full disk";

/// The result of every call of the library.
pub type Result<T, E = Error> = std::result::Result<T, E>;

named! {
    /// The kind of an [`Error`].
    #[non_exhaustive]
    pub enum ErrorCode {
        /// The request is malformed or cannot be carried out as given.
        InvalidRequest = "INVALID_REQUEST",
        /// Something that the request names does not exist.
        NotFound = "NOT_FOUND",
        /// The caller may not do this.
        Unauthorized = "UNAUTHORIZED",
        /// The assessment is not in a state that allows this.
        Conflict = "CONFLICT",
        /// The key was already used for another request.
        IdempotencyConflict = "IDEMPOTENCY_CONFLICT",
        /// The fence belongs to no running attempt.
        StaleFence = "STALE_FENCE",
        /// Cancellation was requested.
        Canceled = "CANCELED",
        /// The time allowed ran out.
        DeadlineExceeded = "DEADLINE_EXCEEDED",
        /// The input is past a documented limit.
        LimitExceeded = "LIMIT_EXCEEDED",
        /// The deep profile was asked for, and the configuration gives it no model that it may call.
        NoEligibleRoleComposition = "NO_ELIGIBLE_ROLE_COMPOSITION",
        /// The store is damaged.
        CorruptStore = "CORRUPT_STORE",
        /// The database is from a newer Assize, or from another program.
        UnsupportedSchema = "UNSUPPORTED_SCHEMA",
        /// A commit failed and may still have taken effect. Repeat it with its key.
        OutcomeUnknown = "OUTCOME_UNKNOWN",
        /// The store or a file cannot be used at the moment. Earlier steps of the call may stand.
        Unavailable = "UNAVAILABLE",
        /// A fault in Assize itself.
        Internal = "INTERNAL",
    }
}

/// A refusal or a failure. Its text may quote a repository, so show it as [`Plain`](crate::Plain).
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Error {
    code: ErrorCode,
    message: String,
    retryable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    hint: Option<String>,
}

impl Error {
    /// An error of the given kind.
    pub fn new(code: ErrorCode, message: impl fmt::Display) -> Self {
        let retryable = matches!(code, ErrorCode::Unavailable | ErrorCode::OutcomeUnknown);
        Self { code, message: message.to_string(), retryable, hint: None }
    }

    /// Adds advice on what to do about it.
    pub fn with_hint(self, hint: impl fmt::Display) -> Self {
        Self { hint: Some(hint.to_string()), ..self }
    }

    /// Its kind.
    pub fn code(&self) -> ErrorCode {
        self.code
    }

    /// Advice on what to do about it.
    pub fn hint(&self) -> Option<&str> {
        self.hint.as_deref()
    }

    /// Whether the same request may succeed later.
    pub fn is_retryable(&self) -> bool {
        self.retryable
    }

    #[doc(hidden)]
    pub fn reworded(self, reword: impl Fn(&str) -> String) -> Self {
        Self { message: reword(&self.message), hint: self.hint.as_deref().map(reword), ..self }
    }

    /// The store, a file or a server cannot be used. `may_pass` says whether that is worth waiting out.
    pub(crate) fn unavailable(message: impl fmt::Display, may_pass: bool) -> Self {
        Self { retryable: may_pass, ..Self::new(ErrorCode::Unavailable, message) }
    }

    pub(crate) fn invalid(message: impl fmt::Display) -> Self {
        Self::new(ErrorCode::InvalidRequest, message)
    }

    pub(crate) fn internal(message: impl fmt::Display) -> Self {
        Self::new(ErrorCode::Internal, message)
    }

    /// A failure to `action` a file.
    pub(crate) fn file(action: &str, path: &Path, cause: io::Error) -> Self {
        use io::ErrorKind::{IsADirectory, NotADirectory, NotFound, PermissionDenied};
        cause.downcast::<Self>().unwrap_or_else(|cause| {
            let message = format!("cannot {action} {}: {cause}", path.display());
            match cause.kind() {
                NotFound => Self::new(ErrorCode::NotFound, message),
                IsADirectory | NotADirectory | PermissionDenied => Self::invalid(message),
                _ => Self::unavailable(message, migrations::is_passing(&cause)),
            }
        })
    }

    /// Suggests whichever of `known` is closest to a misspelt `word`.
    pub(crate) fn suggest<'a>(self, word: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let closeness = |name: &str| match name.contains(word) {
            true => 1.0,
            false => strsim::normalized_damerau_levenshtein(word, name),
        };
        let best = known.into_iter().max_by(|a, b| closeness(a).total_cmp(&closeness(b)));
        match best.filter(|name| closeness(name) >= 0.6) {
            Some(name) => self.with_hint(format!("did you mean `{name}`?")),
            None => self,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Carries an error through a callback that can return only `io::Error`.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

impl From<migrations::Error> for Error {
    fn from(error: migrations::Error) -> Self {
        use migrations::Error::*;
        match error {
            Unsupported(_) => Self::new(ErrorCode::UnsupportedSchema, error)
                .with_hint("upgrade Assize, or name another store with --store"),
            Corrupt(_) => Self::new(ErrorCode::CorruptStore, error)
                .with_hint("`assize verify` lists the faults, if the store still opens"),
            Io { ref source, .. } if source.kind() == io::ErrorKind::NotFound => {
                Self::new(ErrorCode::NotFound, error)
            }
            Io { ref source, .. } if source.kind() == io::ErrorKind::IsADirectory => {
                Self::invalid(error)
            }
            Address(_) | Nul => Self::invalid(error),
            Conflict(_) => Self::new(ErrorCode::Conflict, error),
            Full(_) => Self::new(ErrorCode::Unavailable, error).with_hint(FREEING),
            Busy | Deadlock | Io { .. } | Sql(_) | Postgres(_) | Forbidden(_) | Disconnected(_) => {
                Self::unavailable(&error, error.is_passing())
            }
        }
    }
}

impl From<assize_store::Error> for Error {
    fn from(error: assize_store::Error) -> Self {
        use assize_store::Error::*;
        match error {
            Database(cause) => cause.into(),
            OutcomeUnknown(_) => Self::new(ErrorCode::OutcomeUnknown, error)
                .with_hint("repeat the command with the same --key: it then applies once"),
            RolledBack => Self::new(ErrorCode::Unavailable, error).with_hint(FREEING),
            Stopped | ReadOnly => Self::unavailable(error, false),
            InUse => Self::new(ErrorCode::Unavailable, error)
                .with_hint("stop `assize serve`, and any run"),
            Moved(_) | MissingBlob(_) => Self::new(ErrorCode::CorruptStore, error),
        }
    }
}

impl From<assize_recovery::Error> for Error {
    fn from(error: assize_recovery::Error) -> Self {
        use assize_recovery::Error::*;
        match error {
            Store(cause) => cause.into(),
            Denied(refusal) => refusal.into(),
            NotFound(_) => Self::new(ErrorCode::NotFound, error),
            UnknownFence => Self::new(ErrorCode::StaleFence, error),
            KeyReused => Self::new(ErrorCode::IdempotencyConflict, error),
            StartKeyReused(_) => Self::new(ErrorCode::IdempotencyConflict, error)
                .with_hint("resume that assessment by its id, or start another with a new key"),
            BadFile(..) => Self::invalid(error),
            OtherFile(..) => Self::invalid(error).with_hint(
                "`verify` takes a bundle, `verify --checkpoint` a checkpoint, and `cert verify` a certificate",
            ),
            TooLarge(..) => Self::new(ErrorCode::LimitExceeded, error),
            Diverged(_) => Self::new(ErrorCode::Conflict, error),
            Output(_) | Erased | NotRewritten(_) => Self::new(ErrorCode::Unavailable, error),
            Refused { refusal, revision, status } => match code_of(&refusal) {
                ErrorCode::Conflict => {
                    let message = format!("{refusal} (it is {status} at revision {revision})");
                    let hint = match (&refusal, status) {
                        (Refusal::Owned, _) => {
                            Some("wait for it, or take over with `assize resume --force`")
                        }
                        (Refusal::WrongStatus(_), Status::Sealed) => {
                            Some("there is nothing left to do; `assize status` shows its verdict")
                        }
                        (Refusal::NothingToResume, Status::Blocked) => {
                            Some("a review waits for `assize risk accept` or `deny`")
                        }
                        _ => None,
                    };
                    let hint = hint.map(String::from);
                    Self { hint, ..Self::new(ErrorCode::Conflict, message) }
                }
                code => Self::new(code, refusal),
            },
        }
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
        WrongRevision(_) | WrongStatus(_) | Owned | Deposed | WrongStage(..) | NothingToResume
        | BudgetHeld | NotQuiet | NotUnderReview(_) => ErrorCode::Conflict,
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
        Self::new(code, refusal)
    }
}

impl From<FreezeError> for Error {
    fn from(error: FreezeError) -> Self {
        match error {
            FreezeError::NotFound(_) => Self::new(ErrorCode::NotFound, error),
            FreezeError::Invalid(_) | FreezeError::Git(_) => Self::invalid(error),
            FreezeError::Limit(_) => Self::new(ErrorCode::LimitExceeded, error),
            FreezeError::Changing(_) => Self::new(ErrorCode::Unavailable, error),
            FreezeError::Io { action, path, cause } => Self::file(action, &path, cause),
        }
    }
}
