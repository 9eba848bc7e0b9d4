//! Saying how far an agent is trusted.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Assize, Error, Permission, Result,
    ops::{Operation, caller::Caller},
    report::view::Agent,
};

/// Gives an agent's capabilities and score.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct GetAgent {
    pub(crate) id: String,
}

impl Operation for GetAgent {
    const NEEDS: Permission = Permission::Read;
    type Answer = Agent;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Agent> {
        let id = self.id.clone();
        let stored = assize.blocking(move |assize| assize.registered_agent(&id)).await?;
        Agent::new(self.id, &stored.state).ok_or_else(|| Error::internal("it is not registered"))
    }
}

impl Assize {
    /// One agent.
    pub async fn agent(&self, id: &str) -> Result<Agent> {
        self.call(GetAgent { id: id.into() }).await
    }
}
