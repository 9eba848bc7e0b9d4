//! Creating a lease.

use std::sync::Arc;

use assize_governance::{
    Refusal,
    lease::{self, Amount, LARGEST, LeaseChange, Terms},
};
use assize_kernel::{Event, Frame};
use assize_recovery::stream_of;
use assize_store::Scope;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Assize, Error, ErrorCode, Permission, Result,
    effects::Lease,
    handle::{digest_of, refuse_a_role},
    ops::{Operation, caller::Caller},
    system::random,
    text::{schema, time::timestamp},
};

/// For how long a lease holds if neither it nor its mission has an expiry.
const USUAL_LENGTH_MS: u64 = 24 * 60 * 60 * 1000;

/// Creates a task lease.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct CreateLease {
    /// Any text of your own. Repeated with it, the request applies once.
    pub(crate) idempotency_key: Option<String>,
    #[serde(flatten)]
    #[schemars(with = "Terms")]
    pub(crate) terms: Value,
}

impl Operation for CreateLease {
    const NEEDS: Permission = Permission::Start;
    type Answer = Lease;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Lease> {
        let mut terms = read_terms(self.terms)?;
        let idempotency =
            assize.idempotency(b"lease", self.idempotency_key.as_deref(), digest_of(&terms)?)?;
        if terms.parent.is_none() && terms.mission.constraints.expires_at.is_none() {
            terms.expires_at.get_or_insert(timestamp(assize_recovery::now().plus(USUAL_LENGTH_MS)));
        }
        let terms = Arc::new(terms);
        // A key names the stream, so that a repeat finds it.
        let seed = idempotency.map_or_else(random, |it| Ok(it.key))?;
        let id = format!("{:.32}", Frame::new("assize.lease.v1").field(seed.0).finish());
        let stream = stream_of::<lease::Lease>(&id);
        let own = id.clone();
        let actor = assize.actor.clone();
        let any_lease = assize.may(Permission::Admin);
        let created = assize.ledger.write(Scope::of(&stream, idempotency), move |session| {
            if session.earlier(&stream, idempotency)?.is_some() {
                return Ok(());
            }
            if let Some(parent) = &terms.parent {
                let ancestors = session.peek_chain(parent)?;
                ancestors.leases()[0].require_holder(&actor, any_lease)?;
                ancestors.check_room()?;
                terms.check_narrows(&ancestors.leases())?;
            }
            let change = LeaseChange::Created { terms, origin: None, spent: Amount::default() };
            let event = Event { idempotency, ..Event::new(session.now(), &actor, change) };
            session.extend::<lease::Lease>(&own, event, None)?;
            let chain = session.peek_chain(&own)?;
            if session.is_revoked(&chain)? {
                let why = "the mission was revoked for good; new work needs a new `mission_id`";
                return Err(Refusal::Conflict(why.into()).into());
            }
            session.offer_budget(&chain, &actor)
        });
        created.await?;
        assize.lease(&id).await
    }
}

fn read_terms(terms: Value) -> Result<Terms> {
    if terms.to_string().len() > LARGEST {
        return Err(Error::new(
            ErrorCode::LimitExceeded,
            format!("a lease may have {} MiB", LARGEST >> 20),
        ));
    }
    let terms: Terms = schema::read(lease::plain_terms(terms))?;
    if terms.parent.is_none() {
        refuse_a_role("creates a lease that has no parent")?;
    }

    Ok(terms)
}

impl Assize {
    /// Creates a lease from `{mission, roots, bindings, expires_at}`, which the manual describes.
    pub async fn create_lease(&self, terms: Value, key: Option<&str>) -> Result<Lease> {
        self.call(CreateLease { terms, idempotency_key: key.map(String::from) }).await
    }
}
