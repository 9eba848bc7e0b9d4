//! What long work tells its observer.

use crate::Assessment;

/// News of work in progress, for [`Assize::open_observed`](crate::Assize::open_observed).
#[derive(Debug)]
#[non_exhaustive]
pub enum Notice<'a> {
    /// A long step has come this far.
    #[non_exhaustive]
    Progress {
        /// What is being done, such as `freezing`.
        step: &'a str,
        /// Units done.
        done: u64,
        /// Units in all, or 0 if that is not known.
        total: u64,
    },
    /// The assessment that is being run has changed.
    Running(&'a Assessment),
    /// A local attempt has failed.
    #[non_exhaustive]
    Failed {
        /// Its role.
        role: &'a str,
        /// What went wrong.
        reason: &'a str,
        /// The end of its standard error, without the secrets that were found in it.
        stderr: &'a str,
    },
}
