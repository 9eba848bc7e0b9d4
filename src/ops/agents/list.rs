//! Listing agents.

use serde::{Deserialize, Serialize};

use crate::{
    Assize, Permission, Result,
    ops::{Operation, caller::Caller},
    report::view::Agent,
};

#[derive(Serialize, Deserialize)]
struct ListAgents {}

impl Operation for ListAgents {
    const NEEDS: Permission = Permission::Read;
    type Answer = Vec<Agent>;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Vec<Agent>> {
        assize.each(Agent::new).await
    }
}

impl Assize {
    /// Every agent, in the order of their ids.
    pub async fn agents(&self) -> Result<Vec<Agent>> {
        self.call(ListAgents {}).await
    }
}
