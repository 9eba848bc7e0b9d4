//! Saying where a lease stands.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Assize, Permission, Result,
    effects::Lease,
    ops::{Operation, caller::Caller},
};

/// Says where a lease stands.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct GetLease {
    pub(crate) lease: String,
}

impl Operation for GetLease {
    const NEEDS: Permission = Permission::Read;
    type Answer = Lease;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Lease> {
        assize
            .blocking(move |assize| {
                assize.store().read(|reader| Lease::new(assize, reader, &self.lease))
            })
            .await
    }
}

impl Assize {
    /// Where a lease stands.
    pub async fn lease(&self, id: &str) -> Result<Lease> {
        self.call(GetLease { lease: id.into() }).await
    }
}
