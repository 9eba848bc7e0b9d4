//! Ending a lease whose task is done.

use assize_governance::lease::{self, LeaseChange};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Assize, Permission, Result,
    effects::Lease,
    ops::{Operation, caller::Caller},
};

/// Ends a lease, because its task is done.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct CompleteLease {
    lease: String,
    /// Any text of your own. Repeated with it, the request applies once.
    idempotency_key: Option<String>,
}

impl Operation for CompleteLease {
    const NEEDS: Permission = Permission::Work;
    type Answer = Lease;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Lease> {
        let key = self.idempotency_key.as_deref();
        assize.held(&self.lease).await?;
        assize.change::<lease::Lease>(&self.lease, LeaseChange::Completed {}, key).await?;
        assize.lease(&self.lease).await
    }
}

impl Assize {
    /// Ends a lease, and those under it, because its task is done.
    pub async fn complete_lease(&self, id: &str, key: Option<&str>) -> Result<Lease> {
        self.call(CompleteLease { lease: id.into(), idempotency_key: key.map(String::from) }).await
    }
}
