//! Work on the store as a whole.

pub(crate) mod backup;
pub(crate) mod copy;
pub(crate) mod health;
pub(crate) mod import;
pub(crate) mod migration;
pub(crate) mod prune;
pub(crate) mod rebuild;
pub(crate) mod restore;
pub(crate) mod status;

use assize_recovery as recovery;

use crate::{Assize, Error, ErrorCode, Result, error::Advice};

/// Replays the whole store. `or_else` says what a fault prevented.
fn require_no_fault(assize: &Assize, or_else: &str) -> Result<()> {
    let audit = recovery::verify_store(assize.store(), &assize.progress())?;
    let Some(fault) = audit.faults.first() else { return Ok(()) };
    let why = format!("{or_else}, since the store has a fault: {fault}");
    Err(Error::new(ErrorCode::CorruptStore, why).advising(Advice::ListFaults))
}
