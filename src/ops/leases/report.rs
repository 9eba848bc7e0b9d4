//! Telling a lease what came of an effect that its caller carried out.

use assize_governance::lease;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Assize, Permission, Result,
    effects::{Effect, Lease, Witness},
    handle::refuse_a_role,
    ops::{Operation, caller::Caller},
    text::parse,
};

/// Records the result of an allowed request, once, and derives the facts that the lease takes from
/// it. From the agent itself, only a rule that says `reported` takes one.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ReportResult {
    pub(crate) lease: String,
    /// The id of an `allow` receipt of this lease.
    pub(crate) receipt: String,
    /// Whether the effect failed. No fact is derived then.
    #[serde(default)]
    pub(crate) failed: bool,
    #[serde(default)]
    pub(crate) result: Value,
    /// Only this process can say that its own gateway saw the result.
    #[serde(skip)]
    pub(crate) is_seen: bool,
}

impl ReportResult {
    pub(crate) fn of_agent(lease: String, receipt: String, json: &[u8]) -> Result<Self> {
        Ok(Self { lease, receipt, failed: false, result: parse::json(json)?, is_seen: false })
    }
}

/// What the caller's word on a result is worth.
pub(super) fn witness(assize: &Assize, lease: &lease::Lease) -> Witness {
    // A role's runner passes its calls on with the operator's rights.
    let is_agent =
        lease.origin.is_some() || lease.is_agent(&assize.actor) || refuse_a_role("").is_err();
    if is_agent || !assize.may(Permission::Start) { Witness::Agent } else { Witness::Host }
}

impl Operation for ReportResult {
    const NEEDS: Permission = Permission::Work;
    type Answer = Lease;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Lease> {
        let lease = &assize.held(&self.lease).await?.state;
        let witness = if self.is_seen { Witness::Assize } else { witness(assize, lease) };
        let effect = Effect { succeeded: !self.failed, response: self.result };
        assize.record_effect(&self.lease, &self.receipt, witness, effect).await?;
        assize.lease(&self.lease).await
    }
}
