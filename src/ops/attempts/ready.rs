//! Finding work for an outside role.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Permission, Result,
    ops::{Operation, caller::Caller},
    report::redact::verbatim,
};

const MOST: usize = 100;

/// Lists the oldest assessments in which an outside role can be claimed.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ListReady {
    role: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Ready {
    pub(crate) assessments: Vec<String>,
}

verbatim!(Ready);

impl Operation for ListReady {
    const NEEDS: Permission = Permission::Work;
    type Answer = Ready;

    async fn run(self, caller: &Caller) -> Result<Ready> {
        let workload = caller.server()?.workload();
        let ready = workload.ready.iter().filter(|(_, roles)| roles.contains(&self.role));
        Ok(Ready { assessments: ready.map(|(id, _)| id.clone()).take(MOST).collect() })
    }
}
