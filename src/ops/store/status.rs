//! Saying what a store holds.

use serde::{Deserialize, Serialize};

use crate::{
    Assize, Permission, Result, StoreStatus,
    ops::{Operation, caller::Caller},
};

#[derive(Serialize, Deserialize)]
struct GetStoreStatus {}

impl Operation for GetStoreStatus {
    const NEEDS: Permission = Permission::Read;
    type Answer = StoreStatus;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<StoreStatus> {
        let size =
            assize.blocking(|assize| Ok(assize.store().read(|reader| reader.size())?)).await?;
        Ok(StoreStatus::new(assize.store(), size))
    }
}

impl Assize {
    /// The store's schema, history and size.
    pub async fn store_status(&self) -> Result<StoreStatus> {
        self.call(GetStoreStatus {}).await
    }
}
