//! Listing agents.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Assize, Permission, Result,
    ops::{Operation, caller::Caller},
    report::view::Agent,
};

/// Lists the agents.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ListAgents {}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Agents {
    pub(crate) agents: Vec<Agent>,
}

impl Operation for ListAgents {
    const NEEDS: Permission = Permission::Read;
    type Answer = Agents;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Agents> {
        Ok(Agents { agents: assize.each(Agent::new).await? })
    }
}

impl Assize {
    /// Every agent, in the order of their ids.
    pub async fn agents(&self) -> Result<Vec<Agent>> {
        Ok(self.call(ListAgents {}).await?.agents)
    }
}
