//! Withdrawing a lease, or its whole mission.

use assize_governance::lease::{
    self, LeaseChange,
    account::{Account, AccountChange},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Assize, Permission, Result,
    effects::Lease,
    ops::{Operation, caller::Caller},
};

/// Withdraws a lease, and those under it.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct RevokeLease {
    pub(crate) lease: String,
    /// Withdraw its whole mission for good: every lease with its `mission_id` and principal.
    #[serde(default)]
    pub(crate) mission: bool,
    /// Any text of your own. Repeated with it, the request applies once.
    pub(crate) idempotency_key: Option<String>,
}

impl Operation for RevokeLease {
    const NEEDS: Permission = Permission::Cancel;
    type Answer = Lease;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Lease> {
        let key = self.idempotency_key.as_deref();
        if self.mission {
            let account = assize.chain(&self.lease).await?.accounts().swap_remove(0);
            assize.change::<Account>(&account, AccountChange::Revoked {}, key).await?;
        } else {
            assize.change::<lease::Lease>(&self.lease, LeaseChange::Revoked {}, key).await?;
        }
        assize.lease(&self.lease).await
    }
}

impl Assize {
    /// Withdraws a lease, and those under it. Other leases of its mission go on.
    pub async fn revoke_lease(&self, id: &str, key: Option<&str>) -> Result<Lease> {
        self.call(RevokeLease {
            lease: id.into(),
            mission: false,
            idempotency_key: key.map(String::from),
        })
        .await
    }

    /// Withdraws a lease's mission for good: it ends every lease with the same `mission_id` and
    /// principal, and those under them. For a role's lease, that is within its assessment.
    pub async fn revoke_mission(&self, id: &str, key: Option<&str>) -> Result<Lease> {
        self.call(RevokeLease {
            lease: id.into(),
            mission: true,
            idempotency_key: key.map(String::from),
        })
        .await
    }
}
