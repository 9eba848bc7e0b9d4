//! Making the projections again.

use assize_recovery as recovery;
use serde::{Deserialize, Serialize};

use crate::{
    Assize, Fault, Permission, Rebuilt, Result,
    ops::{Operation, caller::Caller},
};

#[derive(Serialize, Deserialize)]
struct Rebuild {}

impl Operation for Rebuild {
    const NEEDS: Permission = Permission::Admin;
    type Answer = Rebuilt;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Rebuilt> {
        let work = |assize: &Assize| {
            let faults =
                recovery::rebuild(assize.store(), assize.actor.clone(), &assize.progress())?;
            Ok(Rebuilt { repaired: faults.into_iter().map(Fault::new).collect() })
        };
        assize.blocking(work).await
    }
}

impl Assize {
    /// Makes the projections again from the journal. A store with any other fault is refused.
    pub async fn rebuild(&self) -> Result<Rebuilt> {
        self.call(Rebuild {}).await
    }
}
