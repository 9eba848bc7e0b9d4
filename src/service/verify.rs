//! Audit replay.

use assize_recovery as recovery;

use crate::{Assize, Result, Verification};

/// What to verify.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Verify {
    /// One assessment. If `None`, the whole store.
    pub id: Option<String>,
}

impl Assize {
    /// Checks every chain and blob, and derives every conclusion again. Faults are a result.
    pub async fn verify(&self, verify: Verify) -> Result<Verification> {
        match verify.id {
            Some(id) => {
                self.with_id(&id, |this, id| {
                    let (audit, state) = recovery::verify_assessment(this.store(), &id)?;
                    Ok(Verification::new(audit, Some(id), state.as_ref()))
                })
                .await
            }
            None => {
                self.blocking(|this| {
                    let audit = recovery::verify_store(this.store(), &this.progress())?;
                    Ok(Verification::new(audit, None, None))
                })
                .await
            }
        }
    }
}
