//! Requests about task leases.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Caller, Operation};
use crate::{
    Permission, Result,
    authority::{Checked, Derive, Executed, Lease, Pending, Request},
};

// A path in a lease is the agent's own resource, and must match exactly.
crate::redact::verbatim!(Lease, Checked, Executed, Approvals);

/// Creates a task lease.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct CreateLease {
    /// Any text of your own. Repeated with it, the request applies once.
    idempotency_key: Option<String>,
    #[serde(flatten)]
    #[schemars(with = "assize_governance::lease::Terms")]
    terms: Map<String, Value>,
}

impl Operation for CreateLease {
    const NEEDS: Permission = Permission::Start;
    type Output = Lease;

    async fn run(self, caller: &Caller) -> Result<Lease> {
        caller.assize.create_lease(self.terms.into(), self.idempotency_key.as_deref()).await
    }
}

/// Says where a lease stands.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct GetLease {
    lease: String,
}

impl Operation for GetLease {
    const NEEDS: Permission = Permission::Read;
    type Output = Lease;

    async fn run(self, caller: &Caller) -> Result<Lease> {
        caller.assize.lease(&self.lease).await
    }
}

/// Judges a request under a lease. The effect is the caller's to carry out, on `allow` alone.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct CheckRequest {
    lease: String,
    service: String,
    action: String,
    #[serde(default)]
    context: Map<String, Value>,
    /// Any text of your own. Once it has been allowed, a repeat says `repeated`.
    idempotency_key: Option<String>,
}

impl Operation for CheckRequest {
    const NEEDS: Permission = Permission::Work;
    type Output = Checked;

    async fn run(self, caller: &Caller) -> Result<Checked> {
        let request = Request::new(self.service, self.action, self.context);
        caller.assize.check(&self.lease, &request, self.idempotency_key.as_deref()).await
    }
}

/// Judges a request under a lease and, on `allow`, carries it out. A write needs an idempotency key.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Execute(CheckRequest);

impl Operation for Execute {
    const NEEDS: Permission = Permission::Work;
    type Output = Executed;

    async fn run(self, caller: &Caller) -> Result<Executed> {
        let CheckRequest { lease, service, action, context, idempotency_key } = self.0;
        let (broker, request) =
            (&caller.host.0.hosting.broker, Request::new(service, action, context));
        caller.assize.execute(broker, &lease, request, idempotency_key.as_deref()).await
    }
}

/// Adds a fact that an allowed effect brought to light.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct DeriveFact {
    lease: String,
    /// Any text of your own. Repeated with it, the request applies once.
    idempotency_key: Option<String>,
    #[serde(flatten)]
    #[schemars(with = "Derive")]
    fact: Map<String, Value>,
}

impl Operation for DeriveFact {
    const NEEDS: Permission = Permission::Start;
    type Output = Lease;

    async fn run(self, caller: &Caller) -> Result<Lease> {
        let fact = crate::schema::read(self.fact.into())?;
        caller.assize.derive(&self.lease, fact, self.idempotency_key.as_deref()).await
    }
}

/// Approves the request of a `require_approval` receipt, for one use.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Approve {
    lease: String,
    /// The receipt's id.
    receipt: String,
    /// When the approval ends. The default is `15m`, and the most is 24 hours.
    expires: Option<String>,
    /// Any text of your own. Repeated with it, the request applies once.
    idempotency_key: Option<String>,
}

impl Operation for Approve {
    const NEEDS: Permission = Permission::Risk;
    type Output = Lease;

    async fn run(self, caller: &Caller) -> Result<Lease> {
        let expires = self.expires.as_deref().unwrap_or("15m").parse()?;
        caller
            .assize
            .approve(&self.lease, &self.receipt, expires, self.idempotency_key.as_deref())
            .await
    }
}

/// Ends a lease, because its task is done.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct CompleteLease {
    lease: String,
    /// Any text of your own. Repeated with it, the request applies once.
    idempotency_key: Option<String>,
}

impl Operation for CompleteLease {
    const NEEDS: Permission = Permission::Work;
    type Output = Lease;

    async fn run(self, caller: &Caller) -> Result<Lease> {
        caller.assize.complete_lease(&self.lease, self.idempotency_key.as_deref()).await
    }
}

/// Withdraws a lease, and those under it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct RevokeLease {
    lease: String,
    /// Withdraw its whole mission for good: every lease with its `mission_id` and principal.
    #[serde(default)]
    mission: bool,
    /// Any text of your own. Repeated with it, the request applies once.
    idempotency_key: Option<String>,
}

impl Operation for RevokeLease {
    const NEEDS: Permission = Permission::Cancel;
    type Output = Lease;

    async fn run(self, caller: &Caller) -> Result<Lease> {
        let key = self.idempotency_key.as_deref();
        if self.mission {
            caller.assize.revoke_mission(&self.lease, key).await
        } else {
            caller.assize.revoke_lease(&self.lease, key).await
        }
    }
}

/// Lists the newest hundred requests that wait for approval.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ListApprovals {}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Approvals {
    pub(crate) pending: Vec<Pending>,
}

impl Operation for ListApprovals {
    const NEEDS: Permission = Permission::Read;
    type Output = Approvals;

    async fn run(self, caller: &Caller) -> Result<Approvals> {
        Ok(Approvals {
            pending: caller.assize.pending_approvals().await?.into_iter().take(100).collect(),
        })
    }
}
