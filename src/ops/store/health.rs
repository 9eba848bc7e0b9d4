//! Saying whether the store takes writes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Error, Permission, Result,
    ops::{Operation, caller::Caller},
};

/// Succeeds if the store takes writes. It needs no token.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct CheckHealth {}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Health {
    status: String,
}

impl Operation for CheckHealth {
    const NEEDS: Permission = Permission::Read;
    type Answer = Health;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Health> {
        assize.store().write(|_| Ok::<_, Error>(())).await?;
        Ok(Health { status: "ok".into() })
    }
}
