//! The one error type of the library, with the codes that scripts rely on.

mod advice;
mod convert;

use std::{fmt, io, path::Path, sync::Arc};

use assize_kernel::named;
use assize_store::migrations;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use advice::Advice;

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
    /// What the hint says, if a surface may have better words for it.
    #[serde(skip)]
    advice: Option<Advice>,
    #[serde(skip)]
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// An error of the given kind.
    pub fn new(code: ErrorCode, message: impl fmt::Display) -> Self {
        let retryable = matches!(code, ErrorCode::Unavailable | ErrorCode::OutcomeUnknown);
        Self {
            code,
            message: message.to_string(),
            retryable,
            hint: None,
            advice: None,
            source: None,
        }
    }

    /// Adds advice on what to do about it.
    pub fn with_hint(self, hint: impl fmt::Display) -> Self {
        Self { hint: Some(hint.to_string()), advice: None, ..self }
    }

    pub(crate) fn advising(self, advice: Advice) -> Self {
        Self { hint: Some(advice.name().into()), advice: Some(advice), ..self }
    }

    /// Advice travels as its words. This knows them again, in an error that a server sent.
    #[cfg(feature = "http-client")]
    pub(crate) fn with_known_advice(self) -> Self {
        let advice = Advice::ALL.iter().copied().find(|it| self.hint() == Some(it.name()));
        Self { advice, ..self }
    }

    #[cfg(feature = "mcp")]
    pub(crate) fn unsafe_to_repeat(self) -> Self {
        Self { retryable: false, ..self }
    }

    pub(crate) fn advice(&self) -> Option<Advice> {
        self.advice
    }

    pub(crate) fn caused_by(self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self { source: Some(Arc::new(source)), ..self }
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

    /// The same error, with each of its texts changed.
    pub(crate) fn reworded(self, reword: impl Fn(&str) -> String) -> Self {
        Self { message: reword(&self.message), hint: self.hint.as_deref().map(reword), ..self }
    }

    /// The same error, said to be about `what`.
    pub(crate) fn about(self, what: impl fmt::Display) -> Self {
        Self { message: format!("{what}: {}", self.message), ..self }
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
            let error = match cause.kind() {
                NotFound => Self::new(ErrorCode::NotFound, message),
                IsADirectory | NotADirectory | PermissionDenied => Self::invalid(message),
                _ => Self::unavailable(message, migrations::is_passing(&cause)),
            };
            error.caused_by(cause)
        })
    }

    /// Suggests whichever of `known` is closest to a misspelt `word`.
    pub(crate) fn suggest<'a>(self, word: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let closeness = |name: &str| {
            if name.contains(word) {
                1.0
            } else {
                strsim::normalized_damerau_levenshtein(word, name)
            }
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

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.source.as_deref()?)
    }
}

/// Carries an error through a callback that can return only `io::Error`.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}
