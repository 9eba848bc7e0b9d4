//! Turning one request down.

use assize_governance::{
    Refusal,
    lease::{self, Denial, LeaseChange, Ruling},
};
use assize_kernel::Event;
use assize_recovery::stream_of;
use assize_store::Scope;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Assize, Permission, Result,
    effects::{Lease, issued},
    handle::{digest_of, refuse_a_role},
    ops::{Operation, caller::Caller},
};

/// Turns down the request of a `require_approval` receipt, for as long as the lease lasts. An
/// approval that has not been used ends with it.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Deny {
    pub(crate) lease: String,
    /// The receipt's id.
    pub(crate) receipt: String,
    /// Why, in up to 200 bytes. The agent is told it.
    pub(crate) reason: Option<String>,
    /// Any text of your own. Repeated with it, the request applies once.
    pub(crate) idempotency_key: Option<String>,
}

impl Operation for Deny {
    const NEEDS: Permission = Permission::Risk;
    type Answer = Lease;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Lease> {
        refuse_a_role("turns requests down")?;
        let stream = stream_of::<lease::Lease>(&self.lease);
        let digest = digest_of(&("deny", &self.receipt, &self.reason))?;
        let idempotency =
            assize.idempotency(stream.as_bytes(), self.idempotency_key.as_deref(), digest)?;
        let id = self.lease.clone();
        let actor = assize.actor.clone();
        let denied = assize.ledger.write(Scope::of(&stream, idempotency), move |session| {
            if session.earlier(&stream, idempotency)?.is_some() {
                return Ok(());
            }
            let (asked, judged) = issued(session.writer, &id, &self.receipt)?;
            if judged.code.ruling() != Ruling::RequireApproval {
                let why = format!("this receipt asks for no approval; it is `{}`", judged.code);
                return Err(Refusal::Invalid(why).into());
            }
            if session.folded::<lease::Lease>(&id)?.state.was_answered(judged.request, asked) {
                let why = "it is too late: this request was approved and allowed already";
                return Err(Refusal::Conflict(why.into()).into());
            }
            let denial = Denial { request: judged.request, reason: self.reason };
            let event = Event::new(session.now_under(&id)?, &actor, LeaseChange::Denied(denial));
            session.extend::<lease::Lease>(&id, Event { idempotency, ..event }, None).map(drop)
        });
        denied.await?;
        assize.lease(&self.lease).await
    }
}

impl Assize {
    /// Turns down the request of a `require_approval` receipt. From then on, the lease and those
    /// under it deny that request, and give the agent `reason`.
    pub async fn deny(
        &self,
        id: &str,
        receipt: &str,
        reason: Option<String>,
        key: Option<&str>,
    ) -> Result<Lease> {
        let idempotency_key = key.map(String::from);
        self.call(Deny { lease: id.into(), receipt: receipt.into(), reason, idempotency_key }).await
    }
}
