//! Adding a fact to a lease.

use assize_governance::{Refusal, lease};
use assize_recovery::stream_of;
use assize_store::Scope;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Assize, Error, Permission, Result,
    effects::{Derive, Lease, add_fact},
    handle::{digest_of, refuse_a_role},
    ops::{Operation, caller::Caller},
    text::schema,
};

/// Adds a fact that an allowed effect brought to light.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct DeriveFact {
    pub(crate) lease: String,
    /// Any text of your own. Repeated with it, the request applies once.
    pub(crate) idempotency_key: Option<String>,
    #[serde(flatten)]
    #[schemars(with = "Derive")]
    pub(crate) fact: Value,
}

impl Operation for DeriveFact {
    const NEEDS: Permission = Permission::Start;
    type Answer = Lease;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Lease> {
        let fact: Derive = schema::read(self.fact)?;
        refuse_a_role("derives a fact by hand")?;
        let stream = stream_of::<lease::Lease>(&self.lease);
        let idempotency = assize.idempotency(
            stream.as_bytes(),
            self.idempotency_key.as_deref(),
            digest_of(&fact)?,
        )?;
        let id = self.lease.clone();
        let actor = assize.actor.clone();
        let any_lease = assize.may(Permission::Admin);
        let derived = assize.ledger.write(Scope::of(&stream, idempotency), move |session| {
            let lease = session.folded::<lease::Lease>(&id)?;
            lease.state.require_holder(&actor, any_lease)?;
            if lease.state.is_agent(&actor) {
                let why = "an agent cannot derive its own facts";
                return Err(Refusal::Forbidden(why.into()).into());
            }
            match session.earlier(&stream, idempotency)? {
                Some(_) => Ok(()),
                None => add_fact(session, &id, &actor, fact, idempotency),
            }
        });
        derived.await?;
        assize.lease(&self.lease).await
    }
}

impl Assize {
    /// Adds a fact that an allowed effect brought to light. It widens what the lease's bindings
    /// allow, so it is the host's to do, and never the agent's.
    pub async fn derive(&self, id: &str, derive: Derive, key: Option<&str>) -> Result<Lease> {
        let fact = serde_json::to_value(derive).map_err(Error::internal)?;
        self.call(DeriveFact { lease: id.into(), fact, idempotency_key: key.map(String::from) })
            .await
    }
}
