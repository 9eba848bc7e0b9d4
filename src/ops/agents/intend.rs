//! Deciding an agent's request.

use assize_governance::trust;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Assize, Error, ErrorCode, Permission, Result,
    handle::digest_of,
    ops::{Operation, caller::Caller},
    report::view::Intent,
};

/// Decides an agent's request, and journals the decision.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Intend {
    pub(crate) id: String,
    pub(crate) action: String,
    pub(crate) resource: String,
    /// Any text of your own. Repeated with it, the request applies once.
    pub(crate) idempotency_key: Option<String>,
}

impl Operation for Intend {
    const NEEDS: Permission = Permission::Work;
    type Answer = Intent;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Intent> {
        let Self { id, action, resource, idempotency_key } = self;
        if assize.is_authenticated()
            && *assize.actor != *id
            && assize.folded::<trust::Agent>(&assize.actor).await?.state.registration.is_some()
        {
            return Err(Error::new(
                ErrorCode::Unauthorized,
                "an agent cannot ask in another's name",
            ));
        }
        let digest = digest_of(&("intent", (&action, &resource)))?;
        let decide = move |agent: &trust::Agent, now| agent.intent(&action, &resource, now);
        let (record, head) =
            assize.record_conduct(&id, idempotency_key.as_deref(), digest, decide).await?;
        Intent::new(record, Some(head))
    }
}

impl Assize {
    /// Decides an agent's request, and journals the decision. It never widens a lease.
    pub async fn intend(
        &self,
        id: &str,
        action: &str,
        resource: &str,
        key: Option<&str>,
    ) -> Result<Intent> {
        self.call(Intend {
            id: id.into(),
            action: action.into(),
            resource: resource.into(),
            idempotency_key: key.map(String::from),
        })
        .await
    }
}
