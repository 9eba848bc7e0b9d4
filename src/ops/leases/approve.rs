//! Approving one request.

use std::time::Duration;

use assize_governance::{
    Refusal,
    lease::{self, Approval, LeaseChange},
};
use assize_kernel::Event;
use assize_recovery::stream_of;
use assize_store::Scope;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Assize, Expiry, Permission, Result,
    effects::{Lease, issued},
    handle::{digest_of, refuse_a_role},
    ops::{Operation, caller::Caller},
    text::time::ExpiryText,
};

const USUAL_EXPIRY: Expiry = Expiry::After(Duration::from_secs(15 * 60));

/// Approves the request of a `require_approval` receipt, for one use.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Approve {
    pub(crate) lease: String,
    /// The receipt's id.
    pub(crate) receipt: String,
    /// When the approval ends. The default is `15m`, and the most is 24 hours.
    #[schemars(with = "Option<String>")]
    pub(crate) expires: Option<ExpiryText>,
    /// Any text of your own. Repeated with it, the request applies once.
    pub(crate) idempotency_key: Option<String>,
}

impl Operation for Approve {
    const NEEDS: Permission = Permission::Risk;
    type Answer = Lease;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Lease> {
        refuse_a_role("approves")?;
        let expiry = self.expires.map_or(USUAL_EXPIRY, |given| given.0);
        let stream = stream_of::<lease::Lease>(&self.lease);
        let digest = digest_of(&("approve", &self.receipt, expiry))?;
        let idempotency =
            assize.idempotency(stream.as_bytes(), self.idempotency_key.as_deref(), digest)?;
        let id = self.lease.clone();
        let actor = assize.actor.clone();
        let expires = expiry.time();
        let approved = assize.ledger.write(Scope::of(&stream, idempotency), move |session| {
            if session.earlier(&stream, idempotency)?.is_some() {
                return Ok(());
            }
            if session.peek_chain(&id)?.leases().iter().any(|lease| lease.is_agent(&actor)) {
                let why = "an agent cannot approve its own request, or its delegate's";
                return Err(Refusal::Forbidden(why.into()).into());
            }
            let (asked, judged) = issued(session.writer, &id, &self.receipt)?;
            if session.folded::<lease::Lease>(&id)?.state.was_answered(judged.request, asked) {
                let why = "this request was approved and allowed already; the agent must ask again";
                return Err(Refusal::Conflict(why.into()).into());
            }
            let approval = Approval { request: judged.request, code: judged.code, expires };
            let event =
                Event::new(session.now_under(&id)?, &actor, LeaseChange::Approved(approval));
            session.extend::<lease::Lease>(&id, Event { idempotency, ..event }, None).map(drop)
        });
        approved.await?;
        assize.lease(&self.lease).await
    }
}

impl Assize {
    /// Approves the request of a `require_approval` receipt, for one use before `expires`.
    pub async fn approve(
        &self,
        id: &str,
        receipt: &str,
        expires: Expiry,
        key: Option<&str>,
    ) -> Result<Lease> {
        self.call(Approve {
            lease: id.into(),
            receipt: receipt.into(),
            expires: Some(ExpiryText(expires)),
            idempotency_key: key.map(String::from),
        })
        .await
    }
}
