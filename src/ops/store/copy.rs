//! Copying the store to another, on either engine.

use super::require_no_fault;
use crate::{
    Assize, Location, Permission, Result, StoreStatus,
    ops::{Operation, caller::Caller},
};

/// Only the host may ask for it, since it names a location.
struct CopyStore(Location);

impl Operation for CopyStore {
    const NEEDS: Permission = Permission::Admin;
    type Answer = StoreStatus;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<StoreStatus> {
        let target = self.0.checked()?;
        let work = move |assize: &Assize| {
            require_no_fault(assize, "nothing was copied")?;
            assize.store().copy_to(&target, &assize.progress())?;
            let copy = assize_store::Store::open(target, &assize.progress())?;
            Ok(StoreStatus::new(&copy, copy.read(|reader| reader.size())?))
        };
        assize.blocking(work).await
    }
}

impl Assize {
    /// Copies the store to one that is absent or empty, on either engine, with every digest
    /// unchanged. It is refused if the store is written to meanwhile.
    pub async fn copy_to(&self, target: impl Into<Location>) -> Result<StoreStatus> {
        self.call(CopyStore(target.into())).await
    }
}
