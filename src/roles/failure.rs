//! Why an attempt has no contribution.

use assize_kernel::{Cause, limits};

use crate::Error;

pub(crate) struct Failure {
    pub(crate) cause: Cause,
    pub(crate) reason: String,
}

impl Failure {
    pub(crate) fn new(cause: Cause, reason: impl ToString) -> Self {
        // It may quote a worker's output, of any length.
        let mut reason = reason.to_string();
        if reason.len() > limits::REASON {
            reason.truncate(reason.floor_char_boundary(limits::REASON - '…'.len_utf8()));
            reason.push('…');
        }
        Self { cause, reason }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::new(Cause::Error, error)
    }
}
