//! Saying how an agent's request would be decided.

use assize_recovery as recovery;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Assize, Permission, Result,
    ops::{Operation, caller::Caller},
    report::view::Intent,
};

/// Says how an agent's request would be decided, and writes nothing.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TryIntent {
    pub(crate) id: String,
    pub(crate) action: String,
    pub(crate) resource: String,
}

impl Operation for TryIntent {
    const NEEDS: Permission = Permission::Read;
    type Answer = Intent;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Intent> {
        let agent = assize.patiently(move |assize| assize.registered_agent(&self.id)).await?;
        Intent::new(agent.state.intent(&self.action, &self.resource, recovery::now()), None)
    }
}

impl Assize {
    /// What [`intend`](Self::intend) would answer. It writes nothing.
    pub async fn try_intent(&self, id: &str, action: &str, resource: &str) -> Result<Intent> {
        self.call(TryIntent { id: id.into(), action: action.into(), resource: resource.into() })
            .await
    }
}
